package desktop

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/agentbox/agentbox/internal/guest/x11"
)

// Programs read their events in order, so the answer to a ping shows that all earlier input
// has been handled, however busy the machine is. Virtual time needs no pings, since every
// program runs until it is idle after each input.

// firstStamp keeps our pings apart from the window manager's. As a place, it is off the screen.
const firstStamp = 1 << 30

// stamps matches answers to questions, so that a late answer cannot pass for the next one.
type stamps struct {
	sent, received atomic.Uint32 // the latest of each, minus firstStamp
}

// next returns the stamp for a new question, and a way to tell whether it has been answered.
func (s *stamps) next() (stamp uint32, answered func() bool) {
	n := s.sent.Add(1)
	return firstStamp + n, func() bool { return s.received.Load() >= n }
}

func (s *stamps) receive(stamp uint32) {
	if n := stamp - firstStamp; n > s.received.Load() && n <= s.sent.Load() {
		s.received.Store(n)
	}
}

// answers records what the window manager and the programs have answered.
type answers struct {
	probe            x11.Window // never shown
	manager, program stamps
}

func (a *answers) note(e x11.Event, atoms atoms) {
	if w, place := e.Moved(); w == a.probe {
		a.manager.receive(place)
	}
	if kind, words := e.Message(); kind == atoms.protocols && words[0] == uint32(atoms.ping) {
		a.program.receive(words[1])
	}
}

// askManager sends the window manager a question, and returns a way to tell whether it has
// been answered. A manager takes no pings, so it is asked to move the probe, with the stamp as
// the place.
func (d *display) askManager(ctx context.Context) (answered func() bool, err error) {
	a := d.answers.Load()
	stamp, answered := a.manager.next()
	return answered, d.x.Do(ctx, d.x.Batch().MoveWindow(a.probe, stamp))
}

// awaitManager waits for the window manager's first answer. The X server would answer in its
// place before Openbox has claimed the screen. It asks repeatedly, since a question that comes
// during Openbox's start-up stays unread until the next arrives.
func (d *display) awaitManager(ctx context.Context) error {
	const interval = 3 * time.Millisecond
	return d.until(ctx, time.Millisecond, func() (bool, time.Duration, error) {
		if d.answers.Load().manager.received.Load() > 0 {
			return true, 0, nil
		}
		if started, err := d.x.Has(ctx, d.x.Root, d.atoms.clientList); err != nil || !started {
			return false, 0, err
		}
		_, err := d.askManager(ctx)
		return false, interval, err
	})
}

// syncManager waits until the window manager has caught up.
func (d *display) syncManager(ctx context.Context) error {
	if closed(d.manager.done) || d.virtual != nil {
		return nil
	}
	answered, err := d.askManager(ctx)
	if err != nil {
		return err
	}
	_, err = within(ctx, 2*time.Second, func(ctx context.Context) error {
		return d.until(ctx, 0, func() (bool, time.Duration, error) { return answered(), 0, nil })
	})
	return err
}

// pingable returns the focused window if its program answers pings, or else 0.
func (d *display) pingable(ctx context.Context) (x11.Window, error) {
	w, err := d.focused(ctx)
	if err != nil || w == 0 {
		return 0, err
	}
	protocols, err := x11.List[x11.Atom](ctx, d.x, w, d.atoms.protocols, 32)
	if !slices.Contains(protocols, d.atoms.ping) {
		return 0, unlessGone(err)
	}
	return w, nil
}

// syncProgram waits until the focused program has caught up, if it is one that
// answers pings, or has lost the focus.
func (d *display) syncProgram(ctx context.Context) error {
	if d.virtual != nil {
		return nil
	}
	w, err := d.pingable(ctx)
	if w == 0 {
		return err
	}
	stamp, answered := d.answers.Load().program.next()
	if err := d.x.Do(ctx, d.x.Batch().Tell(w, d.atoms.protocols, [5]uint32{uint32(d.atoms.ping), stamp, uint32(w)})); err != nil {
		return unlessGone(err)
	}
	return d.until(ctx, time.Millisecond, func() (bool, time.Duration, error) {
		if answered() {
			return true, 0, nil
		}
		now, err := d.focused(ctx)
		return now != w, 0, err
	})
}
