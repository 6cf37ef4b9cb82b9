package desktop

import (
	"context"
	"errors"
	"image"
	"net"
	"time"

	"github.com/agentbox/agentbox/internal/sys/backoff"
	"github.com/agentbox/agentbox/internal/wire"
	"github.com/agentbox/agentbox/internal/wire/film"
)

// A Clock is the virtual clock. Between its calls, every program on it stands still.
type Clock interface {
	State() wire.ClockState
	// Do calls send, unless that is nil, and then lets the programs run until
	// they have nothing left to do at this instant.
	Do(ctx context.Context, send func()) error
	// Advance moves towards an instant. If it stops at the end of a frame in
	// which the screen may have changed, it reports that.
	Advance(ctx context.Context, to time.Duration) (drawn bool, err error)
}

// maxLag is the most that a paced clock catches up, after it has fallen behind real time.
const maxLag = 100 * time.Millisecond

var errRealTime = errors.New("the desktop has no virtual clock")

// virtualTime is a display's state in virtual time. Only the holder of the input's turn may
// move the clock, or use the fields after film.
type virtualTime struct {
	Clock
	film *film.Recorder // guarded by the screen's lock

	moved       time.Duration // when more than a caret last changed
	pace        wire.Pace
	due         time.Time // the real time at which a paced clock should have its current reading
	stopRunning context.CancelFunc
}

// A clockedConn lets the X server, and any program that it wakes, finish handling each write
// before the next. So the order of events never depends on the machine.
type clockedConn struct {
	net.Conn
	clock Clock
}

func (c clockedConn) Write(b []byte) (n int, err error) {
	const limit = 30 * time.Second // for a server that no longer reads
	if err := c.clock.Do(context.Background(), func() {
		_ = c.SetWriteDeadline(time.Now().Add(limit))
		n, err = c.Conn.Write(b)
	}); err != nil {
		return 0, err
	}
	return n, err
}

// now returns the time since the desktop started, by its own clock.
func (d *display) now() time.Duration {
	if d.virtual != nil {
		return d.virtual.State().Now
	}
	return time.Since(d.started)
}

// sleep lets a time pass by the desktop's own clock.
func (d *display) sleep(ctx context.Context, length time.Duration) error {
	if d.virtual != nil {
		return d.advance(ctx, d.now()+length)
	}
	return backoff.Sleep(ctx, length)
}

func (d *display) advance(ctx context.Context, to time.Duration) error {
	for d.now() < to {
		if _, err := d.step(ctx, to); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// step moves the clock towards an instant, possibly not all the way. If the screen may have
// changed, it adds the frame to the film.
func (d *display) step(ctx context.Context, to time.Duration) (drawn bool, err error) {
	v, from := d.virtual, d.now()
	if v.pace != wire.PaceFast {
		to = min(to, from.Truncate(wire.ClockFrame)+wire.ClockFrame)
		if v.due = v.due.Add(to - from); time.Since(v.due) > maxLag {
			v.due = time.Now().Add(to - from)
		}
		if err := backoff.Sleep(ctx, time.Until(v.due)); err != nil {
			return false, err
		}
	}
	if drawn, err = v.Advance(ctx, to); err != nil || !drawn {
		return false, err
	}
	if err := d.wakeCompositor(ctx); err != nil {
		return false, err
	}
	var changed image.Rectangle
	err = d.screen.withPixels(func() { changed = d.screen.addTo(v.film) })
	if isCaret := changed.Dx() <= 4 && changed.Dy() <= 80; !isCaret {
		v.moved = d.now()
	}
	return true, err
}

// settleVirtual lets virtual time pass until nothing but a caret has changed for
// request.Quiet.
func (d *display) settleVirtual(ctx context.Context, request wire.Observe) (moving bool, err error) {
	start := d.now()
	for limit := start + request.Limit; ; {
		quiet := max(start+request.Least, max(start, d.virtual.moved)+request.Quiet)
		if end := min(quiet, limit); d.now() >= end {
			return quiet > limit, nil
		} else if _, err := d.step(ctx, end); err != nil {
			return false, err
		}
	}
}

func (d *display) advanceTo(ctx context.Context, to time.Duration) (_ any, err error) {
	if d.virtual == nil {
		return nil, errRealTime
	}
	return nil, d.input.perform(ctx, func() error { return d.advance(ctx, to) })
}

func (d *display) setPace(ctx context.Context, pace wire.Pace) (_ any, err error) {
	v := d.virtual
	if v == nil {
		return nil, errRealTime
	}
	return nil, d.input.inTurn(ctx, func() error {
		if v.stopRunning != nil {
			v.stopRunning()
		}
		if v.pace, v.due, v.stopRunning = pace, time.Now(), nil; pace == wire.PaceFree {
			var runFreely context.Context
			runFreely, v.stopRunning = context.WithCancel(context.Background())
			go d.runFreely(runFreely)
		}
		return nil
	})
}

// runFreely keeps the clock moving between actions, until ctx or the desktop ends.
func (d *display) runFreely(ctx context.Context) {
	oneFrame := func() error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return d.advance(context.WithoutCancel(ctx), d.now().Truncate(wire.ClockFrame)+wire.ClockFrame)
	}
	for d.input.inTurn(ctx, oneFrame) == nil {
		continue
	}
}
