package gateway

import (
	"cmp"
	"context"
	"slices"

	"github.com/agentbox/agentbox/internal/fault"
)

// A Controller reads and changes a running gateway. [Gateway] is one for the
// process that holds it, and [Control] for any other.
type Controller interface {
	// Status returns the gateway's settings and ports.
	Status(ctx context.Context) (Status, error)
	// Replace changes the settings, and returns when what they forbid has been cut.
	Replace(ctx context.Context, settings Settings) error
	// Credentials says what the sandbox has for each service that its kits name.
	Credentials(ctx context.Context) (map[string]Bound, error)
	// Installing replaces the kits' ordinary grants with their install grants while it
	// calls install, and returns once the connections that those allowed have been cut.
	Installing(ctx context.Context, install func() error) error
}

// Status implements [Controller].
func (g *Gateway) Status(context.Context) (Status, error) {
	st := g.state.Load()
	return Status{st.own, st.extras, g.Ports()}, nil
}

// Replace implements [Controller].
func (g *Gateway) Replace(ctx context.Context, s Settings) error {
	// The gateway reads these lists again later, when the caller may have changed them.
	for _, list := range []*[]string{&s.Allow, &s.Deny, &s.Hosts, &s.Secrets, &s.Ports, &s.Ceiling} {
		*list = slices.Clone(*list)
	}
	s.Grants = slices.Clone(s.Grants)
	if err := g.replace(s); err != nil {
		return fault.Input(err) // such as a port that is taken
	}
	return g.updateGuest(ctx)
}

// Installing implements [Controller].
func (g *Gateway) Installing(ctx context.Context, install func() error) (err error) {
	defer func() { err = cmp.Or(err, g.reload(g.life, -1)) }()
	if err := g.reload(ctx, +1); err != nil {
		return err
	}
	return install()
}
