package policy

import (
	"net/netip"
	"strings"
	"testing"
)

func TestACeilingKeepsANameFromAPrivateAddress(t *testing.T) {
	rules := func(source Source, text string) []Rule { all, _ := ParseAll(Allow, source, []string{text}); return all }
	target, private := Target{Host{Name: "db.corp.test"}, 443}, netip.MustParseAddr("10.0.0.7")
	for ceiling, reached := range map[string]bool{"**": false, "*.corp.test": false, "db.corp.test": true} {
		p := New(rules(Sandbox, "db.corp.test"), nil)
		p.Ceiling = New(rules(Global, ceiling), nil)
		if d := p.CheckAddress(target, private, false); d.Allowed != reached {
			t.Errorf("under %s: got %+v", ceiling, d)
		}
		if d := p.CheckAddress(target, netip.MustParseAddr("203.0.113.7"), false); !d.Allowed {
			t.Errorf("under %s, a public address: got %+v", ceiling, d)
		}
	}
}

// FuzzWithin checks that a rule within another allows no request that the other
// does not. Its seeds are every pair of a few rules.
func FuzzWithin(f *testing.F) {
	seeds := []string{"**", "**:443", "*.a.test", "**.a.test", "b.a.test:80-443", "GET b.a.test", "GET,PUT *.a.test /x/**", "ANY ** /x/**", "10.0.0.0/8", "0.0.0.0/0"}
	for _, inner := range seeds {
		f.Add(inner, strings.Join(seeds, "\n"))
	}
	f.Fuzz(func(t *testing.T, text, others string) {
		for other := range strings.SplitSeq(others, "\n") {
			rules, err := ParseAll(Allow, Sandbox, []string{text, other})
			if err != nil || !rules[0].Within(rules[1]) {
				continue
			}
			inner, outer := New(rules[:1], nil), New(rules[1:], nil)
			inner.Ceiling = outer
			for _, host := range []string{"a.test", "b.a.test:80", "b.a.test", "c.b.a.test:22", "10.0.0.7", "203.0.113.7"} {
				target, _ := ParseTarget(host, 443)
				for _, r := range [][2]string{{"GET", "/x/y"}, {"PUT", "/x/y"}, {"GET", "/z"}} {
					if inner.CheckRequest(target, r[0], r[1]).Allowed && !outer.CheckRequest(target, r[0], r[1]).Allowed {
						t.Errorf("%q is within %q, but only it allows %v at %s", text, other, r, host)
					}
				}
			}
		}
	})
}
