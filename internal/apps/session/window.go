package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/private"
)

const (
	// launcherGrace is how long a window may still come after the command has
	// exited with status 0, as a launcher does that leaves the program running.
	launcherGrace = 5 * time.Second
	// realTimeFactor is how many times the window's timeout may pass in real time,
	// while that timeout is counted in virtual time.
	realTimeFactor = 20
)

// errExited means that the command has ended, and no window has come.
var errExited = errors.New("the command has exited")

// awaitWindow waits for the application's window, and explains why if none comes.
func (s *Session) awaitWindow(ctx context.Context, a *App) error {
	limit, await := s.options.windowTimeout(), s.awaitInRealTime
	if s.Desktop.Virtual() {
		await = s.awaitInVirtualTime
	}
	bounded, cancel := context.WithTimeoutCause(ctx, realTimeFactor*limit, agentbox.ErrTimeout)
	defer cancel()
	err := await(bounded, a.WindowTitle, limit)
	if err != nil && ctx.Err() == nil && bounded.Err() != nil {
		err = agentbox.ErrTimeout
	}
	switch {
	case s.ctx.Err() != nil:
		return context.Cause(s.ctx)
	case errors.Is(err, errExited):
		err = fault.Exit(fault.StatusNo, fmt.Errorf("%s exited with status 0 and showed no %s", a.displayName(), a.window()))
	case errors.Is(err, agentbox.ErrTimeout):
		err = fault.Exit(fault.StatusTimeout, fmt.Errorf("%s showed no %s within %v", a.displayName(), a.window(), limit))
	default:
		return err
	}
	return fault.Hint(failure{ErrNoWindow, s.withDiagnostics(err)}, a.windowHint())
}

// awaitInRealTime gives up at the limit, or launcherGrace after the command has exited.
func (s *Session) awaitInRealTime(ctx context.Context, title string, limit time.Duration) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	go func(ended <-chan struct{}) {
		select {
		case <-ended:
			time.AfterFunc(launcherGrace, func() { giveUp(errExited) })
		case <-ctx.Done():
		}
	}(s.program.ended)
	_, _, err := private.Of(s.Desktop).WaitWindowFor(ctx, title, limit)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// awaitInVirtualTime waits out the limit even if the command exits, since an idle clock costs no time.
func (s *Session) awaitInVirtualTime(ctx context.Context, title string, limit time.Duration) error {
	_, ready, err := private.Of(s.Desktop).WaitWindowFor(ctx, title, limit)
	if errors.Is(err, agentbox.ErrNoVirtualTime) {
		return err // the program may have crashed of it, and is started again in real time
	}
	s.Trace.Run.Conditions.Window = trace.InstantOf(ready)
	s.program.reportCrash()
	if !errors.Is(err, agentbox.ErrTimeout) || ctx.Err() != nil {
		return err
	}
	if o, err := s.Desktop.Screenshot(ctx); err == nil {
		_, _ = s.readClockState(o) // only to learn whether it has exited
	}
	if s.HasExited() {
		return errExited
	}
	return err
}
