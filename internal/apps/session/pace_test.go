package session

import (
	"testing"

	"github.com/agentbox/agentbox/internal/wire"
)

func TestTheEarlierPaceReturnsAfterTheLastCommand(t *testing.T) {
	t.Parallel()
	s := start(t, map[string]string{ManifestFile: plainMover})
	must(t, s.Watch(t.Context()))
	must(t, s.WithRunningClock(t.Context(), func() error {
		err := s.WithRunningClock(t.Context(), func() error { return nil })
		if pace := s.pacing.current(); pace != wire.PaceFree {
			t.Errorf("while a command still runs, the pace is %d", pace)
		}
		return err
	}))
	if pace := s.pacing.current(); pace != wire.PaceWall {
		t.Errorf("afterwards the pace is %d", pace)
	}
}
