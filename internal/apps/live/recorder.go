package live

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/session"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/private"
)

const (
	// hover is how long the pointer must rest for its position to be recorded, since it may have
	// opened a menu.
	hover = 200 * time.Millisecond
	// maxBurst is how many events may wait to be recorded.
	maxBurst = 1000
)

// An inputRecorder sends a person's input to the desktop at once, and records it in bursts. It
// is for one goroutine at a time.
type inputRecorder struct {
	session  *session.Session
	frame    func() []byte // returns the latest frame that the page was sent
	pointer  *action.Point
	held     []action.Action // the actions that would release what is down
	repeater repeater

	burst   []event
	wasHeld bool // something was down when the burst began
	// pending has the moves since the last event that the burst leaves out. They are kept
	// because a replay in virtual time needs every input.
	pending []trace.Input
}

func newInputRecorder(sess *session.Session, frame func() []byte) *inputRecorder {
	screen, _ := sess.Screen()
	return &inputRecorder{session: sess, frame: frame, pointer: &screen.Pointer}
}

// send performs an elementary action that the page asked for.
func (r *inputRecorder) send(ctx context.Context, a action.Action) error {
	switch a.Type {
	case action.KeyDown, action.KeyUp, action.ButtonDown, action.ButtonUp, action.Move, action.MoveBy, action.Scroll, action.TypeText:
	default:
		return fmt.Errorf("%.40q is not an elementary action", a.Type)
	}
	if key, err := action.ParseKey(a.Key); err == nil {
		a.Key = key.String()
	}
	if err := r.perform(ctx, a); err != nil {
		return err
	}
	if !r.session.Desktop.Virtual() { // in virtual time, the X server's own repeats are exact
		r.repeater.follow(a)
	}
	return nil
}

// perform sends an action and adds it to the burst, unless it changes nothing.
func (r *inputRecorder) perform(ctx context.Context, a action.Action) error {
	held, changes := heldAfter(r.held, a)
	if !changes {
		return nil
	}
	now := time.Now().UTC()
	e := event{Action: a, sent: now, at: now, holding: len(held) > 0}
	var previous event
	if len(r.burst) > 0 {
		previous = r.burst[len(r.burst)-1]
	}
	if a.Type == action.ButtonDown || a.Type == action.Scroll && previous.Type != action.Scroll {
		e.aim = r.frame()
	}
	instant, err := private.Of(r.session.Desktop).Perform(ctx, a)
	if err != nil {
		return err
	}
	if r.session.Desktop.Virtual() {
		e.at = time.Time{}.Add(instant)
	}
	if points := a.Points(); len(points) > 0 {
		r.pointer = &points[0]
	} else if a.Type == action.MoveBy {
		r.pointer = nil
	}
	if a.Type == action.Move && previous.Type == action.Move && e.at.Sub(previous.at) < hover && !slices.ContainsFunc(held, isButton) {
		r.cutBurst(len(r.burst) - 1) // the pointer only passed through
	}
	if r.session.Desktop.Virtual() {
		e.inputs, r.pending = append(r.pending, trace.Input{Instant: trace.InstantOf(instant), Action: a}), nil
	}
	e.pointer = r.pointer
	r.held, r.burst = held, append(r.burst, e)
	if len(r.burst) >= maxBurst || len(e.inputs) >= maxBurst {
		return r.record(ctx)
	}
	return nil
}

// cutBurst keeps the first n events. The inputs of the others become pending.
func (r *inputRecorder) cutBurst(n int) {
	var inputs []trace.Input
	for _, e := range r.burst[n:] {
		inputs = append(inputs, e.inputs...)
	}
	r.burst, r.pending = r.burst[:n], append(inputs, r.pending...)
}

