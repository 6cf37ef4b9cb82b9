package server

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/network/policy"
	"github.com/agentbox/agentbox/internal/service/server/api"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// Permit refuses a request that would reach more of the host than the token was
// given: its files, addresses, secrets, rules or credentials.
func (t *Token) Permit(r agentbox.Request) error {
	if t.Can(Host) {
		return nil
	}
	n := r.Network
	for field, used := range map[string]bool{
		"mounts": len(r.Mounts) > 0, "image.layers": len(r.Image.Layers) > 0, "network.inherit": n.Inherit,
		"network.hosts": len(n.Hosts) > 0, "network.ports": len(n.Ports) > 0, "network.grants": len(n.Grants) > 0,
		"a repository that is no URL": r.Repository != "" && (!gitrepo.IsURL(r.Repository) || strings.HasPrefix(r.Repository, "file:")),
	} {
		if used {
			return fmt.Errorf("%w: %s would reach into the server's own machine, which takes the scope host", api.ErrForbidden, field)
		}
	}
	if r.Repository != "" && !listed(t.Repositories, r.Repository) {
		return t.refuse("this repository", "repositories") // its URL may hold a credential
	}
	if base := r.Image.Base; base != "" && !strings.HasPrefix(base, "agentbox/base:") && !listed(t.Images, base) {
		return t.refuse(fmt.Sprintf("the image %.200q", base), "images")
	}
	for _, name := range n.Secrets {
		if !slices.Contains(t.Secrets, name) {
			return t.refuse(fmt.Sprintf("the secret %.80q", name), "secrets")
		}
	}
	if n.Mode == agentbox.NetworkFull {
		n.Allow = append(slices.Clip(n.Allow), "**")
	}
	asked, err := policy.ParseAll(policy.Allow, policy.Sandbox, n.Allow)
	if err != nil {
		return err
	}
	given, _ := policy.ParseAll(policy.Allow, policy.Global, t.Allow) // checked when they were loaded
	for _, rule := range asked {
		if !slices.ContainsFunc(given, rule.Within) {
			return t.refuse("the network rule "+rule.String(), "allow")
		}
	}
	return nil
}

func (t *Token) refuse(what, field string) error {
	return fault.Hint(fmt.Errorf("%w: the token %s may not ask for %s", api.ErrForbidden, t.Name, what),
		fmt.Sprintf("the server's operator can list it in the token's %q", field))
}

// listed reports whether name is in the list, or below an entry that ends in a slash.
func listed(list []string, name string) bool {
	plain := !strings.Contains(name, "..") && !strings.ContainsAny(name, `%\`)
	return slices.ContainsFunc(list, func(entry string) bool {
		return entry == name || plain && strings.HasSuffix(entry, "/") && strings.HasPrefix(name, entry)
	})
}
