package policy

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// rules makes a policy of lines as the file has them. One that starts with "kit" is a kit's.
func rules(lines ...string) *Policy {
	var all []Rule
	for _, line := range lines {
		line, isKit := strings.CutPrefix(line, "kit ")
		r := must(parseLine(line))
		if isKit {
			r.Source = Kit("k")
		}
		all = append(all, *r)
	}
	return New(all, nil)
}

func target(s string) Target { return must(ParseTarget(s, 443)) }

func TestWhatAPatternMatches(t *testing.T) {
	for pattern, cases := range map[string][2]string{
		"example.com":           {"example.com EXAMPLE.com.:22", "a.example.com badexample.com example.com.evil.test"},
		"example.com:443":       {"example.com", "example.com:80"},
		"example.com:80-90":     {"example.com:80 example.com:90", "example.com:79 example.com:91"},
		"*.example.com":         {"a.example.com", "example.com a.b.example.com aexample.com"},
		"**.example.com":        {"a.example.com a.b.example.com", "example.com aexample.com"},
		"xn--bcher-kva.example": {"BÜCHER.example", "bucher.example"},
		"**:22":                 {"a:22 203.0.113.1:22", "a:23"},
		"203.0.113.0/24":        {"203.0.113.9 [::ffff:203.0.113.9]:1", "203.0.114.9 example.com"},
	} {
		for i, targets := range cases {
			for s := range strings.FieldsSeq(targets) {
				if got := rules("allow " + pattern).Check(target(s)).Allowed; got != (i == 0) {
					t.Errorf("allow %s: %s is allowed: %v", pattern, s, got)
				}
				if got := rules("allow **", "kit deny "+pattern).Check(target(s)).Allowed; got == (i == 0) {
					t.Errorf("deny %s: %s is allowed: %v", pattern, s, got)
				}
			}
		}
	}
}

func TestGuardedAddressesInAnySpelling(t *testing.T) {
	everything := rules("allow **", "allow 0.0.0.0/0", "allow ::/0", "allow a.test", "kit allow 127.0.0.1", "allow 169.254.0.0/16")
	for s := range strings.FieldsSeq(`127.0.0.1 127.9.9.9 0.0.0.0 :: ::1 ::ffff:127.0.0.1 ::127.0.0.1 ::ffff:0:7f00:1 64:ff9b::7f00:1 2002:a9fe:a9fe::
		169.254.169.254 fe80::1 fd00:ec2::254 100.100.100.200 168.63.129.16 224.0.0.1 255.255.255.255 ff02::1`) {
		literal := target(s)
		d := everything.CheckAddress(target("a.test"), literal.Host.Addr, false)
		if d.Allowed || everything.Check(literal).Allowed {
			t.Errorf("%s is allowed", s)
		} else if !rules("allow **", "allow "+d.Needs).Check(literal).Allowed {
			t.Errorf("%s is still refused with the rule %s", s, d.Needs)
		}
	}
	for s := range strings.FieldsSeq("10.0.0.1 172.31.0.1 192.168.1.1 100.64.0.1 fd12::1 64:ff9b::a00:1") {
		addr := netip.MustParseAddr(s)
		if !everything.CheckAddress(target("a.test"), addr, false).Allowed || everything.CheckAddress(target("b.test"), addr, false).Allowed {
			t.Errorf("the private %s is not for exact names alone", s)
		}
	}
	for _, own := range []bool{false, true} {
		if got := everything.CheckAddress(target("b.test"), netip.MustParseAddr("203.0.113.1"), own).Allowed; got == own {
			t.Errorf("a public address that is the host's own (%v) is allowed: %v", own, got)
		}
	}
}

