package agentbox

import (
	"cmp"
	"context"
	"fmt"
	"net"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/network/gateway"
	"github.com/agentbox/agentbox/internal/network/netlog"
	"github.com/agentbox/agentbox/internal/wire"
)

// Network says what a sandbox may reach through the gateway on the host, which is
// its only way out. It holds rules and names, never a secret's value. The zero
// value reaches nothing.
type Network struct {
	Mode NetworkMode `json:"mode,omitempty"`

	// Allow and Deny hold rules, such as "example.com", "*.example.com:443",
	// "10.0.0.0/8" or "GET,HEAD example.com /docs/**". A deny beats any allow.
	Allow []string `json:"allow,omitempty"`
	Deny  []string `json:"deny,omitempty"`

	// Hosts give names addresses, as NAME=ADDRESS, where loopback is the host's.
	// A rule must still allow the name.
	Hosts []string `json:"hosts,omitempty"`

	// Secrets names those, stored by `agentbox secret set` in the pool's home,
	// that the sandbox gets a placeholder for. A rule must still allow their hosts.
	Secrets []string `json:"secrets,omitempty"`

	// Ports are published on the host, as [[ADDRESS:]HOSTPORT:]PORT: by default
	// on a free port of 127.0.0.1, which [Lease.Ports] tells.
	Ports []string `json:"ports,omitempty"`

	// Grants are what the user has approved of the sandbox's kits.
	Grants []Grant `json:"grants,omitempty"`

	// Ceiling is for an Allow that someone else wrote. If it has rules, Allow
	// reaches a private or local address only where they do too.
	Ceiling []string `json:"ceiling,omitempty"`

	// Inherit adds the global allow rules of the pool's home, and lets Grants use
	// its secrets and logins. Its global deny rules hold regardless.
	Inherit bool `json:"inherit,omitempty"`

	// OnDecision is given each entry of the sandbox's network log, until the
	// lease has ended. Calls may overlap, and hold up the traffic they are about.
	OnDecision func(NetworkDecision) `json:"-"`
}

// A NetworkMode is how much of the network a sandbox starts with.
type NetworkMode = gateway.Mode

const (
	NetworkNone       NetworkMode = gateway.None       // nothing, whatever is inherited or granted
	NetworkRestricted NetworkMode = gateway.Restricted // what rules allow; this is the default
	NetworkFull       NetworkMode = gateway.Full       // as if Allow held "**": every public address
)

type (
	// A Grant is what one kit may do on the network.
	Grant = gateway.Grant
	// A Credential is a Grant's use of a secret or an OAuth login.
	Credential = gateway.Credential
	// An Injection puts a Credential into a header.
	Injection = gateway.Injection
	// OAuth describes a login whose tokens the gateway keeps.
	OAuth = gateway.OAuth
	// A BoundCredential is what a sandbox has for a Credential: placeholders.
	BoundCredential = gateway.Bound
	// A PublishedPort is a sandbox's port, and its address on the host.
	PublishedPort = gateway.Port
	// A NetworkDecision is one entry of the network log.
	NetworkDecision = netlog.Entry
)

// Check says what is written wrongly in n, or returns nil.
func (n Network) Check() error { return n.settings().Check() }

func (n Network) settings() gateway.Settings {
	return gateway.Settings{
		Mode: n.Mode, Allow: n.Allow, Deny: n.Deny, Hosts: n.Hosts,
		Secrets: n.Secrets, Ports: n.Ports, Grants: n.Grants, Ceiling: n.Ceiling, Inherit: n.Inherit,
	}
}

// SetNetwork replaces all of the request's Network but OnDecision. It returns
// once the connections that are now forbidden have been cut.
func (l *Lease) SetNetwork(ctx context.Context, network Network) error {
	if l.seeded.Load() && !closedOff(network.settings()) {
		return fault.Inputf("change the network: %s", seededKeys)
	}
	return l.withGateway("change the network", func(g gateway.Control) error { return g.Replace(ctx, network.settings()) })
}

// Ports lists the ports that are published.
func (l *Lease) Ports(ctx context.Context) (ports []PublishedPort, err error) {
	if t, ok := l.backend.(*ownedLease); ok && l.Err() == nil {
		return t.network.Ports(), nil // the CLI asks at every start
	}
	err = l.withGateway("list ports", func(g gateway.Control) error {
		status, err := g.Status(ctx)
		ports = status.Ports
		return err
	})
	return ports, err
}

// Credentials says, by service, what the sandbox has for its Grants' credentials.
func (l *Lease) Credentials(ctx context.Context) (bound map[string]BoundCredential, err error) {
	err = l.withGateway("list credentials", func(g gateway.Control) error {
		bound, err = g.Credentials(ctx)
		return err
	})
	return bound, err
}

// Installing calls install while the Grants for installing hold in the place of
// the others. When it returns, the connections that only they allowed are cut.
func (l *Lease) Installing(ctx context.Context, install func() error) error {
	var failure error
	err := l.withGateway("switch to the install grants", func(g gateway.Control) error {
		return g.Installing(ctx, func() error { failure = install(); return nil })
	})
	return cmp.Or(failure, err)
}

// withGateway reaches the gateway in the same way whether this process or
// another holds the lease.
func (l *Lease) withGateway(verb string, use func(gateway.Control) error) error {
	session := l.session.Load()
	if handlers := l.backend.handlers(); handlers != nil {
		near, far := net.Pipe()
		session = wire.Client(near)
		defer session.Close()
		go wire.Server(far).Serve(handlers)
	}
	err := l.Err()
	if err == nil {
		err = use(gateway.Control{Session: session})
	}
	if err != nil {
		return fmt.Errorf("%s: %w", verb, err)
	}
	return nil
}

func (p *Pool) openGateway(network Network, info LeaseInfo) (*gateway.Gateway, error) {
	return gateway.Open(gateway.Config{
		Dirs: p.dirs, ID: info.ID, Name: cmp.Or(info.Keep, info.ID), Kept: info.Keep != "",
		Settings: network.settings(), Observe: network.OnDecision,
	})
}