// heldAfter returns the releases that are due after an action. Pressing what is
// down, or releasing what is not, changes nothing.
func heldAfter(held []action.Action, a action.Action) (_ []action.Action, changes bool) {
	index := slices.IndexFunc(held, func(up action.Action) bool { return up.Key == a.Key && up.Button == a.Button })
	switch {
	case a.Type == action.KeyDown && index < 0:
		return append(slices.Clip(held), action.Action{Type: action.KeyUp, Key: a.Key}), true
	case a.Type == action.ButtonDown && index < 0:
		return append(slices.Clip(held), action.Action{Type: action.ButtonUp, Button: a.Button}), true
	case (a.Type == action.KeyUp || a.Type == action.ButtonUp) && index >= 0:
		return slices.Delete(slices.Clone(held), index, index+1), true
	}
	return held, a.Key == "" && a.Button == ""
}

func isButton(a action.Action) bool { return a.Button != "" }

// rested is called after a pause in the input. It records the burst, unless something is still
// down or the pointer only moved to no effect.
func (r *inputRecorder) rested(ctx context.Context) error {
	if len(r.burst) == 0 || len(r.held) > 0 || r.repeater.due != nil {
		return nil
	}
	if !slices.ContainsFunc(r.burst, func(e event) bool { return e.Type != action.Move }) {
		now, err := r.session.Desktop.Screenshot(ctx)
		if _, before := r.session.Screen(); err != nil || bytes.Equal(now.PNG, before) {
			last := r.burst[len(r.burst)-1]
			r.cutBurst(0)
			last.inputs, r.pending = r.pending, nil
			r.burst = append(r.burst, last)
			return err
		}
	}
	return r.record(ctx)
}

// leave takes back the moves that only led the pointer off the screen, to one of the page's
// buttons. It puts the pointer back where the recorded steps leave it, so that the next
// screenshot highlights the same thing as a replay's will.
func (r *inputRecorder) leave(ctx context.Context) error {
	kept := len(r.burst)
	for kept > 0 && r.burst[kept-1].Type == action.Move {
		kept--
	}
	screen, _ := r.session.Screen()
	back := &screen.Pointer
	if kept > 0 {
		back = r.burst[kept-1].pointer
	}
	if kept == len(r.burst) || back == nil || slices.ContainsFunc(r.held, isButton) {
		return nil
	}
	if err := r.perform(ctx, action.Action{Type: action.Move}.At(back.X, back.Y)); err != nil {
		return err
	}
	r.cutBurst(min(kept, len(r.burst)))
	return nil
}

// releaseAndRecord releases what is down, and records all the input that is left.
func (r *inputRecorder) releaseAndRecord(ctx context.Context) error {
	err := r.release(ctx)
	if len(r.burst) == 0 && len(r.pending) > 0 { // no later step will carry them
		move := r.pending[len(r.pending)-1].Action
		r.burst, r.pending = []event{{Action: move, sent: time.Now().UTC(), inputs: r.pending}}, nil
	}
	recordErr := r.record(ctx) // also after a failure: that input may have been its cause
	return errors.Join(err, recordErr)
}

func (r *inputRecorder) release(ctx context.Context) error {
	r.repeater = repeater{}
	for len(r.held) > 0 {
		if err := r.perform(ctx, r.held[len(r.held)-1]); err != nil {
			return err
		}
	}
	return nil
}

// finish ends the run.
func (r *inputRecorder) finish(ctx context.Context, success bool) error {
	if err := r.leave(ctx); err != nil {
		return err
	}
	if err := r.release(ctx); err != nil {
		return err
	}
	if err := r.record(ctx); err != nil {
		return err
	}
	done := trace.Step{Action: &action.Action{Type: action.Done, Success: success}, Message: "Finished by hand."}
	if r.session.Desktop.Virtual() {
		done.Inputs, r.pending = append([]trace.Input{}, r.pending...), nil
	}
	if n := len(done.Inputs); n > 0 {
		done.Instant = done.Inputs[n-1].Instant
	}
	return r.session.Record(ctx, []session.SentStep{{Step: done}})
}

func (r *inputRecorder) record(ctx context.Context) error {
	steps := condense(r.burst, r.wasHeld)
	if n := len(steps); n > 0 { // the pending inputs come before its screenshot
		steps[n-1].Inputs, r.pending = append(steps[n-1].Inputs, r.pending...), nil
	}
	r.burst, r.wasHeld = nil, len(r.held) > 0
	return r.session.Record(ctx, steps)
}
