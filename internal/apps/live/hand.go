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
	// hover is a halt of the pointer that may have opened a menu, and so is kept.
	hover = 200 * time.Millisecond
	// maxBurst is how many events may wait to be recorded.
	maxBurst = 1000
)

// A hand sends a person's input to the desktop at once, and records it in
// bursts. It is for one goroutine at a time.
type hand struct {
	session  *session.Session
	frame    func() []byte // the latest that the page was sent
	pointer  *action.Point
	held     []action.Action // the actions that would release what is down
	repeater repeater

	burst   []event
	wasHeld bool // something was down when the burst began
	// In virtual time a replay needs every input. loose has the moves since the
	// last event that the burst leaves out.
	loose []trace.Input
}

func newHand(sess *session.Session, frame func() []byte) *hand {
	screen, _ := sess.Screen()
	return &hand{session: sess, frame: frame, pointer: &screen.Pointer}
}

// send performs an elementary action that the page asked for.
func (h *hand) send(ctx context.Context, a action.Action) error {
	switch a.Type {
	case action.KeyDown, action.KeyUp, action.ButtonDown, action.ButtonUp, action.Move, action.MoveBy, action.Scroll, action.TypeText:
	default:
		return fmt.Errorf("%.40q is not an elementary action", a.Type)
	}
	if key, err := action.ParseKey(a.Key); err == nil {
		a.Key = key.String()
	}
	if err := h.perform(ctx, a); err != nil {
		return err
	}
	if !h.session.Desktop.Virtual() { // where the X server's own repeats are exact
		h.repeater.follow(a)
	}
	return nil
}

// perform sends an action and adds it to the burst, unless it changes nothing.
func (h *hand) perform(ctx context.Context, a action.Action) error {
	held, changes := heldAfter(h.held, a)
	if !changes {
		return nil
	}
	now := time.Now().UTC()
	e := event{Action: a, sent: now, at: now, holding: len(held) > 0}
	var previous event
	if len(h.burst) > 0 {
		previous = h.burst[len(h.burst)-1]
	}
	if a.Type == action.ButtonDown || a.Type == action.Scroll && previous.Type != action.Scroll {
		e.aim = h.frame()
	}
	instant, err := private.Of(h.session.Desktop).Perform(ctx, a)
	if err != nil {
		return err
	}
	if h.session.Desktop.Virtual() {
		e.at = time.Time{}.Add(instant)
	}
	if points := a.Points(); len(points) > 0 {
		h.pointer = &points[0]
	} else if a.Type == action.MoveBy {
		h.pointer = nil
	}
	if a.Type == action.Move && previous.Type == action.Move && e.at.Sub(previous.at) < hover && !slices.ContainsFunc(held, isButton) {
		h.cutBurst(len(h.burst) - 1) // the pointer only passed through
	}
	if h.session.Desktop.Virtual() {
		e.inputs, h.loose = append(h.loose, trace.Input{Instant: trace.InstantOf(instant), Action: a}), nil
	}
	e.pointer = h.pointer
	h.held, h.burst = held, append(h.burst, e)
	if len(h.burst) >= maxBurst || len(e.inputs) >= maxBurst {
		return h.record(ctx)
	}
	return nil
}

// cutBurst keeps the first n events. The inputs of the others become loose.
func (h *hand) cutBurst(n int) {
	var inputs []trace.Input
	for _, e := range h.burst[n:] {
		inputs = append(inputs, e.inputs...)
	}
	h.burst, h.loose = h.burst[:n], append(inputs, h.loose...)
}

// heldAfter returns the releases that are due after an action. Pressing what is
// down, or releasing what is not, changes nothing.
func heldAfter(held []action.Action, a action.Action) (_ []action.Action, changes bool) {
	index := slices.IndexFunc(held, func(r action.Action) bool { return r.Key == a.Key && r.Button == a.Button })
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

// rested records the burst, unless something is still down or the pointer only
// wandered to no effect.
func (h *hand) rested(ctx context.Context) error {
	if len(h.burst) == 0 || len(h.held) > 0 || h.repeater.due != nil {
		return nil
	}
	if !slices.ContainsFunc(h.burst, func(e event) bool { return e.Type != action.Move }) {
		now, err := h.session.Desktop.Screenshot(ctx)
		if _, before := h.session.Screen(); err != nil || bytes.Equal(now.PNG, before) {
			last := h.burst[len(h.burst)-1]
			h.cutBurst(0)
			last.inputs, h.loose = h.loose, nil
			h.burst = append(h.burst, last)
			return err
		}
	}
	return h.record(ctx)
}

// leave takes back the moves that only led the pointer off the screen, to one of
// the page's buttons. It puts the pointer where the steps leave it, so that the
// next screenshot has the same thing lit up under it as a replay's.
func (h *hand) leave(ctx context.Context) error {
	kept := len(h.burst)
	for kept > 0 && h.burst[kept-1].Type == action.Move {
		kept--
	}
	screen, _ := h.session.Screen()
	back := &screen.Pointer
	if kept > 0 {
		back = h.burst[kept-1].pointer
	}
	if kept == len(h.burst) || back == nil || slices.ContainsFunc(h.held, isButton) {
		return nil
	}
	if err := h.perform(ctx, action.Action{Type: action.Move}.At(back.X, back.Y)); err != nil {
		return err
	}
	h.cutBurst(min(kept, len(h.burst)))
	return nil
}

// letGo releases what is down, and records all that is left.
func (h *hand) letGo(ctx context.Context) error {
	err := h.release(ctx)
	if len(h.burst) == 0 && len(h.loose) > 0 { // no other step will have them
		move := h.loose[len(h.loose)-1].Action
		h.burst, h.loose = []event{{Action: move, sent: time.Now().UTC(), inputs: h.loose}}, nil
	}
	recordErr := h.record(ctx) // also after a failure: that input may have been its cause
	return errors.Join(err, recordErr)
}

func (h *hand) release(ctx context.Context) error {
	h.repeater = repeater{}
	for len(h.held) > 0 {
		if err := h.perform(ctx, h.held[len(h.held)-1]); err != nil {
			return err
		}
	}
	return nil
}

// finish ends the run.
func (h *hand) finish(ctx context.Context, success bool) error {
	if err := h.leave(ctx); err != nil {
		return err
	}
	if err := h.release(ctx); err != nil {
		return err
	}
	if err := h.record(ctx); err != nil {
		return err
	}
	done := trace.Step{Action: &action.Action{Type: action.Done, Success: success}, Message: "Finished by hand."}
	if h.session.Desktop.Virtual() {
		done.Inputs, h.loose = append([]trace.Input{}, h.loose...), nil
	}
	if n := len(done.Inputs); n > 0 {
		done.Instant = done.Inputs[n-1].Instant
	}
	return h.session.Record(ctx, []session.SentStep{{Step: done}})
}

func (h *hand) record(ctx context.Context) error {
	steps := condense(h.burst, h.wasHeld)
	if n := len(steps); n > 0 { // the loose inputs come before its screenshot
		steps[n-1].Inputs, h.loose = append(steps[n-1].Inputs, h.loose...), nil
	}
	h.burst, h.wasHeld = nil, len(h.held) > 0
	return h.session.Record(ctx, steps)
}
