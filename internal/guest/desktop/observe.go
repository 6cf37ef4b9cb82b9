package desktop

import (
	"context"
	"fmt"
	"hash/maphash"
	"time"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/wire"
)

// pollInterval limits how often the screen is read, and so what it costs to watch a program
// that draws all the time.
const pollInterval = 10 * time.Millisecond

// observe returns a view and the bytes of its strips.
func (d *display) observe(ctx context.Context, busy Busy, request wire.Observe) (view wire.View, strips []byte, err error) {
	moving := false
	switch {
	case request.Quiet == 0:
	case d.virtual == nil:
		moving, err = d.awaitStable(ctx, busy, request)
	default: // capture in the same turn, or the clock might have moved on
		err = d.input.inTurn(ctx, func() (err error) {
			if moving, err = d.settleVirtual(ctx, request); err == nil {
				view, strips, err = d.capture(ctx, request, moving)
			}
			return err
		})
		return view, strips, err
	}
	if err != nil {
		return view, nil, err
	}
	return d.capture(ctx, request, moving)
}

// capture returns a view as soon as its digest differs from request.Unlike.
func (d *display) capture(ctx context.Context, request wire.Observe, moving bool) (view wire.View, strips []byte, err error) {
	err = d.until(ctx, pollInterval, func() (bool, time.Duration, error) {
		again, err := d.keepCompositorAwake(ctx)
		if err != nil {
			return false, 0, err
		}
		if view, err = d.describe(ctx); err != nil {
			return false, 0, err
		}
		err = d.screen.withPixels(func() {
			var h maphash.Hash
			h.SetSeed(d.screen.seed)
			d.screen.writeHashes(&h)
			fmt.Fprint(&h, view.Pointer, view.Keys, view.Buttons, view.Title)
			view.Serial, view.Digest, view.Moving = d.screen.serial, h.Sum64()|1, moving
			if v := d.virtual; v != nil {
				view.Clock, view.Film = new(v.State()), v.film.Film().String()
			}
			if view.Digest != request.Unlike {
				view.Strips, strips = d.screen.since(request.Have)
			}
		})
		return view.Digest != request.Unlike, again, err
	})
	return view, strips, err
}

// describe returns a view without its pixels.
func (d *display) describe(ctx context.Context) (view wire.View, err error) {
	view.Keys, view.Buttons = d.input.held.list()
	pointer, err := d.x.Pointer(ctx)
	if err != nil {
		return view, err
	}
	view.Pointer = action.Point(pointer)
	w, err := d.focused(ctx)
	if err == nil && w != 0 {
		view.Title, err = d.title(ctx, w)
	}
	return view, unlessGone(err)
}

// settle waits until the focused program has read its input, and no pixel has
// changed for quiet after that. Drawing the same picture again is no change.
func (d *display) settle(ctx context.Context, quiet, limit time.Duration) (moving bool, err error) {
	return within(ctx, limit, func(ctx context.Context) error {
		if err := d.syncProgram(ctx); err != nil {
			return err
		}
		start := time.Now()
		return d.until(ctx, pollInterval, func() (bool, time.Duration, error) {
			var left time.Duration
			err := d.screen.withPixels(func() { left = quiet - min(time.Since(start), time.Since(d.screen.changed)) })
			return left <= 0, left, err
		})
	})
}
