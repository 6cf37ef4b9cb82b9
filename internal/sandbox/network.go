package sandbox

import (
	"context"
	"errors"
	"slices"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/network/gateway"
	"github.com/agentbox/agentbox/internal/network/secret"
)

// Lists returns the rules, host mappings, secrets and ports of n.
func Lists(n agentbox.Network) gateway.Settings {
	return gateway.Settings{}.With(gateway.Settings{Allow: n.Allow, Deny: n.Deny, Hosts: n.Hosts, Secrets: n.Secrets, Ports: n.Ports})
}

// network returns what the user gave the sandbox.
func (r *record) network() gateway.Settings { return Lists(r.Request.Network) }

func (r *record) setNetwork(s gateway.Settings) {
	n := &r.Request.Network
	n.Allow, n.Deny, n.Hosts, n.Secrets, n.Ports = s.Allow, s.Deny, s.Hosts, s.Secrets, s.Ports
}

// gatewaySettings returns network with what the kits add.
func (r *record) gatewaySettings() (gateway.Settings, error) {
	request := agentbox.Request{Network: r.Request.Network}
	if err := r.Kits.WithoutPorts(r.Unpublished).Apply(&request); err != nil {
		return gateway.Settings{}, err
	}
	s, n := r.network(), request.Network
	s.Mode, s.Ports, s.Grants, s.Inherit = gateway.Mode(n.Mode), n.Ports, n.Grants, n.Inherit
	return s, nil
}

// A liveGateway is the gateway of a running sandbox, and what it went by when it was reached.
type liveGateway struct {
	control gateway.Control
	gateway.Status
}

// dialGateway returns [gateway.ErrNotRunning] for a sandbox that is stopped.
func (k *Kept) dialGateway(ctx context.Context) (*liveGateway, error) {
	control, err := gateway.Dial(k.store.Host.Dirs, k.Name)
	if err != nil {
		return nil, err
	}
	status, err := control.Status(ctx)
	if err != nil {
		control.Close()
		if errors.Is(err, agentbox.ErrClosed) {
			err = gateway.ErrNotRunning
		}
		return nil, err
	}
	return &liveGateway{control, status}, nil
}

func (g *liveGateway) close() { g.control.Close() }

// edit gives the gateway the network of r. The kits' grants stay those that it was booted with.
func (g *liveGateway) edit(ctx context.Context, r *record, revoke gateway.Settings) error {
	settings, err := r.gatewaySettings()
	if err != nil {
		return err
	}
	settings.Grants = g.Settings.Grants
	return g.control.Edit(ctx, gateway.Edit{Settings: settings, Revoke: revoke})
}

// A Network is what a sandbox may reach, and what it publishes.
type Network struct {
	// Settings are the sandbox's own, and Extras what the runs in progress were granted.
	Settings, Extras gateway.Settings
	Running          bool
	Ports            []gateway.Port // that are open
}

// Network describes the sandbox's network. It also works for a lease that is not in the store, by its ID.
func (k *Kept) Network(ctx context.Context) (Network, error) {
	live, err := k.dialGateway(ctx)
	if err == nil {
		defer live.close()
		return Network{live.Settings, live.Extras, true, live.Ports}, nil
	} else if !errors.Is(err, gateway.ErrNotRunning) {
		return Network{}, err
	}
	r, err := k.load()
	if err != nil {
		return Network{}, err
	}
	settings, err := r.gatewaySettings()
	return Network{Settings: settings, Ports: []gateway.Port{}}, err
}

// checkSecrets returns an error for the first of the named secrets that is not set.
func (s *Store) checkSecrets(names []string) error {
	for _, name := range names {
		if _, err := secret.StoreIn(s.Host.Dirs.Config).Get(name); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) lacksSecret(name string) bool { return s.checkSecrets([]string{name}) != nil }

// noteMissingSecrets tells of the secrets that a sandbox boots without, since they have been removed.
func (k *Kept) noteMissingSecrets(r *record) {
	for _, name := range r.Request.Network.Secrets {
		if k.store.lacksSecret(name) {
			k.store.notef("Sandbox %[1]s goes without the secret %[2]s, which is not set. Store it with `agentbox secret set %[2]s`, "+
				"or withdraw it with `agentbox set %[1]s --rm-secret %[2]s`.", k.Name, name)
		}
	}
	for _, c := range r.Kits.Setup.Credentials {
		if r.Kits.Installed && c.Required() && !slices.Contains(r.Request.Network.Secrets, c.Service) && k.store.lacksSecret(c.Service) {
			k.store.notef("The kit %s goes without the secret %[2]s, which is not set. Store it with `agentbox secret set %[2]s`.", c.Kit, c.Service)
		}
	}
}
