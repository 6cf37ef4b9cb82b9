package app

import (
	"bytes"
	"context"
	"path/filepath"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/agent"
	"github.com/agentbox/agentbox/internal/atomicfile"
	"github.com/agentbox/agentbox/internal/trace"
)

// person is what a session knows of someone who watches it. Session.mu guards it.
type person struct {
	watching   bool
	handedBack chan struct{} // not nil while they have the desktop, or have asked for it
	overtaken  bool          // they had it since the agent last looked
}

// Watch tells a session that has been launched that a person may take it over.
func (s *Session) Watch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.person.watching = true
}

// TakeOver gives the desktop to a person. It cuts a wait short, lets any other
// action in flight end, and releases what the agent holds. The agent then waits
// until HandBack.
func (s *Session) TakeOver(ctx context.Context) error {
	s.mu.Lock()
	if s.person.overtaken = true; s.person.handedBack == nil {
		s.person.handedBack = make(chan struct{})
	}
	s.mu.Unlock()
	err := s.inTurn(ctx, s.letGo)
	if err != nil {
		s.resumeAgent()
	}
	return err
}

// HandBack releases what the person holds, and lets the agent go on.
func (s *Session) HandBack(ctx context.Context) error {
	defer s.resumeAgent()
	return s.inTurn(ctx, func(ctx context.Context) error {
		if _, err := s.look(ctx, agentbox.Settle{}); err != nil {
			return err
		}
		return s.letGo(ctx)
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

// letGo releases keys and buttons as steps, so that a replay does too.
func (s *Session) letGo(ctx context.Context) error {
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
// Action, StartedAt and Holding.
type SentStep struct {
	trace.Step
	// Aim, if set, is the screen that they pointed at, as PNG.
	Aim []byte
	// Pointer, if set, is where they had moved the pointer to by then.
	Pointer *action.Point
}

// Record adds a person's steps. The last gets a screenshot of the result. A done
// action ends the run.
//
// It works until Close, since the input that crashed the application matters most.
func (s *Session) Record(ctx context.Context, steps []SentStep) error {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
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
		if i == len(steps)-1 || step.Performed() && step.Action.Type == action.Done {
			return s.explain(ctx, s.conclude(ctx, &step))
		}
		if err := s.record(&step); err != nil {
			return err
		}
	}
	return nil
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

// tooLate reports whether the agent chose its action before a person's input.
func (s *Session) tooLate() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	late := s.person.overtaken
	s.person.overtaken = s.person.handedBack != nil
	return late
}
