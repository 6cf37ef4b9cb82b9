package desktop

import (
	"context"
	"image"
	"slices"
	"time"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/guest/x11"
)

// input is the keyboard and the pointer. One action at a time uses it.
type input struct {
	display *display
	turn    chan struct{}
	held    held

	batch  *x11.Batch    // is sent at the next wait
	layout *layout       // read once in an action, when it needs one
	typed  map[slot]bool // spare slots that were typed, and that the program may not have looked up yet
	shown  uint64        // the screen's serial before the first of those was typed

	clickedAt      image.Point
	clicked, moved time.Duration // when each last happened, by the desktop's clock
}

func newInput(d *display) *input {
	return &input{display: d, turn: make(chan struct{}, 1), batch: d.x.Batch(), typed: map[slot]bool{}, clicked: -time.Hour, moved: -time.Hour}
}

// inTurn runs f exclusively: no other action runs, and nothing else moves the virtual clock.
func (in *input) inTurn(ctx context.Context, f func() error) error {
	select {
	case in.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-in.turn }()
	return f()
}

// perform runs f in its turn and sends the requests that it batched. If anything fails, all
// keys and buttons are released.
func (in *input) perform(ctx context.Context, f func() error) error {
	return in.inTurn(ctx, func() error {
		defer func() { in.layout = nil }()
		err := f()
		if err == nil {
			err = in.flush(ctx)
		}
		if err != nil {
			in.held.releaseAll(in.batch)
			_ = in.flush(context.WithoutCancel(ctx)) // the first error says more
		}
		return err
	})
}

func (in *input) flush(ctx context.Context) error {
	if in.batch.Empty() {
		return nil
	}
	defer in.display.changed.fire()
	return in.display.x.Do(ctx, in.batch)
}

func (in *input) release(ctx context.Context) error {
	return in.perform(ctx, func() error {
		in.held.releaseAll(in.batch)
		return nil
	})
}

// act performs an action, and returns when it began by the desktop's clock.
func (in *input) act(ctx context.Context, a action.Action) (began time.Duration, err error) {
	steps, err := action.Expand(a)
	if err != nil {
		return 0, err
	}
	err = in.perform(ctx, func() error {
		began = in.display.now()
		if len(a.Keys) > 0 {
			// A key that was down before the chord stays down after it.
			steps = slices.DeleteFunc(steps, func(step action.Action) bool {
				return step.Key != "" && in.held.index(keyOf(step)) >= 0
			})
		}
		if in.display.virtual != nil {
			steps = slowDown(a, steps)
		}
		if a.Type == action.Click || a.Type == action.Drag {
			if err := in.avoidDoubleClick(ctx, a); err != nil {
				return err
			}
			defer func() { in.clicked = in.display.now() }()
		}
		for _, step := range steps {
			if err := in.step(ctx, step); err != nil {
				return err
			}
		}
		return nil
	})
	return began, err
}

// step performs one of the elementary actions.
func (in *input) step(ctx context.Context, a action.Action) error {
	switch a.Type {
	case action.KeyDown:
		return in.keyDown(ctx, keyOf(a))
	case action.KeyUp:
		in.held.releaseKey(in.batch, keyOf(a))
	case action.TypeText:
		return in.typeText(ctx, a.Text)
	case action.ButtonDown:
		return in.buttonDown(ctx, a.Button)
	case action.ButtonUp:
		in.held.setButton(in.batch, a.Button, false)
	case action.Move:
		in.batch.Move(image.Pt(*a.X, *a.Y))
	case action.MoveBy:
		return in.moveBy(ctx, image.Pt(a.DX, a.DY), time.Duration(a.MS)*time.Millisecond)
	case action.Scroll:
		in.scroll(a.DX, a.DY)
	case action.Wait:
		if err := in.flush(ctx); err != nil {
			return err
		}
		return in.display.sleep(ctx, time.Duration(a.MS)*time.Millisecond)
	}
	return nil
}

// keyOf returns the key of an action that has been validated.
func keyOf(a action.Action) action.Key {
	key, _ := action.ParseKey(a.Key)
	return key
}
