package desktop

import (
	"context"
	"time"

	"github.com/agentbox/agentbox/internal/wire"
)

// Programs that are at work behind a screen at rest get this many times an
// observation's limit, and at most this long.
const (
	workFactor = 5
	maxWork    = 5 * time.Second
)

// Busy reports whether the commands of the X server's clients are still at
// work, in real time. waited is the time since the same wait last asked.
type Busy func(clients []int, waited time.Duration) bool

// finish waits until the screen has settled, and the programs have nothing left
// to do that could change it. Only pixels make a screen count as moving.
func (d *display) finish(ctx context.Context, busy Busy, request wire.Observe) (moving bool, err error) {
	deadline := time.Now().Add(request.Limit + min(workFactor*request.Limit, maxWork))
	for {
		moving, err = d.settle(ctx, request.Quiet, request.Limit)
		if err != nil || request.PixelsOnly || time.Now().After(deadline) {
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
		drew, worked, err := d.awaitIdle(ctx, busy, serial, deadline)
		// A program that was too busy to answer for its input is asked again.
		if again := drew || moving && worked; err != nil || !again {
			return moving, err
		}
	}
}

// awaitIdle waits until the programs are idle, the screen is no longer that of
// serial, or the deadline. It reports whether it had to wait.
func (d *display) awaitIdle(ctx context.Context, busy Busy, serial uint64, deadline time.Time) (drew, worked bool, err error) {
	clients, err := d.x.ClientProcesses(ctx)
	if unlessGone(err) != nil {
		return false, false, err
	}
	for asked, waited := time.Now(), time.Duration(0); ; asked, waited = time.Now(), time.Since(asked) {
		working := busy(clients, waited)
		pause := max(lookPace, time.Since(asked)) // leaves the programs half of a core
		err := d.screen.look(func() { drew = d.screen.serial != serial })
		if err != nil || drew || !working || time.Now().After(deadline) {
			return drew, waited > 0, err
		}
		if err := sleep(ctx, pause); err != nil {
			return false, false, err
		}
	}
}
