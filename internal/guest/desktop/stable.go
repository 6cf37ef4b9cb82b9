package desktop

import (
	"context"
	"time"

	"github.com/agentbox/agentbox/internal/guest/x11"
	"github.com/agentbox/agentbox/internal/sys/backoff"
	"github.com/agentbox/agentbox/internal/wire"
)

const (
	// While the screen is still but programs are busy, an observation waits up to workFactor
	// times its limit, and at most maxWork.
	workFactor = 15
	maxWork    = 15 * time.Second
	// maxUnsureWait is how much longer the screen must stay still if its programs are never
	// idle.
	maxUnsureWait = 200 * time.Millisecond
)

// Busy reports whether the commands of the X server's clients are still working, in real time.
// unsure means that this cannot be told, because they never go idle. With no clients, every
// command counts. waited is the time since the previous call in the same wait.
type Busy func(clients []int, waited time.Duration) (busy, unsure bool)

// An idleWait is the time that one observation has left to wait for busy programs.
type idleWait struct {
	busy       Busy
	deadline   time.Time
	unsureLeft time.Duration
}

// awaitStable waits until the screen has settled and the programs are idle, so that it will
// not change again. Busy programs alone never make it report moving.
func (d *display) awaitStable(ctx context.Context, busy Busy, request wire.Observe) (moving bool, err error) {
	wait := idleWait{busy, time.Now().Add(request.Limit + min(workFactor*request.Limit, maxWork)), min(request.Limit/2, maxUnsureWait)}
	for {
		moving, err = d.settle(ctx, request.Quiet, request.Limit)
		if err != nil || request.PixelsOnly || time.Now().After(wait.deadline) {
			return moving, err
		}
		var serial uint64
		var drawing bool
		err = d.screen.withPixels(func() { serial, drawing = d.screen.serial, time.Since(d.screen.changed) < request.Quiet })
		if err != nil || moving && drawing {
			return moving, err
		}
		if drawing {
			continue
		}
		drew, worked, err := d.awaitIdle(ctx, &wait, serial)
		// If the program was too busy to confirm that it had read its input, settle again.
		if again := drew || moving && worked; err != nil || !again {
			return moving, err
		}
	}
}

// awaitIdle waits until the programs are idle, the screen has changed since serial, or the
// time is up. worked reports whether they were seen to be busy.
func (d *display) awaitIdle(ctx context.Context, wait *idleWait, serial uint64) (drew, worked bool, err error) {
	if _, err := d.keepCompositorAwake(ctx); err != nil {
		return false, false, err
	}
	// While there is no window, as after a splash, any command may be about to show one.
	var clients []int
	windows, err := x11.List[x11.Window](ctx, d.x, d.x.Root, d.atoms.clientList, 1)
	if len(windows) > 0 {
		clients, err = d.x.ClientProcesses(ctx)
	}
	if unlessGone(err) != nil {
		return false, false, err
	}
	for asked, waited := time.Now(), time.Duration(0); ; asked, waited = time.Now(), time.Since(asked) {
		busy, unsure := wait.busy(clients, waited)
		pause := max(pollInterval, time.Since(asked)) // so that polling takes at most half of a core
		if worked = worked || busy; !busy {
			wait.unsureLeft -= waited
		}
		idle := !busy && (!unsure || wait.unsureLeft <= 0)
		err := d.screen.withPixels(func() { drew = d.screen.serial != serial })
		if err != nil || drew || idle || time.Now().After(wait.deadline) {
			return drew, worked, err
		}
		if err := backoff.Sleep(ctx, pause); err != nil {
			return false, false, err
		}
	}
}
