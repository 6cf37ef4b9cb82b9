package policy

import (
	"slices"
	"testing"
)

func TestWhichRulesAreOverridden(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"allow a.test", "allow GET a.test /docs/**"}: true,
		{"allow *.a.test", "allow b.a.test:443"}:      true,
		{"deny *.a.test", "allow b.a.test"}:           true,
		{"deny a.test", "allow a.test"}:               true,
		{"deny a.test", "deny POST a.test"}:           true,
		{"allow 10.0.0.0/8", "allow 10.0.0.7"}:        true,
		{"allow a.test", "allow a.test"}:              false,
		{"allow **", "deny a.test"}:                   false,
		{"allow a.test:443", "allow a.test"}:          false,
		{"deny POST a.test", "allow a.test"}:          false,
		{"allow **", "allow 127.0.0.1"}:               false,
		{"allow 0.0.0.0/0", "allow 10.0.0.7"}:         false,
	} {
		if got := must(parseLine(pair[0])).Overrides(*must(parseLine(pair[1]))); got != want {
			t.Errorf("%q overrides %q: got %v", pair[0], pair[1], got)
		}
	}
}

// FuzzOverrides checks that a rule which is overridden changes no decision. Its
// seeds are every pair of a few rules.
func FuzzOverrides(f *testing.F) {
	var seeds []string
	for _, rule := range []string{"**", "**:443", "*.a.test", "b.a.test:80-443", "GET b.a.test", "GET,PUT *.a.test /x/**", "10.0.0.0/8", "10.0.0.7", "0.0.0.0/0"} {
		seeds = append(seeds, "allow "+rule, "deny "+rule)
	}
	for _, wide := range seeds {
		for _, narrow := range seeds {
			f.Add(wide, narrow)
		}
	}
	f.Fuzz(func(t *testing.T, wideLine, narrowLine string) {
		wide, wideErr := parseLine(wideLine)
		narrow, narrowErr := parseLine(narrowLine)
		if wideErr != nil || narrowErr != nil || wide == nil || narrow == nil || !wide.Overrides(*narrow) {
			return
		}
		for _, others := range [][]Rule{nil, {*must(parseLine("allow **"))}} {
			with, without := New(slices.Concat(others, []Rule{*wide, *narrow}), nil), New(slices.Concat(others, []Rule{*wide}), nil)
			for _, host := range []string{"a.test", "b.a.test:80", "b.a.test", "10.0.0.7", "203.0.113.7"} {
				for _, r := range [][2]string{{"GET", "/x/y"}, {"PUT", "/x/y"}, {"GET", "/z"}} {
					if with.CheckRequest(target(host), r[0], r[1]).Allowed != without.CheckRequest(target(host), r[0], r[1]).Allowed {
						t.Errorf("%q overrides %q, which still decides %v at %s", wideLine, narrowLine, r, host)
					}
				}
			}
		}
	})
}
