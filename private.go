package agentbox

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/network/gateway"
	"github.com/agentbox/agentbox/internal/network/policy"
	"github.com/agentbox/agentbox/internal/private"
	"github.com/agentbox/agentbox/internal/wire"
)

// These types have the methods that only this module calls, through [private.Of].
type (
	privatePool    struct{ pool *Pool }
	privateLease   struct{ lease *Lease }
	privateDesktop struct{ desktop *Desktop }
)

// The public types embed these aliases, so that the fields are not exported.
type (
	poolPart    = private.Part[privatePool]
	leasePart   = private.Part[privateLease]
	desktopPart = private.Part[privateDesktop]
)

// Adopt takes over a lease whose owner has died, with its files and background
// processes, and gives it a new gateway. That works within the lease's Linger;
// a sandbox that cannot be reached is disposed of, as by a sweep. It returns
// [ErrInUse] if the owner is alive.
func (p privatePool) Adopt(ctx context.Context, id string, network Network) (*Lease, error) {
	return p.pool.adopt(ctx, id, network)
}

// PrepareDocker builds Docker's programs, unless they are stored or the provider cannot run them.
// Keep is the sandbox's name, or "". Acquire does this by itself.
func (p privatePool) PrepareDocker(ctx context.Context, keep string) error {
	if err := p.pool.Check(Request{Keep: keep, Docker: true}); err != nil {
		return err
	}
	return p.pool.addDocker(ctx, &Image{})
}

// KeptID returns the ID of every lease of the kept sandbox with that name.
func (p privatePool) KeptID(name string) string { return keptID(p.pool.owner, name) }

// Provider returns the name of the pool's provider.
func (p privatePool) Provider() string { return p.pool.config.Provider.Name() }

// Reaches reports whether a sandbox with that network would now reach anything,
// or could be reached. One that does can have no virtual [Clock].
func (p privatePool) Reaches(network Network) (bool, error) {
	inherits := network.Inherit && network.Mode != NetworkNone
	if network.Inherit = false; !closedOff(network.settings()) {
		return true, nil
	}
	if !inherits {
		return false, nil
	}
	global, err := policy.FileIn(p.pool.dirs.Config).Load()
	return slices.ContainsFunc(global, func(r policy.Rule) bool { return r.Effect == policy.Allow }), err
}

// Credentials says, by service, what the sandbox has for its Grants' credentials.
func (p privateLease) Credentials(ctx context.Context) (bound map[string]gateway.Bound, err error) {
	err = p.lease.withGateway("list credentials", func(g gateway.Controller) error {
		bound, err = g.Credentials(ctx)
		return err
	})
	return bound, err
}

// CheckpointBefore is [Lease.Checkpoint] for a caller that will restore the checkpoint
// with that ID, which therefore never has to make room.
func (p privateLease) CheckpointBefore(ctx context.Context, id string) (Checkpoint, error) {
	return p.lease.checkpoint(ctx, Checkpoint{BeforeRestore: id})
}

// Network returns the sandbox's network as it stands, without OnDecision.
func (p privateLease) Network(ctx context.Context) (network Network, err error) {
	err = p.lease.withGateway("describe the network", func(g gateway.Controller) error {
		status, err := g.Status(ctx)
		s := status.Settings
		network = Network{
			Mode: NetworkMode(s.Mode), Allow: s.Allow, Deny: s.Deny, Hosts: s.Hosts,
			Secrets: s.Secrets, Ports: s.Ports, Grants: s.Grants, Ceiling: s.Ceiling, Inherit: s.Inherit,
		}
		return err
	})
	return network, err
}

// Installing calls install while the Grants for installing hold in the place of
// the others. When it returns, the connections that only they allowed are cut.
func (p privateLease) Installing(ctx context.Context, install func() error) error {
	var failure error
	err := p.lease.withGateway("switch to the install grants", func(g gateway.Controller) error {
		return g.Installing(ctx, func() error { failure = install(); return nil })
	})
	return cmp.Or(failure, err)
}

// Idle reports whether no process of any command is left in the sandbox.
func (p privateLease) Idle(ctx context.Context) (idle bool, err error) {
	err = p.lease.Runner().session().Do(ctx, wire.OpIdle, struct{}{}, &idle)
	return idle, err
}

// GivesBack is that of the [Sandbox].
func (p privateLease) GivesBack() bool { return p.lease.givesBack != nil && p.lease.givesBack() }

// EndIn is [Lease.Renew] for a hard deadline: it also ends the holds that there are.
func (p privateLease) EndIn(ctx context.Context, length time.Duration) error {
	return p.lease.renew(ctx, wire.Renew{Remaining: length, EndHolds: true})
}

// WaitExpiring returns nil once the lease is to expire within notice. The lease's
// owner decides that, by its own clock and with everyone's renewals and holds.
func (p privateLease) WaitExpiring(ctx context.Context, notice time.Duration) error {
	return p.lease.backend.waitExpiring(ctx, notice)
}

// Cover mounts a stand-in over a path in the sandbox. The error matches
// [errors.ErrUnsupported] where the guest cannot mount.
func (p privateLease) Cover(ctx context.Context, cover wire.Cover) error {
	return p.lease.session.Load().Do(ctx, wire.OpCover, cover, nil)
}

// Perform is [Desktop.Act], and in virtual time also returns the instant at which the action began.
func (p privateDesktop) Perform(ctx context.Context, a action.Action) (began time.Duration, err error) {
	return p.desktop.perform(ctx, a)
}

// WaitWindowFor is [Desktop.WaitWindow] with a limit by the desktop's own clock, after
// which the error matches [ErrTimeout]. In virtual time it also returns the instant.
func (p privateDesktop) WaitWindowFor(ctx context.Context, title string, limit time.Duration) (_ Window, ready time.Duration, err error) {
	return p.desktop.waitWindow(ctx, title, limit)
}

// Titles lists the titles of the windows that are shown and of those that
// [Desktop.WaitWindow] saw come and go, for explaining a wait that failed.
func (p privateDesktop) Titles(ctx context.Context) ([]string, error) {
	list, err := p.desktop.windows(ctx)
	for i, title := range list.Titles {
		list.Titles[i] = printableTitle(title)
	}
	return list.Titles, err
}

// Pace sets how fast virtual time passes. It never changes what the programs do.
func (p privateDesktop) Pace(ctx context.Context, pace wire.Pace) error {
	if err := p.desktop.runner.session().Do(ctx, wire.OpPace, pace, nil); err != nil {
		return fmt.Errorf("pace the clock: %w", err)
	}
	return nil
}

// ChangesExcept is [Runner.Changes] with /tmp, and without the folder dir.
func (p privateLease) ChangesExcept(ctx context.Context, w io.Writer, dir string, during func() error) error {
	return p.lease.Runner().changes(ctx, w, wire.Changes{Except: dir}, during)
}
