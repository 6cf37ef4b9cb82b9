package session

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/agent"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/wire"
)

// person is what a session knows of someone who watches it. Session.mu guards it.
type person struct {
	watching   bool
	handedBack chan struct{} // not nil while they have the desktop, or have asked for it
	overtaken  bool          // they have had the desktop since the agent's last Turn
}

// Watch tells a session that has been launched that a person may take it over.
// Virtual time then passes no faster than real time.
func (s *Session) Watch(ctx context.Context) error {
	s.mu.Lock()
	s.person.watching = true
	s.mu.Unlock()
	return s.explain(ctx, s.pace(ctx, wire.PaceWall))
}

// TakeOver gives the desktop to a person. It cuts a wait short, lets any other
// action in flight end, and releases what the agent holds. The agent then waits
// until HandBack, and meanwhile virtual time passes by itself.
func (s *Session) TakeOver(ctx context.Context) error {
	s.mu.Lock()
	if s.person.overtaken = true; s.person.handedBack == nil {
		s.person.handedBack = make(chan struct{})
	}
	s.mu.Unlock()
	err := s.exclusively(ctx, func(ctx context.Context) error {
		if err := s.releaseHeld(ctx); err != nil {
			return err
		}
		return s.pace(ctx, wire.PaceFree)
	})
	if err != nil {
		s.resumeAgent()
	}
	return err
}

// HandBack releases what the person holds, and lets the agent go on.
func (s *Session) HandBack(ctx context.Context) error {
	defer s.resumeAgent()
	return s.exclusively(ctx, func(ctx context.Context) error {
		if err := s.pace(ctx, wire.PaceWall); err != nil {
			return err
		}
		if _, err := s.observe(ctx, agentbox.Settle{}); err != nil {
			return err
		}
		return s.releaseHeld(ctx)
	})
}

func (s *Session) resumeAgent() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.person.handedBack != nil {
		close(s.person.handedBack)
		s.person.handedBack = nil
	}
}

// releaseHeld releases keys and buttons as steps, so that a replay does too.
func (s *Session) releaseHeld(ctx context.Context) error {
	screen, _ := s.Screen()
	var releases []action.Action
	for _, button := range screen.HeldButtons {
		releases = append(releases, action.Action{Type: action.ButtonUp, Button: button})
	}
	for _, key := range screen.HeldKeys {
		releases = append(releases, action.Action{Type: action.KeyUp, Key: key})
	}
	for _, a := range releases {
		if err := s.do(ctx, &trace.Step{Actor: trace.Person, Message: "Released on changing hands.", Action: &a}); err != nil {
			return err
		}
	}
	return nil
}

// A SentStep is a step that a person has already sent to the Desktop, with its
// Action, StartedAt and Holding, and in virtual time its Instant and Inputs.
type SentStep struct {
	trace.Step
	// Aim, if set, is the screen that they saw when they pointed, as PNG.
	Aim []byte
	// Pointer, if set, is where they had moved the pointer to by then.
	Pointer *action.Point
}

// Record adds a person's steps. The last gets a screenshot of the result. A done
// action ends the run.
//
// It works until Close, since the input that crashed the application matters most.
func (s *Session) Record(ctx context.Context, steps []SentStep) error {
	s.lock <- struct{}{}
	defer func() { <-s.lock }()
	if s.Trace.Run.Status != trace.Running {
		return ErrFinished
	}
	for i, sent := range steps {
		if err := s.storeAim(sent.Aim); err != nil {
			return err
		}
		step := sent.Step
		step.Actor = trace.Person
		step.Observation, _ = s.Screen()
		if sent.Pointer != nil {
			step.Observation.Pointer = *sent.Pointer
		}
		if step.StartedAt.IsZero() {
			step.StartedAt = time.Now().UTC()
		}
		if step.Action != nil && step.Action.Secret != "" {
			s.secrets.add(step.Action.Text)
		}
		step.Instant = max(step.Instant, step.Observation.Instant)
		s.withholdSecrets(&step)
		if i == len(steps)-1 || step.Performed() && step.Action.Type == action.Done {
			return s.explain(ctx, s.finishPersonsStep(ctx, &step))
		}
		if err := s.record(&step); err != nil {
			return err
		}
	}
	return nil
}

// finishPersonsStep is finishStep with the clock stopped. With a key held the screenshot
// is taken without a wait, and a running clock could move past the screenshot's instant.
func (s *Session) finishPersonsStep(ctx context.Context, step *trace.Step) error {
	_ = s.pace(ctx, wire.PaceWall) // if that fails, so does the screenshot
	if err := s.finishStep(ctx, step); err != nil || s.ctx.Err() != nil || !s.takenOver() {
		return err
	}
	return s.pace(ctx, wire.PaceFree)
}

// withholdSecrets removes secrets from a step's Inputs, as record does from its Action.
func (s *Session) withholdSecrets(step *trace.Step) {
	if len(step.Inputs) == 0 {
		return
	}
	inputs := slices.Clone(step.Inputs)
	name := s.variableWith(step.Action.Text)
	whole := func(in trace.Input) bool { return in.Action.Text == step.Action.Text }
	if name != "" && !slices.ContainsFunc(inputs, whole) {
		// The single key presses would reveal the secret.
		inputs = slices.DeleteFunc(inputs, func(in trace.Input) bool { return in.Action.Type != action.Move })
		inputs = append(inputs, trace.Input{Instant: step.Instant, Action: *step.Action})
		slices.SortStableFunc(inputs, func(a, b trace.Input) int { return cmp.Compare(a.Instant, b.Instant) })
		s.Trace.Run.Notices = append(s.Trace.Run.Notices, fmt.Sprintf(
			"step %d typed the value of %s key by key. The keys are not stored, so a replay types it at another pace and may differ: use the viewer's \"Type text\" for it",
			s.Trace.Run.StepCount+1, name))
	}
	for i := range inputs {
		a := &inputs[i].Action
		if a.Secret == "" {
			a.Secret = s.variableWith(a.Text)
		}
		if a.Secret != "" {
			a.Text = ""
		}
	}
	step.Inputs = inputs
}

// storeAim stores the screen that the next step points at, if it is a new one.
func (s *Session) storeAim(png []byte) error {
	if _, recorded := s.Screen(); png == nil || bytes.Equal(png, recorded) {
		return nil
	}
	return atomicfile.Write(filepath.Join(s.Trace.Dir, trace.AimScreenshot(s.Trace.Run.StepCount+1)), png, 0o600)
}

// Turn waits while a person has the desktop, and returns what an agent is told.
func (s *Session) Turn(ctx context.Context) (agent.Input, error) {
	ctx, cancel := s.Bind(ctx)
	defer cancel()
	for ctx.Err() == nil {
		s.mu.Lock()
		handedBack := s.person.handedBack
		s.person.overtaken = handedBack != nil
		s.mu.Unlock()
		if handedBack == nil {
			in := agent.Input{Task: s.options.Run.Task, History: s.History(), Logs: s.Logs()}
			in.Observation, in.Screenshot = s.Screen()
			return in, nil
		}
		select {
		case <-handedBack:
		case <-ctx.Done():
		}
	}
	return agent.Input{}, context.Cause(ctx)
}

// wasOvertaken reports whether the agent chose its action before a person's input.
func (s *Session) wasOvertaken() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	late := s.person.overtaken
	s.person.overtaken = s.person.handedBack != nil
	return late
}
