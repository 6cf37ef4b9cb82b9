package session

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/private"
	"github.com/agentbox/agentbox/internal/wire/film"
)

const (
	// movingLimit is the shorter wait for a screen that was still moving after the last step.
	movingLimit = 400 * time.Millisecond
	// lastScreenshotTimeout bounds the screenshot of a step that was cut short.
	lastScreenshotTimeout = 5 * time.Second
	maxNotices            = 100
)

// Do performs the step's action, waits for the screen to settle, and records
// and returns the completed step. A step without an action is only a note. An
// action that is refused is not sent, and the step's Error says why.
//
// An error means that ctx or the session's Context ended, or the trace could
// not be written. The step is still recorded if its action was begun.
func (s *Session) Do(ctx context.Context, step trace.Step) (trace.Step, error) {
	err := s.exclusively(ctx, func(ctx context.Context) error { return s.do(ctx, &step) })
	return step, err
}

func (s *Session) do(ctx context.Context, step *trace.Step) error {
	step.Observation, _ = s.Screen()
	step.StartedAt, step.Instant = time.Now().UTC(), step.Observation.Instant
	if step.Action != nil && step.Actor != trace.Person && s.wasOvertaken() {
		step.Error = trace.Overtaken
	}
	if !step.Performed() {
		return s.record(step)
	}
	if step.Action.Secret != "" {
		s.secrets.add(step.Action.Text)
	}
	var err error
	if s.mayBeCutShort(step) {
		err = s.waitUntilTakenOver(ctx, step)
	} else {
		var began time.Duration
		began, err = private.Of(s.Desktop).Perform(ctx, *step.Action)
		step.Instant = max(step.Instant, trace.InstantOf(began))
	}
	switch {
	case errors.Is(err, agentbox.ErrInvalidAction):
		step.Error = err.Error()
		return s.record(step)
	case err != nil && !errors.Is(context.Cause(ctx), ErrCrashed):
		step.Error = "cut short: " + s.explain(ctx, err).Error()
	}
	// Independent: a step that failed is finished too.
	return errors.Join(err, s.finishStep(ctx, step))
}

// finishStep records a step whose action was sent, with the screen it led to.
func (s *Session) finishStep(ctx context.Context, step *trace.Step) error {
	done := step.Performed() && step.Action.Type == action.Done
	if done {
		_ = s.Desktop.Release(ctx) // if that fails, so does the screenshot
	}
	var how agentbox.Settle
	if step.Actor == trace.Person { // a person has paused already, and should not be kept waiting
		how = agentbox.Settle{Quiet: 40 * time.Millisecond, Limit: 100 * time.Millisecond, PixelsOnly: true}
	}
	after, err := s.observe(ctx, how)
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastScreenshotTimeout)
		defer cancel()
		after, _ = s.observe(ctx, how)
	}
	if after.Screenshot != "" {
		step.After, step.Holding = &after, len(after.HeldKeys)+len(after.HeldButtons) > 0
	}
	// Independent: the step is recorded even if looking at the screen failed.
	if err := errors.Join(err, s.record(step)); err != nil {
		return err
	}
	if s.HasExited() && s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	if done {
		s.end(ErrFinished)
	}
	return nil
}

// Look takes and stores a fresh screenshot, which the next step starts from.
func (s *Session) Look(ctx context.Context) (seen trace.Observation, err error) {
	err = s.exclusively(ctx, func(ctx context.Context) (err error) {
		seen, err = s.observe(ctx, agentbox.Settle{})
		return err
	})
	return seen, err
}

func (s *Session) observe(ctx context.Context, how agentbox.Settle) (trace.Observation, error) {
	o, err := s.settle(ctx, how)
	if err != nil {
		return trace.Observation{}, err
	}
	frames, err := s.readClockState(o)
	if err != nil {
		return trace.Observation{}, err
	}
	seen := trace.Observation{
		Instant: trace.InstantOf(o.Instant), At: o.At, Width: o.Width, Height: o.Height, Pointer: o.Pointer, HeldKeys: o.HeldKeys, HeldButtons: o.HeldButtons,
		Title: s.secrets.hide(o.Title), Moving: o.Moving, Exited: s.HasExited(),
	}
	if seen.Screenshot, err = s.Trace.Screenshot(o.PNG); err != nil {
		return trace.Observation{}, err
	}
	if frames != nil {
		if seen.Film, err = s.Trace.Film(frames.String()); err != nil {
			return trace.Observation{}, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.screen, s.png = seen, o.PNG
	return seen, nil
}

// Screenshot returns the screen as it is, without recording it. In virtual time
// it also returns the film of the frames since the first screenshot.
func (s *Session) Screenshot(ctx context.Context) (o agentbox.Observation, frames film.Film, err error) {
	err = s.exclusively(ctx, func(ctx context.Context) (err error) {
		if o, err = s.Desktop.Screenshot(ctx); err == nil {
			frames, err = s.readClockState(o)
		}
		return err
	})
	return o, frames, err
}

// readClockState handles what the virtual clock reports with an observation: exits, notices and
// frames. It returns the film since the first screenshot. Afterwards HasExited is correct for that instant.
func (s *Session) readClockState(o agentbox.Observation) (film.Film, error) {
	if !s.Desktop.Virtual() {
		return nil, nil
	}
	if s.program != nil && slices.Contains(o.Exited, s.program.process.ID()) {
		select {
		case <-s.program.ended:
		case <-time.After(lastScreenshotTimeout): // the guest is not trusted, and may never report the exit
		}
	}
	for _, notice := range o.Notices {
		if run := &s.Trace.Run; !slices.Contains(run.Notices, notice) && len(run.Notices) < maxNotices {
			run.Notices = append(run.Notices, notice)
		}
	}
	frames, err := film.Parse(o.Film, film.Tiles(o.Width, o.Height))
	if s.firstFilm == nil {
		s.firstFilm = frames
	}
	return frames.Since(s.firstFilm), err
}

// settle returns the screen once it is at rest. While a key that repeats is
// down it does not wait, since that would lengthen the hold.
func (s *Session) settle(ctx context.Context, how agentbox.Settle) (agentbox.Observation, error) {
	o, err := s.Desktop.Screenshot(ctx)
	if err != nil || slices.ContainsFunc(o.HeldKeys, repeats) {
		o.Moving = true
		return o, err
	}
	if how.Limit == 0 && (s.stillMoving || len(o.HeldButtons) > 0) {
		how.Limit = movingLimit
	}
	o, err = s.Desktop.Observe(ctx, how)
	s.stillMoving = o.Moving
	return o, err
}

// repeats reports whether a held key is other than a modifier.
func repeats(name string) bool {
	const shiftL, hyperR, altGr = 0xffe1, 0xffee, 0xfe03 // keysyms
	key, _ := action.ParseKey(name)
	return (key < shiftL || key > hyperR) && key != altGr
}

// record appends a step, without any secret, to the trace and the history.
func (s *Session) record(step *trace.Step) error {
	if step.Actor == "" {
		step.Actor = trace.Agent
	}
	if step.Action != nil && step.Action.Validate() != nil {
		step.Action = nil // an invalid action would make the trace unreadable
	}
	if step.Action != nil {
		a := *step.Action
		if a.Secret == "" {
			a.Secret = s.variableWith(a.Text)
		}
		if a.Message = s.secrets.hide(a.Message); a.Secret != "" {
			a.Text = ""
		}
		step.Action = &a
	}
	step.Message, step.Error = s.secrets.hide(step.Message), s.secrets.hide(step.Error)
	if err := s.Trace.Append(step); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.steps = append(s.steps, *step)
	return nil
}
