package desktop

import (
	"context"
	"image"
	"time"

	"github.com/agentbox/agentbox/action"
)

// buttonDown returns once the press has reached the program. The press goes to the window
// manager first, and the pointer is frozen until the manager has moved the focus. Without the
// wait, keys would overtake the press, and the server would merge a second click into it.
func (in *input) buttonDown(ctx context.Context, button action.Button) error {
	in.held.setButton(in.batch, button, true)
	if err := in.flush(ctx); err != nil {
		return err
	}
	return in.display.syncManager(ctx)
}

// avoidDoubleClick waits until a click can no longer be taken for the second half of a double
// click. Otherwise its meaning would depend on how fast the caller is, and a replay is faster
// than the run it repeats.
func (in *input) avoidDoubleClick(ctx context.Context, a action.Action) error {
	const interval, reach = 510 * time.Millisecond, 8 // just above what toolkits use
	at, err := in.display.x.Pointer(ctx)
	if points := a.Points(); len(points) > 0 {
		at = image.Point(points[0])
	}
	near := at.Sub(in.clickedAt).In(image.Rect(-reach, -reach, reach+1, reach+1))
	if in.clickedAt = at; err != nil || !near {
		return err
	}
	return in.display.sleep(ctx, in.clicked+interval-in.display.now())
}

// moveBy spreads a relative motion evenly over a time.
func (in *input) moveBy(ctx context.Context, delta image.Point, length time.Duration) error {
	// SDL drops a motion that equals the one before it in size and millisecond.
	const gap, stride = 2 * time.Millisecond, 8 * time.Millisecond
	if err := in.flush(ctx); err != nil {
		return err
	}
	var sent image.Point
	d := in.display
	for start, last := d.now(), false; !last; {
		if err := d.sleep(ctx, max(min(stride, start+length-d.now()), in.moved+gap-d.now())); err != nil {
			return err
		}
		due, elapsed := delta, d.now()-start
		if last = elapsed >= length; !last {
			due = delta.Mul(int(elapsed.Microseconds())).Div(int(length.Microseconds()))
		}
		if due == sent {
			continue
		}
		in.batch.MoveBy(due.Sub(sent))
		if err := in.flush(ctx); err != nil {
			return err
		}
		sent, in.moved = due, d.now()
	}
	return nil
}

// scroll turns the wheel, which X knows as four buttons.
func (in *input) scroll(dx, dy int) {
	const up = 4
	for i, notches := range []int{-dy, dy, -dx, dx} {
		for range notches {
			in.batch.Button(up+byte(i), true)
			in.batch.Button(up+byte(i), false)
		}
	}
}
