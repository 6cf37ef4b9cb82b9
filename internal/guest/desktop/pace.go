package desktop

import (
	"context"
	"time"

	"github.com/agentbox/agentbox/action"
)

// In virtual time, input comes at a person's pace. That costs no real time, and with faster
// input some programs drop a key or act too soon.
const (
	// dwell is how long a key or button stays down, and the pause before a click.
	dwell = 60 * time.Millisecond
	// keyGap is the pause after each key.
	keyGap = 30 * time.Millisecond
	// returnGap is the pause on either side of a Return within text.
	returnGap = 500 * time.Millisecond
)

// slowDown returns the elementary steps of an action at a person's pace. The
// length of a hold or a drag stays as it was asked for.
func slowDown(a action.Action, steps []action.Action) (slow []action.Action) {
	if a.Type != action.Press && a.Type != action.Click && a.Type != action.Drag && a.Type != action.Scroll {
		return steps
	}
	wait := func(length time.Duration) action.Action {
		return action.Action{Type: action.Wait, MS: int(length.Milliseconds())}
	}
	for i, step := range steps {
		switch {
		case step.Type == action.Wait && a.Type != action.Drag:
			step = wait(dwell)
		case i == 0:
		case step.Type == action.ButtonDown, step.Type == action.Scroll:
			slow = append(slow, wait(dwell))
		case step.Type == action.KeyDown && steps[i-1].Type == action.KeyDown:
			slow = append(slow, wait(keyGap))
		}
		slow = append(slow, step)
	}
	return slow
}

// typeSlowly types the strokes at a person's pace.
func (in *input) typeSlowly(ctx context.Context, keys []action.Key, strokes []stroke) (err error) {
	const returnKey = 0xff0d
	pause := func(length time.Duration) {
		if err == nil {
			err = in.flush(ctx)
		}
		if err == nil {
			err = in.display.sleep(ctx, length)
		}
	}
	for i := 0; i < len(strokes) && err == nil; i++ {
		gap := keyGap
		if keys[i] == returnKey && len(keys) > 1 {
			gap = returnGap
			pause(gap)
		}
		if err == nil {
			in.typeStrokes(strokes[i:i+1], func() { pause(dwell) })
			pause(gap)
		}
	}
	return err
}
