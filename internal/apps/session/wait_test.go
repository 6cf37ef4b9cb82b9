package session

import (
	"testing"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/trace"
)

func TestTakingOverCutsAWaitShortAndLeavesKeysDown(t *testing.T) {
	t.Parallel()
	s := start(t, map[string]string{ManifestFile: plainMover})
	must(t, s.Watch(t.Context()))
	do(t, s, action.Action{Type: action.KeyDown, Key: "shift"})

	step := trace.Step{Action: &action.Action{Type: action.Wait, MS: action.MaxMS}}
	if !s.mayBeCutShort(&step) {
		t.Fatal("a watched wait cannot be cut short")
	}
	taken := make(chan error)
	s.lock <- struct{}{} // as Do holds it
	go func() { taken <- s.TakeOver(t.Context()) }()
	must(t, s.waitUntilTakenOver(t.Context(), &step))
	seen, err := s.Desktop.Screenshot(t.Context())
	<-s.lock
	must(t, err)
	must(t, <-taken)
	if ms := step.Action.MS; ms < waitSliceMS || ms >= action.MaxMS || len(seen.HeldKeys) != 1 {
		t.Errorf("the wait became %v, and left %v held", step.Action, seen.HeldKeys)
	}
	if steps := s.History(); steps[len(steps)-1].Action.Type != action.KeyUp {
		t.Errorf("the release is not among the steps: %+v", steps)
	}
}
