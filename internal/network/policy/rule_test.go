package policy

import (
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentbox/agentbox/internal/fault"
)

var spellings = map[string]string{
	" Example.COM. ":                  "example.com",
	"bücher.example:443":              "xn--bcher-kva.example:443",
	"ｅｘａｍｐｌｅ。com":                     "example.com",
	"*.my_host.test:*":                "*.my_host.test",
	"**.example.com:80-443":           "**.example.com:80-443",
	"*":                               "**",
	"**:22":                           "**:22",
	"10.1.2.3/8":                      "10.0.0.0/8",
	"10.0.0.0/8:5432":                 "10.0.0.0/8:5432",
	"::ffff:10.0.0.1":                 "10.0.0.1",
	"::ffff:10.0.0.0/104":             "10.0.0.0/8",
	"[2001:DB8::1]:443":               "[2001:db8::1]:443",
	"[2001:db8::/32]:443":             "[2001:db8::/32]:443",
	"2001:db8::/32":                   "2001:db8::/32",
	"post,get,GET a.test":             "GET,POST a.test /**",
	"GET,ANY a.test:8443/repos/*/x.*": "ANY a.test:8443 /repos/*/x.*",
	"GET 10.0.0.0/8 /":                "GET 10.0.0.0/8 /",
}

func TestARuleHasOneSpelling(t *testing.T) {
	for text, want := range spellings {
		if r, err := Parse(text); err != nil || r.String() != want {
			t.Errorf("%q: got %q, %v; want %q", text, r, err, want)
		}
	}
}

func TestBadRulesNameTheirFault(t *testing.T) {
	for text, want := range map[string]string{
		"":                        "expected HOST",
		"https://a.test":          "not a URL",
		"a.test/x":                "needs a method",
		"db cache":                "not an HTTP method",
		"a.*.test":                "only at the start",
		"*.10.0.0.1":              "takes no wildcard",
		"a..test":                 "each part",
		"--help":                  "hyphen",
		"a$(x).test":              "cannot hold",
		"a.test:0":                "from 1 to 65535",
		"a.test:9-8":              "is empty",
		"10.0.0.0/33":             "not a CIDR",
		"127.1":                   "standard spelling",
		"0x7f000001":              "standard spelling",
		"0177.0.0.1":              "standard spelling",
		"１２７.０.０.１":               "standard spelling",
		"fe80::1%eth0":            "zone",
		"GET a.test /x/":          "trailing slash",
		"GET a.test /x/../y":      "dot segment",
		"GET a.test /x?y":         "no query",
		"GET a.test x":            "starts with /",
		strings.Repeat("a", 5000): "longer than",
	} {
		if _, err := Parse(text); fault.Status(err) != fault.StatusInput || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want bad input that says %q", text, err, want)
		}
	}
}

func TestSplitLeavesMethodsTogether(t *testing.T) {
	for list, want := range map[string]int{"a.test": 1, "a.test,b.test": 2, "a.test, b.test": 2, "db, cache": 2, "GET,POST a.test /x,y": 1} {
		if got := Split(list); len(got) != want {
			t.Errorf("%q: got %q, want %d rules", list, got, want)
		}
	}
}

func roundTrip(t interface{ Fatalf(string, ...any) }, text string) {
	r, err := Parse(text)
	if err != nil {
		return
	}
	if again, err := Parse(r.String()); err != nil || !reflect.DeepEqual(again, r) {
		t.Fatalf("%q is %q, which reads as %q, %v", text, r, again, err)
	}
}

func TestARuleReadsBackAsItself(t *testing.T) {
	parts := rapid.SampledFrom(strings.Split("GET |,|*|**|.|a|É|1|:|80|-|/|8|[|]|::|ffff| |10.0.0.0|a.test", "|"))
	rapid.Check(t, func(t *rapid.T) { roundTrip(t, strings.Join(rapid.SliceOfN(parts, 1, 6).Draw(t, "parts"), "")) })
}

func FuzzParse(f *testing.F) {
	for text := range spellings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) { roundTrip(t, text) })
}
