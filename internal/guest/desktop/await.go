package desktop

import (
	"context"
	"slices"
	"time"

	"github.com/agentbox/agentbox/internal/guest/x11"
	"github.com/agentbox/agentbox/internal/wire"
)

const (
	// paintGrace is how long a window of a single colour is taken to be not yet painted. X does
	// not say whether a program has finished drawing.
	paintGrace = 5 * time.Second
	// focusGrace is how long to wait for a window to take the focus. Some, such as xclock's,
	// never do.
	focusGrace = time.Second
	// splashGrace is how long a window that is marked as a splash screen is ignored. bareGrace
	// is the same for a frameless window that only looks like one.
	splashGrace = 20 * time.Second
	bareGrace   = 8 * time.Second
)

// awaitWindow waits for a window whose title matches to be shown, focused and painted.
func (d *display) awaitWindow(ctx context.Context, request wire.AwaitWindow) (found wire.Awaited, err error) {
	var (
		w      window
		since  time.Duration // when w was first seen
		splash = map[x11.Window]time.Duration{}
	)
	check := func() (bool, time.Duration, error) {
		shown, err := d.windows(ctx)
		if err != nil {
			return false, 0, err
		}
		var again time.Duration
		shown = slices.DeleteFunc(shown, func(w window) bool {
			if !matches(request.Title, w.title) {
				return true
			}
			if _, known := splash[w.id]; !known && len(splash) < wire.MaxWindows {
				splash[w.id] = d.now() + d.graceAsSplash(ctx, w)
			}
			left := splash[w.id] - d.now()
			again = max(again, left)
			return left > 0
		})
		if len(shown) == 0 {
			return false, again, nil
		}
		earlier := w.id
		if w = shown[max(slices.IndexFunc(shown, func(w window) bool { return w.focused }), 0)]; w.id != earlier {
			if err := d.activate(ctx, w); err != nil {
				return false, 0, err
			}
			since = d.now()
		}
		if left := since + focusGrace - d.now(); !w.focused && left > 0 {
			return false, left, nil
		}
		blank := false
		err = d.screen.withPixels(func() { blank = d.screen.blank(w.bounds) })
		left := since + paintGrace - d.now()
		return !blank || left <= 0, left, err
	}
	if d.virtual != nil {
		err = d.input.inTurn(ctx, func() (err error) {
			found.Late, err = d.advanceUntil(ctx, request.Limit, check)
			found.Clock = d.virtual.State()
			return err
		})
	} else if request.Limit > 0 {
		found.Late, err = within(ctx, request.Limit, func(ctx context.Context) error { return d.until(ctx, 2*time.Millisecond, check) })
	} else {
		err = d.until(ctx, 2*time.Millisecond, check)
	}
	found.Window = w.describe()
	return found, err
}

// advanceUntil is like until, but in virtual time. It gives up after limit, unless that is 0,
// and when a program turns out to be untraceable.
func (d *display) advanceUntil(ctx context.Context, limit time.Duration, check func() (bool, time.Duration, error)) (late bool, err error) {
	start, due := d.now(), time.Duration(0)
	for drawn := true; ; {
		if drawn || d.now() >= due {
			done, again, err := check()
			if done || err != nil {
				return false, err
			}
			if due = d.now() + time.Second; again > 0 {
				due = d.now() + min(again, time.Second)
			}
		}
		if limit > 0 && d.now() >= start+limit || d.virtual.State().Untraceable != "" {
			return true, nil
		}
		if drawn, err = d.step(ctx, due); err != nil {
			return false, err
		}
	}
}

// graceAsSplash returns how long to ignore w as a likely splash screen, or 0. It ignores
// errors, since the window may have closed meanwhile.
func (d *display) graceAsSplash(ctx context.Context, w window) time.Duration {
	const decorationsGiven, smallest, largest = 1 << 1, 1 << 4, 1 << 5 // flags of the hints
	if d.plain || w.bounds.Dx() >= d.x.Width && w.bounds.Dy() >= d.x.Height {
		return 0
	}
	if types, _ := x11.List[x11.Atom](ctx, d.x, w.id, d.atoms.windowType, 8); slices.Contains(types, d.atoms.splash) {
		return splashGrace
	}
	motif, _ := x11.List[uint32](ctx, d.x, w.id, d.atoms.motifHints, 3)
	if framed := len(motif) < 3 || motif[0]&decorationsGiven == 0 || motif[2] != 0; framed {
		return 0
	}
	// An ordinary window that draws its own frame can be resized and is in the task bar. A
	// splash screen is not both.
	size, _ := x11.List[uint32](ctx, d.x, w.id, x11.AtomNormalHints, 9)
	fixed := len(size) == 9 && size[0]&smallest != 0 && size[0]&largest != 0 && size[5] == size[7] && size[6] == size[8]
	if states, _ := x11.List[x11.Atom](ctx, d.x, w.id, d.atoms.state, 16); fixed || slices.Contains(states, d.atoms.skipTaskbar) {
		return bareGrace
	}
	return 0
}

func (d *display) activate(ctx context.Context, w window) error {
	const onTheUsersBehalf = 2
	if w.focused {
		return nil
	}
	if err := d.x.Do(ctx, d.x.Batch().TellManager(w.id, d.atoms.activeWindow, [5]uint32{onTheUsersBehalf})); err != nil {
		return err
	}
	return d.syncManager(ctx)
}
