package session

import (
	"context"
	"errors"
	"sync"

	"github.com/agentbox/agentbox/internal/private"
	"github.com/agentbox/agentbox/internal/wire"
)

// pacing decides how fast virtual time passes.
type pacing struct {
	mu      sync.Mutex
	chosen  wire.Pace
	running int // calls of WithRunningClock, which override the chosen pace
}

// pace sets how virtual time passes, if the desktop is on it.
func (s *Session) pace(ctx context.Context, pace wire.Pace) error {
	return s.changePace(ctx, func(p *pacing) { p.chosen = pace })
}

// WithRunningClock lets virtual time pass at the pace of real time while work runs, for
// work that runs off the clock and may need the desktop to answer. Calls may overlap, and
// the earlier pace returns when the last one ends.
func (s *Session) WithRunningClock(ctx context.Context, work func() error) (err error) {
	defer func() {
		err = errors.Join(err, s.changePace(context.WithoutCancel(ctx), func(p *pacing) { p.running-- }))
	}()
	if err := s.changePace(ctx, func(p *pacing) { p.running++ }); err != nil {
		return err
	}
	return work()
}

func (s *Session) changePace(ctx context.Context, change func(*pacing)) error {
	if !s.Desktop.Virtual() {
		return nil
	}
	s.pacing.mu.Lock()
	defer s.pacing.mu.Unlock()
	change(&s.pacing)
	return private.Of(s.Desktop).Pace(ctx, s.pacing.current())
}

func (p *pacing) current() wire.Pace {
	if p.running > 0 {
		return wire.PaceFree
	}
	return p.chosen
}
