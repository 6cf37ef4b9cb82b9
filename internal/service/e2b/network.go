package e2b

import (
	"net/http"
	"slices"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/network/policy"
	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/service/server/api"
)

// An egress is what a caller wants a sandbox to reach.
type egress struct {
	AllowOut, DenyOut []string
	Internet          *bool `json:"allow_internet_access"`
}

func allTraffic(rule string) bool { return rule == "0.0.0.0/0" || rule == "::/0" }

// network adds e to a template's network. "The internet" is as much of it as the
// token may ask for, and a rule beyond that is refused.
func (e egress) network(token *server.Token, n agentbox.Network) (agentbox.Network, error) {
	closed := e.Internet != nil && !*e.Internet || slices.ContainsFunc(e.DenyOut, allTraffic)
	n.Allow = slices.DeleteFunc(slices.Clone(e.AllowOut), allTraffic)
	n.Deny = slices.DeleteFunc(slices.Clone(e.DenyOut), allTraffic)
	n.Ports = nil // a kit's ports are not published on the server's machine
	asked := n
	asked.Grants = nil // the operator has approved the template's kits
	if err := token.Permit(server.Order{Request: agentbox.Request{Network: asked}}); err != nil {
		return n, err
	}
	if !token.Can(server.Host) {
		n.Ceiling = token.Allow
	}
	switch {
	case closed && !slices.ContainsFunc(e.AllowOut, allTraffic):
		n.Grants = nil
	case token.Can(server.Host):
		n.Allow = append(n.Allow, "**")
	default:
		public, _ := policy.Parse("**")
		for _, text := range token.Allow {
			if rule, err := policy.Parse(text); err == nil && rule.Within(public) {
				n.Allow = append(n.Allow, text)
			}
		}
	}
	return n, fault.Input(n.Check())
}

// updateNetwork holds a sandbox to its owner's token, whoever asks.
func (s *service) updateNetwork(w http.ResponseWriter, r *http.Request, lease *server.Lease) error {
	var body egress
	if err := decode(w, r, &body, "allowOut denyOut allow_internet_access"); err != nil {
		return err
	}
	t, err := s.template(r.Context(), lease.Record().Metadata[templateKey])
	if err != nil {
		return err
	}
	owner := s.Token(lease.Record().Token)
	if owner == nil {
		return api.ErrForbidden
	}
	request, err := t.plan.Request()
	if err != nil {
		return err
	}
	network, err := body.network(owner, request.Network)
	if err != nil {
		return err
	}
	return done(w, s.SetNetwork(r.Context(), lease, network))
}
