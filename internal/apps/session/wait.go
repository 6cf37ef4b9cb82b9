package session

import (
	"context"
	"strings"
	"time"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/trace"
)

// waitSliceMS is how often a watched wait checks whether a person wants the desktop.
const waitSliceMS = 50

// mayBeCutShort reports whether the step is a wait that a person is watching.
func (s *Session) mayBeCutShort(step *trace.Step) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.person.watching && step.Action.Type == action.Wait && step.Action.MS > waitSliceMS && step.Action.Validate() == nil
}

// waitUntilTakenOver performs the step's wait. If a person asks for the desktop
// meanwhile, it ends there, and the step gets the length that has passed.
//
// It waits in slices, since cancelling an action would release what is held.
func (s *Session) waitUntilTakenOver(ctx context.Context, step *trace.Step) error {
	began := time.Now()
	for passed := 0; passed < step.Action.MS; {
		if passed > 0 && s.takenOver() {
			step.Action = &action.Action{Type: action.Wait, MS: passed}
			step.Message = strings.TrimSpace(step.Message + " (cut short: a person took over)")
			return nil
		}
		slice := action.Action{Type: action.Wait, MS: min(step.Action.MS-passed, waitSliceMS)}
		if err := s.Desktop.Act(ctx, slice); err != nil {
			return err
		}
		if passed += slice.MS; !s.Desktop.Virtual() {
			passed = int(time.Since(began).Milliseconds()) // with the round trips
		}
	}
	return nil
}

func (s *Session) takenOver() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.person.handedBack != nil
}
