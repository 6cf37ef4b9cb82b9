package agentbox

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/private"
	"github.com/agentbox/agentbox/internal/wire"
)

var (
	// ErrNoDesktop means that the sandbox has no desktop running.
	ErrNoDesktop = errors.New("the sandbox has no desktop running")
	// ErrInvalidAction means that an action was refused and none of it was sent.
	ErrInvalidAction = errors.New("invalid action")
)

// DesktopOptions describe a desktop. The zero value is 1280x800 with OpenGL, or
// whatever is running already.
type DesktopOptions struct {
	// Width and Height are in pixels, from 64 to 8,192.
	Width, Height int
	// NoGL leaves out software OpenGL, which saves start-up time and memory.
	NoGL bool
	// Existing only joins a running desktop, and fails with ErrNoDesktop otherwise.
	Existing bool
	// Plain leaves out the session bus and the compositor, starts the pointer in
	// the middle of the screen, and takes a splash screen for a window like any other.
	Plain bool
	// Clock, if set, puts the desktop on a virtual clock. Where there can be
	// none, the error matches ErrNoVirtualTime.
	Clock *Clock
}

// A Desktop is a sandbox's screen, keyboard and pointer. It is safe for
// concurrent use: actions take turns, and looking never waits for one.
type Desktop struct {
	desktopPart
	runner  *Runner
	screen  wire.Screen
	virtual bool
	latest  atomic.Pointer[picture]
}

// Desktop starts the sandbox's desktop, or joins the one that is running. The
// sandbox needs [Image.Desktop]. Later commands find the display, and a silent
// sound device, by themselves.
func (r *Runner) Desktop(ctx context.Context, o DesktopOptions) (*Desktop, error) {
	asked := wire.Screen{Width: o.Width, Height: o.Height}
	sized := asked != wire.Screen{}
	if !sized {
		asked = wire.Screen{Width: 1280, Height: 800}
	}
	if !asked.Valid() {
		return nil, fault.Inputf("start desktop: a screen has %d to %d pixels a side, not %dx%d", wire.MinScreen, wire.MaxScreen, o.Width, o.Height)
	}
	if o.Clock != nil {
		if err := r.lease.forgoNetwork(ctx); err != nil {
			return nil, err
		}
	}
	var started wire.Started
	request := wire.Desktop{Screen: asked, NoGL: o.NoGL, Existing: o.Existing, Plain: o.Plain, Clock: (*wire.Clock)(o.Clock)}
	err := r.session().Do(ctx, wire.OpDesktop, request, &started)
	d := &Desktop{runner: r, screen: started.Screen, virtual: started.Virtual}
	switch {
	case err != nil:
		return nil, fmt.Errorf("start desktop: %w", err)
	case started.NoClock != "":
		return nil, noVirtualTime(started.NoClock)
	case d.screen == wire.Screen{}:
		return nil, ErrNoDesktop
	case !d.screen.Valid(), sized && d.screen != asked:
		return nil, fmt.Errorf("start desktop: one of %dx%d is running already", d.screen.Width, d.screen.Height)
	case o.Clock != nil && !d.virtual:
		return nil, noVirtualTime("a desktop is running in real time already")
	}
	d.desktopPart = private.New(privateDesktop{d})
	d.latest.Store(&picture{})
	return d, nil
}

// Size returns the size of the screen in pixels.
func (d *Desktop) Size() (width, height int) { return d.screen.Width, d.screen.Height }

// Act performs an action, timed inside the sandbox, and returns once the X
// server has all of it. Keys and buttons that it leaves down stay down.
//
// An action that is not valid, or names a point off the screen, is
// [ErrInvalidAction] and changes nothing. After any other failure, the end of
// ctx included, every key and button has been released.
func (d *Desktop) Act(ctx context.Context, a action.Action) error {
	_, err := d.perform(ctx, a)
	return err
}

func (d *Desktop) perform(ctx context.Context, a action.Action) (began time.Duration, err error) {
	if _, err = action.Expand(a); err == nil {
		err = a.Within(d.Size())
	}
	if err != nil {
		return 0, fault.Input(fmt.Errorf("%w: %w", ErrInvalidAction, err))
	}
	unmarked := a
	unmarked.Secret = "" // or its text would be left out
	if err := d.runner.session().Do(ctx, wire.OpAct, unmarked, &began); err != nil {
		// The guest lets go by itself; this waits until it has.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_ = d.Release(ctx)
		return 0, fmt.Errorf("%s: %w", a.Type, err)
	}
	if !d.virtual {
		return 0, nil
	}
	return began, nil
}

// Release lets go of every key and button that is down.
func (d *Desktop) Release(ctx context.Context) error {
	if err := d.runner.session().Do(ctx, wire.OpRelease, nil, nil); err != nil {
		return fmt.Errorf("release keys: %w", err)
	}
	return nil
}

// A Window is a program's top-level window. Its place and size leave out the
// frame, and its title is safe to print.
type Window struct {
	Title               string
	X, Y, Width, Height int
	Focused             bool
}

func newWindow(w wire.Window) Window {
	w.Title = printableTitle(w.Title)
	return Window(w)
}

func printableTitle(title string) string {
	return fault.Printable(title[:min(len(title), wire.MaxTitle)])
}

// WaitWindow waits until a window is mapped, painted and focused, or ctx ends.
// The title must match whole, with * standing for any text; the empty title
// matches every window. A matching window is given the focus if it lacks it. A
// splash screen counts only once it has stayed for some seconds. A program that
// cannot run on the virtual clock ends the wait with [ErrNoVirtualTime].
func (d *Desktop) WaitWindow(ctx context.Context, title string) (Window, error) {
	w, _, err := d.waitWindow(ctx, title, 0)
	return w, err
}

func (d *Desktop) waitWindow(ctx context.Context, title string, limit time.Duration) (_ Window, ready time.Duration, err error) {
	var found wire.Awaited
	switch err := d.runner.session().Do(ctx, wire.OpAwaitWindow, wire.AwaitWindow{Title: title, Limit: limit}, &found); {
	case err != nil:
		return Window{}, 0, fmt.Errorf("wait for a window: %w", err)
	case found.Clock.Untraceable != "":
		return Window{}, 0, noVirtualTime(found.Clock.Untraceable)
	case found.Late:
		return Window{}, 0, fmt.Errorf("wait for a window: %w", ErrTimeout)
	}
	return newWindow(found.Window), found.Clock.Now, nil
}

// Windows lists the windows that are shown, oldest first.
func (d *Desktop) Windows(ctx context.Context) ([]Window, error) {
	list, err := d.windows(ctx)
	var windows []Window
	for _, w := range list.Open {
		windows = append(windows, newWindow(w))
	}
	return windows, err
}

func (d *Desktop) windows(ctx context.Context) (wire.Windows, error) {
	var list wire.Windows
	if err := d.runner.session().Do(ctx, wire.OpWindows, nil, &list); err != nil {
		return wire.Windows{}, fmt.Errorf("list windows: %w", err)
	}
	list.Open = list.Open[:min(len(list.Open), wire.MaxWindows)]
	list.Titles = list.Titles[:min(len(list.Titles), wire.MaxWindows)]
	return list, nil
}
