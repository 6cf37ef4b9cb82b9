package desktop

import (
	"context"
	"errors"
	"fmt"
	"image"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentbox/agentbox/internal/guest/x11"
	"github.com/agentbox/agentbox/internal/sys/backoff"
	"github.com/agentbox/agentbox/internal/wire"
	"github.com/agentbox/agentbox/internal/wire/film"
)

// A display is one running X server and its window manager.
type display struct {
	x               *x11.Conn
	server, manager *program
	atoms           atoms
	screen          *screen
	input           *input
	plain           bool
	started         time.Time
	virtual         *virtualTime // nil in real time

	// changed fires at every event and every input.
	changed signal
	// answers is nil until the atoms are known.
	answers atomic.Pointer[answers]

	titlesMu sync.Mutex
	titles   []string
}

type atoms struct {
	clientList, activeWindow, name, protocols, ping    x11.Atom
	windowType, splash, motifHints, state, skipTaskbar x11.Atom
}

// connect sets up the connection to the X server, and returns once the window manager is
// running.
func (d *display) connect(ctx context.Context, conn net.Conn, request wire.Desktop, clock Clock) (err error) {
	size := request.Screen
	if d.plain = request.Plain; clock != nil {
		d.virtual, conn = &virtualTime{Clock: clock, film: film.NewRecorder(size.Width, size.Height)}, clockedConn{conn, clock}
	}
	if d.x, err = x11.Open(ctx, conn, d.notify); err != nil {
		return err
	}
	if d.x.Width != size.Width || d.x.Height != size.Height {
		return fmt.Errorf("the screen is %dx%d, not %dx%d", d.x.Width, d.x.Height, size.Width, size.Height)
	}
	wanted := map[string]*x11.Atom{
		"_NET_CLIENT_LIST": &d.atoms.clientList, "_NET_ACTIVE_WINDOW": &d.atoms.activeWindow, "_NET_WM_NAME": &d.atoms.name,
		"WM_PROTOCOLS": &d.atoms.protocols, "_NET_WM_PING": &d.atoms.ping,
		"_NET_WM_WINDOW_TYPE": &d.atoms.windowType, "_NET_WM_WINDOW_TYPE_SPLASH": &d.atoms.splash, "_MOTIF_WM_HINTS": &d.atoms.motifHints,
		"_NET_WM_STATE": &d.atoms.state, "_NET_WM_STATE_SKIP_TASKBAR": &d.atoms.skipTaskbar,
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) { // so that each has the same number in every run
		if *wanted[name], err = d.x.Atom(ctx, name); err != nil {
			return err
		}
	}
	if d.screen, err = newScreen(ctx, d.x); err != nil {
		return err
	}
	d.input = newInput(d)

	b := d.x.Batch()
	probe := b.NewWindow()
	b.Watch(d.x.Root)
	d.answers.Store(&answers{probe: probe})
	// The first synthetic input makes the server switch devices, which makes every program
	// reload its keymap. Do that now, while no program is running.
	const unusedKey = 8
	b.Key(unusedKey, true)
	b.Key(unusedKey, false)
	if d.plain {
		b.Move(image.Pt(size.Width/2, size.Height/2))
	} else {
		b.Move(image.Pt(size.Width-1, size.Height-1)) // where it raises no tooltip
	}
	if err := d.x.Do(ctx, b); err != nil {
		return err
	}
	if d.virtual != nil {
		return nil // the window manager has already run until it was idle
	}
	return d.awaitManager(ctx)
}

func (d *display) notify(e x11.Event) {
	if a := d.answers.Load(); a != nil {
		a.note(e, d.atoms)
	}
	d.changed.fire()
}

// until calls check now, and again whenever something has changed, until it reports done.
// Changes cause at most one call in each interval of pace. A check can also ask to be repeated
// after a time.
func (d *display) until(ctx context.Context, pace time.Duration, check func() (done bool, again time.Duration, err error)) error {
	for {
		changed, started := d.changed.next(), time.Now()
		done, again, err := check()
		if done || err != nil {
			return err
		}
		var due <-chan time.Time
		if again > 0 {
			due = time.After(again)
		}
		select {
		case <-due:
		case <-changed:
			if err := backoff.Sleep(ctx, pace-time.Since(started)); err != nil {
				return err
			}
		case <-d.x.Done():
			return x11.ErrClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// A signal wakes everyone who waits for it.
type signal struct {
	mu      sync.Mutex
	waiting chan struct{}
}

// next returns a channel that the next fire closes.
func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting == nil {
		s.waiting = make(chan struct{})
	}
	return s.waiting
}

func (s *signal) fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting != nil {
		close(s.waiting)
		s.waiting = nil
	}
}

// within runs f with a time limit. Reaching the limit sets late, and is not an error.
func within(ctx context.Context, limit time.Duration, f func(context.Context) error) (late bool, err error) {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if err = f(limited); errors.Is(err, context.DeadlineExceeded) {
		return true, ctx.Err()
	}
	return false, err
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
