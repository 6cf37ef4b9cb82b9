package desktop

import (
	"context"
	"time"

	"github.com/agentbox/agentbox/internal/guest/x11"
	"github.com/agentbox/agentbox/internal/wire"
)

const (
	// Programs that are at work behind a screen at rest get this many times an
	// observation's limit, and at most this long.
	workFactor = 15
	maxWork    = 15 * time.Second
	// maxDoubt is how much longer a screen must rest if its programs are never idle.
	maxDoubt = 200 * time.Millisecond
)

// Busy reports whether the commands of the X server's clients are still at work
// in real time, or else whether that cannot be told since they never rest.
// Without clients, every command counts. waited is the time since the same
// wait last asked.
type Busy func(clients []int, waited time.Duration) (busy, unsure bool)

// An idleWait is what one observation has left for waiting on programs.
type idleWait struct {
	busy     Busy
	deadline time.Time
	doubt    time.Duration
}

// finish waits until the screen has settled, and the programs have nothing left
// to do that could change it. Their work alone never makes it count as moving.
func (d *display) finish(ctx context.Context, busy Busy, request wire.Observe) (moving bool, err error) {
	wait := idleWait{busy, time.Now().Add(request.Limit + min(workFactor*request.Limit, maxWork)), min(request.Limit/2, maxDoubt)}
	for {
		moving, err = d.settle(ctx, request.Quiet, request.Limit)
		if err != nil || request.PixelsOnly || time.Now().After(wait.deadline) {
			return moving, err
		}
		var serial uint64
		var drawing bool
		err = d.screen.look(func() { serial, drawing = d.screen.serial, time.Since(d.screen.changed) < request.Quiet })
		if err != nil || moving && drawing {
			return moving, err
		}
		if drawing {
			continue
		}
		drew, worked, err := d.awaitIdle(ctx, &wait, serial)
		// A program that was too busy to answer for its input is asked again.
		if again := drew || moving && worked; err != nil || !again {
			return moving, err
		}
	}
}

// awaitIdle waits until the programs are idle, the screen is no longer that of
// serial, or the time is up. It reports whether they were seen at work.
func (d *display) awaitIdle(ctx context.Context, wait *idleWait, serial uint64) (drew, worked bool, err error) {
	if _, err := d.wakeCompositor(ctx); err != nil {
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
		pause := max(lookPace, time.Since(asked)) // leaves the programs half of a core
		if worked = worked || busy; !busy {
			wait.doubt -= waited
		}
		idle := !busy && (!unsure || wait.doubt <= 0)
		err := d.screen.look(func() { drew = d.screen.serial != serial })
		if err != nil || drew || idle || time.Now().After(wait.deadline) {
			return drew, worked, err
		}
		if err := sleep(ctx, pause); err != nil {
			return false, false, err
		}
	}
}
