package agentbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/wire"
	"github.com/agentbox/agentbox/internal/wire/film"
	"github.com/agentbox/agentbox/internal/wire/pngstrip"
)

// An Observation is a desktop at one moment.
type Observation struct {
	// PNG is the screen without the pointer. Equal pixels give equal bytes.
	// Observations may share them, so they must not be changed.
	PNG           []byte
	Width, Height int
	At            time.Time
	Pointer       action.Point
	// HeldKeys and HeldButtons are down, in the order they were pressed.
	HeldKeys    []string
	HeldButtons []action.Button
	// Title is that of the focused window, and is safe to print.
	Title string
	// Moving is set when the screen had not settled within the limit.
	Moving bool

	// The rest is set in virtual time. Instant is the time since the clock started.
	Instant time.Duration
	// Film stands for every frame so far: runs that showed the same have the same.
	Film string
	// Exited has the IDs of the processes on the clock that have ended.
	Exited []int
	// Notices name the programs that never rest, hang or cannot be traced. They are safe to print.
	Notices []string

	digest uint64
}

// Settle says when a screen counts as being at rest.
type Settle struct {
	// Quiet is how long no pixel may change: 100 ms if zero. In virtual time a
	// caret is no change, and zero is 250 ms of quiet and 500 ms in all.
	Quiet time.Duration
	// Limit is when to stop waiting for a screen that keeps moving: 1 s if zero, or
	// in virtual time 2 s.
	Limit time.Duration
	// PixelsOnly does not wait for programs that are at work behind a screen at rest.
	PixelsOnly bool
}

// Screenshot returns the desktop as it is now.
func (d *Desktop) Screenshot(ctx context.Context) (Observation, error) {
	return d.observe(ctx, wire.Observe{})
}

// Observe returns the desktop once the screen has settled. If the focused
// program can be asked whether it has read its input, as most can, the waiting
// starts when it has. While a desktop program computes or waits for a short
// timer, a screen at rest is given up to 15 times the limit more, and at most 15 s.
func (d *Desktop) Observe(ctx context.Context, s Settle) (Observation, error) {
	if d.virtual {
		request := wire.Observe{Quiet: s.Quiet, Limit: cmp.Or(s.Limit, 2*time.Second)}
		if s.Quiet == 0 {
			request.Quiet, request.Least = 250*time.Millisecond, min(500*time.Millisecond, request.Limit)
		}
		return d.observe(ctx, request)
	}
	return d.observe(ctx, wire.Observe{
		Quiet: cmp.Or(s.Quiet, 100*time.Millisecond), Limit: cmp.Or(s.Limit, time.Second), PixelsOnly: s.PixelsOnly,
	})
}

// WaitChange returns the desktop as soon as it differs from an earlier
// observation in its pixels, pointer, title or what is held, or ctx ends.
func (d *Desktop) WaitChange(ctx context.Context, earlier Observation) (Observation, error) {
	return d.observe(ctx, wire.Observe{Unlike: earlier.digest})
}

func (d *Desktop) observe(ctx context.Context, request wire.Observe) (Observation, error) {
	view, p, err := d.fetch(ctx, request)
	if err != nil {
		return Observation{}, fmt.Errorf("observe the desktop: %w", err)
	}
	o := Observation{
		PNG: p.png, Width: d.screen.Width, Height: d.screen.Height, At: time.Now().UTC(),
		Pointer: view.Pointer, HeldKeys: append([]string{}, view.Keys...), HeldButtons: view.Buttons,
		Title: printableTitle(view.Title), Moving: view.Moving, digest: view.Digest,
	}
	if clock := view.Clock; d.virtual && clock != nil {
		if _, err := film.Parse(view.Film, film.Tiles(o.Width, o.Height)); err != nil {
			return Observation{}, fmt.Errorf("observe the desktop: %w", errBadView)
		}
		o.Instant, o.Film, o.Exited, o.Notices = clock.Now, view.Film, clock.Exited, clockNotices(*clock)
	}
	return o, nil
}

// A picture is the screen as the guest last sent it. It never changes.
type picture struct {
	serial uint64
	strips []pngstrip.Strip
	png    []byte
}

var errBadView = errors.New("protocol error: the guest sent an impossible view")

// fetch asks only for what changed since the latest picture.
func (d *Desktop) fetch(ctx context.Context, request wire.Observe) (view wire.View, p *picture, err error) {
	p = d.latest.Load()
	request.Have = p.serial
	call, err := d.runner.session().Open(ctx, wire.OpObserve, request)
	if err != nil {
		return view, nil, err
	}
	defer call.Close()
	if err := call.Receive(&view); err != nil {
		return view, nil, err
	}
	if !plausiblyHeld(view) {
		return view, nil, errBadView
	}
	if len(view.Strips) == 0 && p.png != nil {
		return view, p, nil
	}
	if p, err = p.patch(d.screen, view, call.Reader()); err == nil {
		d.latest.Store(p)
	}
	return view, p, err
}

// patch returns p with the view's strips replaced by those read from data.
func (p *picture) patch(screen wire.Screen, view wire.View, data io.Reader) (*picture, error) {
	strips := make([]pngstrip.Strip, pngstrip.Count(screen.Height))
	copy(strips, p.strips)
	previous := -1
	for _, s := range view.Strips {
		if s.Index <= previous || s.Index >= len(strips) || s.Size <= 0 || s.Size > pngstrip.MaxSize(screen.Width) {
			return nil, errBadView
		}
		previous, strips[s.Index] = s.Index, pngstrip.Strip{Data: make([]byte, s.Size), Sum: s.Sum}
		if _, err := io.ReadFull(data, strips[s.Index].Data); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(strips, func(s pngstrip.Strip) bool { return s.Data == nil }) {
		return nil, errBadView
	}
	return &picture{view.Serial, strips, pngstrip.Join(screen.Width, screen.Height, strips)}, nil
}

// plausiblyHeld reports whether the view lists only keys and buttons that exist,
// and no more than a keyboard can have.
func plausiblyHeld(view wire.View) bool {
	unknown := func(name string) bool {
		key, err := action.ParseKey(name)
		return err != nil || key.String() != name
	}
	return len(view.Keys) < 256 && !slices.ContainsFunc(view.Keys, unknown) &&
		(len(view.Buttons) == 0 || action.Action{Type: action.Hold, Buttons: view.Buttons}.Validate() == nil)
}
