package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
)

// FinalWatch is how long a run and its replays go on after the last step, since
// a crash or a wrong result may come a moment late.
const FinalWatch = 3 * time.Second

// closeTimeout bounds the last screenshot and the collecting of files.
const closeTimeout = time.Minute

// Outcome returns the status and message of a run that err ended. Without an
// error, they are those of its done action.
func (s *Session) Outcome(err error) (trace.Status, string) {
	switch {
	case err == nil || errors.Is(err, ErrFinished):
	case fault.Status(err) == fault.StatusInterrupted:
		return trace.Interrupted, "interrupted"
	case fault.Status(err) == fault.StatusTimeout:
		return trace.TimedOut, err.Error()
	default:
		return trace.Failed, err.Error()
	}
	for _, step := range s.History() {
		if step.Performed() && step.Action.Type == action.Done {
			message := cmp.Or(step.Action.Message, step.Message)
			if !step.Action.Success {
				return trace.Failed, message
			}
			return trace.Succeeded, message
		}
	}
	return trace.Succeeded, ""
}

// WatchEnd lets the application run for FinalWatch after the agent is done, and
// stores the screen that it then shows. It returns an error that matches
// ErrCrashed if the application has crashed by then.
func (s *Session) WatchEnd(ctx context.Context) error {
	if s.program == nil {
		return nil
	}
	s.lock <- struct{}{} // not exclusively, since the done action has ended the session's context
	defer func() { <-s.lock }()
	if err := s.Desktop.Act(ctx, action.Action{Type: action.Wait, MS: int(FinalWatch.Milliseconds())}); err != nil {
		return s.explain(ctx, err)
	}
	final, err := s.observe(ctx, agentbox.Settle{})
	if err != nil {
		return s.explain(ctx, err)
	}
	if s.Trace.Run.Final = &final; !s.HasExited() {
		return nil
	}
	result, err := s.program.process.Wait()
	if err == nil && result.Err() != nil {
		return fmt.Errorf("after the last step: %w", s.crash(s.options.App, result))
	}
	return s.explain(ctx, err)
}

// Close records the final screen, collects the application's files, removes the
// sandbox and ends the trace. Only the first call does anything.
func (s *Session) Close(status trace.Status, message string) error {
	s.closing.Do(func() {
		s.end(ErrFinished)
		s.lock <- struct{}{}
		defer func() { <-s.lock }()
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()

		var problems []error
		if s.Desktop != nil && (s.Lease == nil || s.Lease.Err() == nil) {
			problems = append(problems, s.recordFinalScreen(ctx), s.collect(ctx))
			s.noteMissingFonts(ctx)
		}
		s.noteRefusals()
		if s.HasExited() {
			s.Trace.Run.ExitCode = s.program.exitCode
		}
		if s.Lease != nil {
			if s.program != nil {
				s.program.kill()
				<-s.program.ended
			}
			problems = append(problems, s.release(context.Background(), s.Lease))
		}
		s.closed = errors.Join(append(problems, s.Trace.Finish(status, s.secrets.hide(message)))...)
	})
	return s.closed
}

// recordFinalScreen releases all keys and buttons, and makes sure that the last step
// has a screenshot of the final state.
func (s *Session) recordFinalScreen(ctx context.Context) error {
	if s.Trace.Run.Final != nil {
		return nil
	}
	if s.Desktop.Release(ctx) != nil {
		return nil // the desktop is gone, which the call that was using it has reported
	}
	if steps := s.History(); len(steps) > 0 {
		if last := steps[len(steps)-1].After; last != nil && last.Exited == s.HasExited() {
			return nil
		}
	}
	before, _ := s.Screen()
	after, err := s.observe(ctx, agentbox.Settle{})
	if err != nil {
		return err
	}
	if before.Screenshot == "" {
		before = after
	}
	return s.record(&trace.Step{Message: "The final screen.", Observation: before, StartedAt: after.At, After: &after})
}
