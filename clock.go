package agentbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/network/gateway"
	"github.com/agentbox/agentbox/internal/wire"
)

// A Clock is a virtual one, which the desktop shares with every [Command] that
// asks for it. Those programs run one thread at a time, with seeded random
// numbers, and so do the same on every run.
//
// Time passes only in [Desktop.Act], [Desktop.Observe], [Desktop.Advance] and
// while waiting for a window. The sandbox can have no network.
type Clock struct {
	// Date is when it starts. The programs' time zone is not taken from it.
	Date time.Time
	Seed uint64
}

// ErrNoVirtualTime means that the sandbox, or a program in it, cannot run on a virtual clock.
var ErrNoVirtualTime = errors.New("no virtual time")

const seededKeys = "a sandbox with a virtual clock can have no network, since keys made from its random numbers could be guessed"

func noVirtualTime(reason string) error {
	return fmt.Errorf("%w: %w", ErrNoVirtualTime, &fault.NoVirtualTimeError{Reason: printableTitle(reason)})
}

// Virtual reports whether the desktop is on a virtual clock.
func (d *Desktop) Virtual() bool { return d.virtual }

// Advance lets virtual time pass until an instant, unless that is past.
func (d *Desktop) Advance(ctx context.Context, to time.Duration) error {
	if err := d.runner.session().Do(ctx, wire.OpAdvance, to, nil); err != nil {
		return fmt.Errorf("advance the clock: %w", err)
	}
	return nil
}

func clockNotices(state wire.ClockState) (notices []string) {
	for _, text := range state.Notices[:min(len(state.Notices), wire.MaxNotices)] {
		notices = append(notices, printableTitle(text))
	}
	if state.Untraceable != "" {
		notices = append(notices, printableTitle(state.Untraceable)+", which needs real time")
	}
	return notices
}

// closedOff reports whether settings let nothing in or out, whatever the global rules come to be.
func closedOff(s gateway.Settings) bool {
	return len(s.Ports) == 0 && (s.Mode == gateway.None || s.Mode != gateway.Full && !s.Inherit && len(s.Allow)+len(s.Secrets)+len(s.Grants) == 0)
}

// forgoNetwork makes sure that the sandbox has no network, and is given none later.
func (l *Lease) forgoNetwork(ctx context.Context) error {
	return l.withGateway("start desktop", func(g gateway.Controller) error {
		status, err := g.Status(ctx)
		if err != nil {
			return err
		}
		if !closedOff(status.Settings) {
			return noVirtualTime(seededKeys)
		}
		l.seeded.Store(true)
		return nil
	})
}
