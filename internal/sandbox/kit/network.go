package kit

import (
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/network/policy"
	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

func (e *entry) networkPolicy(requests bool) {
	phases := e.config.required().object(string(Install), string(Runtime))
	for _, phase := range []Phase{Install, Runtime} {
		lists := phases.get(string(phase)).object("allow", "deny")
		for _, effect := range []string{"allow", "deny"} {
			for _, item := range lists.get(effect).list() {
				rule := Rule{Kit: e.kit.Name, Phase: phase, Deny: effect == "deny"}
				if requests && item.is(yamlfile.Map) {
					e.setup.Rules = append(e.setup.Rules, readBounded(item, rule)...)
				} else if rule.Host = readHost(item.required()); rule.Host != "" {
					e.setup.Rules = append(e.setup.Rules, rule)
				}
			}
		}
	}
}

// maxBounded limits the pairs of a host and a path in one entry.
const maxBounded = 1000

func readBounded(v value, rule Rule) (rules []Rule) {
	o := v.object("hosts", "methods", "paths")
	hosts, methods, paths := o.get("hosts").required(), o.get("methods"), o.get("paths")
	for _, list := range []value{hosts, methods, paths} {
		if list.present() && len(list.list()) == 0 {
			list.fail("is empty")
		}
	}
	if paths.present() && !methods.present() {
		paths.fail("needs methods; ANY stands for all")
	}
	if len(hosts.list())*len(paths.list()) > maxBounded {
		v.fail("has more than %d pairs of a host and a path", maxBounded)
		return nil
	}
	for _, method := range methods.list() {
		method.want(method.text() != "" && strings.Trim(method.text(), "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == "", "an HTTP method in upper case, or ANY")
	}
	for _, path := range paths.list() {
		_, err := policy.Parse("ANY example.com " + path.text())
		path.check(err, "a path pattern")
	}
	rule.Methods, rule.Paths = methods.texts(), paths.texts()
	for _, host := range hosts.list() {
		rule.Host = readHost(host.required())
		host.want(rule.Deny || rule.Methods == nil || !strings.Contains(rule.Host, "*"), "free of wildcards, since the entry allows only some requests")
		rules = append(rules, rule)
	}
	return rules
}

// readHost returns a host pattern in the gateway's spelling.
func readHost(v value) string {
	text := v.text()
	if text == "*" {
		text = "**"
	}
	pattern, err := policy.ParsePattern(text)
	if v.check(err, "a host pattern"); err != nil {
		return text
	}
	return pattern.String()
}

// Texts returns the rule as the gateway reads it, once for each of its paths.
func (r Rule) Texts() []string {
	if r.Methods == nil {
		return []string{r.Host}
	}
	prefix := strings.Join(r.Methods, ",") + " " + r.Host
	if r.Paths == nil {
		return []string{prefix}
	}
	texts := make([]string, len(r.Paths))
	for i, path := range r.Paths {
		texts[i] = prefix + " " + path
	}
	return texts
}

// allows reports whether some rule of a phase allows a host, on whatever port.
func (s Setup) allows(phase Phase, host string) bool {
	wanted, _ := policy.ParsePattern(host)
	return slices.ContainsFunc(s.Rules, func(rule Rule) bool {
		pattern, err := policy.ParsePattern(rule.Host)
		return !rule.Deny && rule.Phase == phase && (err != nil || pattern.Covers(wanted))
	})
}