func TestHTTPRulesHoldHoweverAPathIsSpelled(t *testing.T) {
	p := rules("allow GET a.test /pub/*", "allow ANY a.test /api/**", "deny DELETE a.test /api/repos/*")
	for request, want := range map[string]bool{
		"GET /pub/a": true, "GET /pub/a/": true, "GET /p%75b/a": true, "PUT /api": true, "DELETE /api/repos/a/b": true,
		"HEAD /pub/a": false, "GET /pub": false, "GET /pub/a/b": false, "GET /PUB/a": false, "GET /pub/a%2Fb": false,
		"GET /pub/..": false, "GET /api/%2e%2e/x": false, "GET /api/..;/x": false, `GET /api/..%5Cx`: false, "GET /api/%zz": false,
		"DELETE /api/repos/a": false, "delete /api/repos/a/": false, "DELETE /api//repos/a": false, "DELETE /api/REPOS/a": false,
		"DELETE /api/repos%2Fa": false, "DELETE /api/repos/a%2Fb": false, "DELETE /api/repos;x/a": false,
	} {
		method, path, _ := strings.Cut(request, " ")
		if got := p.CheckRequest(target("a.test"), method, path).Allowed; got != want {
			t.Errorf("%s is allowed: %v", request, got)
		}
	}
	if d := rules("kit allow GET a.test", "allow a.test").Check(target("a.test")); d.Inspect != nil {
		t.Error("an allow of the whole host does not win over one of some requests")
	}
}

func TestRemedies(t *testing.T) {
	p := rules("allow GET a.test /x", "deny *.b.test", "kit deny c.test")
	for want, d := range map[string]Decision{
		"agentbox policy allow --sandbox s d.test:443":             p.Check(target("d.test")),
		"agentbox policy allow --sandbox s 'PUT a.test:443 /$(x)'": p.CheckRequest(target("a.test"), "PUT", "/$(x)"),
		"agentbox policy allow --sandbox s 'PUT a.test:443 /**'":   p.CheckRequest(target("a.test"), "PUT", "/';x"),
		"agentbox policy rm '*.b.test'":                            p.Check(target("a.b.test")),
		"":                                                         p.Check(target("c.test")),
	} {
		if got := d.Remedy("s", false); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheIndexAgreesWithTryingEveryRule(t *testing.T) {
	name := rapid.StringMatching(`[ab](\.[ab]){0,2}`)
	line := rapid.StringMatching(`(allow|deny) (\*\*|(\*\.|\*\*\.|)[ab](\.[ab])?)(:1|:2|)`)
	rapid.Check(t, func(t *rapid.T) {
		lines := rapid.SliceOfN(line, 0, 8).Draw(t, "rules")
		to := Target{Host{Name: name.Draw(t, "name")}, rapid.Uint16Range(1, 2).Draw(t, "port")}
		has := func(effect Effect) bool {
			return slices.ContainsFunc(lines, func(line string) bool { r := must(parseLine(line)); return r.Effect == effect && r.Hosts.Match(to) })
		}
		got := rules(lines...).Check(to).Allowed
		if named, _ := rules(lines...).CheckName(to.Host); got != (has(Allow) && !has(Deny)) || got && !named.Allowed {
			t.Fatalf("allowed: %v, and its name: %v", got, named.Allowed)
		}
	})
}

func TestPathsMatchAsARegularExpressionWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.StringMatching(`(/(\*\*|\*|a|b|a\*|\*b|a\*b)){1,4}`).Draw(t, "pattern")
		path := rapid.StringMatching(`(/[ab]{1,3}){0,5}`).Draw(t, "path")
		want := regexp.MustCompile("^" + strings.NewReplacer("/**", "(/[^/]+)*", "*", "[^/]*").Replace(pattern) + "$").MatchString(path)
		if segments, _, _ := readings(path); matchPath(pattern, segments, false) != want {
			t.Fatalf("want %v", want)
		}
	})
}

// FuzzCheckRequest holds a refusal to its word: the rule it proposes lifts it.
func FuzzCheckRequest(f *testing.F) {
	f.Add("POST", "/a/b%20c")
	f.Add("M-SEARCH", "//a;b/")
	f.Add("0", "0%2F0")
	f.Add("GET", "/npm/@scope%2fname")
	f.Fuzz(func(t *testing.T, method, path string) {
		const base = "allow GET a.test /x/*"
		d := rules(base).CheckRequest(target("a.test"), method, path)
		if d.Needs != "" && !rules(base, "allow "+d.Needs).CheckRequest(target("a.test"), method, path).Allowed {
			t.Fatalf("%q does not allow %q %q", d.Needs, method, path)
		}
	})
}
