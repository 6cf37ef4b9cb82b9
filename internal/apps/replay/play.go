package replay

import (
	"context"
	"time"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/session"
	"github.com/agentbox/agentbox/internal/sys/backoff"
)

// A player sends a run's actions to one sandbox.
type player struct {
	*session.Session
	// stretch, if set, changes the recorded length of each hold.
	stretch func(time.Duration) time.Duration

	sent time.Time // when the previous action began
}

// perform sends the step's action when it is due.
func (p *player) perform(ctx context.Context, b plannedStep) error {
	if b.action == nil {
		return nil
	}
	a, gap := *b.action, b.gap
	if p.stretch != nil && b.held {
		gap = p.stretch(gap)
	}
	if p.stretch != nil && a.Type == action.Hold {
		a.MS = min(int(p.stretch(milliseconds(a.MS)).Milliseconds()), action.MaxMS)
	}
	if err := backoff.Sleep(ctx, time.Until(p.sent.Add(gap))); err != nil {
		return err
	}
	if p.sent = time.Now(); a.Type == action.Done {
		return p.Desktop.Release(ctx)
	}
	return p.Desktop.Act(ctx, a)
}

// outcome returns the real cause of a step's error. A crash explains any other failure, and is
// an error even if the step returned none.
func (p *player) outcome(ctx context.Context, err error) error {
	if p.HasExited(); p.Context().Err() != nil {
		return context.Cause(p.Context())
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func milliseconds(ms int) time.Duration { return time.Duration(ms) * time.Millisecond }
