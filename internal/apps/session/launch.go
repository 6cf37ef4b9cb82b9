package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/private"
)

// The places in the sandbox.
const (
	homeDir = "/home/agent"
	appDir  = homeDir + "/app"
)

const (
	// launcherGrace is how long a window may still come after the command has
	// exited with status 0, as a launcher does that leaves the program running.
	launcherGrace = 5 * time.Second
	// startLimit is how long a first screen may take to rest. A game is being played meanwhile.
	startLimit = time.Second
	// slowMachine is how many times the window's timeout may pass in real time,
	// while that timeout is counted in virtual time.
	slowMachine = 20
)

// Launch makes the sandbox, starts the application, waits for its window and
// takes the first screenshot.
func (s *Session) Launch(ctx context.Context) error {
	return s.inTurn(ctx, func(ctx context.Context) (err error) {
		if s.Trace.Run.Conditions, err = s.chooseConditions(); err != nil {
			return err
		}
		a := cmp.Or(s.options.App, &App{Manifest: defaults()})
		request, err := s.start(ctx, a)
		if errors.Is(err, agentbox.ErrNoVirtualTime) {
			if err := s.fallBackOnRealTime(err); err != nil {
				return err
			}
			if err := s.abandon(ctx); err != nil {
				return err
			}
			request, err = s.start(ctx, a)
		}
		if err != nil {
			return err
		}
		if s.options.Conditions == nil || !s.Desktop.Virtual() {
			if _, err := s.look(ctx, agentbox.Settle{Limit: startLimit, PixelsOnly: s.Trace.Run.Conditions.Desktop == 0}); err != nil {
				return err
			}
		}
		return s.describeBuild(ctx, request.Image)
	})
}

// start makes a sandbox under the run's conditions, and waits for the application's window.
func (s *Session) start(ctx context.Context, a *App) (request agentbox.Request, err error) {
	conditions := &s.Trace.Run.Conditions
	request = s.request(a)
	applyConditions(&request, *conditions)
	lease, err := s.options.Pool.Acquire(ctx, request)
	if err != nil {
		return request, err
	}
	abandoned := make(chan struct{})
	s.Lease, s.abandoned = lease, abandoned
	go func() {
		select {
		case <-lease.Done():
			if !isClosed(abandoned) {
				s.end(lease.Err())
			}
		case <-abandoned:
		}
	}()
	if s.options.Hold {
		if err := lease.Hold(context.WithoutCancel(ctx)); err != nil { // until it is released
			return request, err
		}
	}
	s.Runner, s.Trace.Run.Provider = lease.Runner(), lease.Info().Provider
	if err := s.Runner.Setenv(ctx, slices.Concat(zoneVariable(conditions.Date), s.options.Env)...); err != nil {
		return request, err
	}
	if conditions.Release, err = s.release(ctx); err != nil {
		return request, err
	}
	screen := agentbox.DesktopOptions{Width: a.Screen.Width, Height: a.Screen.Height, NoGL: !a.GL, Plain: conditions.Desktop == 0}
	if conditions.Virtual() {
		screen.Clock = &agentbox.Clock{Date: conditions.Date, Seed: conditions.Seed}
	}
	if s.Desktop, err = s.Runner.Desktop(ctx, screen); err != nil || s.options.App == nil {
		return request, err
	}
	return request, s.startApp(ctx, a)
}

// abandon removes the sandbox, so that another can take its place.
func (s *Session) abandon(ctx context.Context) error {
	close(s.abandoned)
	if s.program != nil {
		s.program.kill()
		<-s.program.ended
	}
	lease := s.Lease
	s.Lease, s.Desktop, s.program = nil, nil, nil
	return lease.Release(ctx)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (s *Session) request(a *App) agentbox.Request {
	r := s.options.Request
	r.Task, r.Image.Desktop = s.Trace.Run.Task, true
	r.Network.OnDecision = func(d agentbox.NetworkDecision) {
		if s.Trace.Network(d); !d.Allowed {
			s.refused.Store(true)
		}
	}
	r.Image.Packages = slices.Concat(r.Image.Packages, a.allPackages())
	if a.source != "" {
		mount := agentbox.Mount{Source: a.source, Target: appDir, Access: agentbox.CopyOnWrite}
		if a.lone {
			mount.Target, mount.Access = path.Join(appDir, a.Command), agentbox.ReadOnly
		}
		r.Dir, r.Mounts = appDir, append(slices.Clip(r.Mounts), mount)
	}
	return r
}

func (s *Session) startApp(ctx context.Context, a *App) error {
	for _, to := range slices.Sorted(maps.Keys(a.Files)) {
		const install = `mkdir -p "${2%/*}" && cp -RLT "$1" "$2" && chmod -R u+w "$2"`
		if _, err := s.Runner.Output(ctx, "sh", "-c", install, "sh", path.Join(appDir, a.Files[to]), path.Join(homeDir, to)); err != nil {
			return fmt.Errorf("put %s into the home folder: %w", a.Files[to], err)
		}
	}
	if c := s.Trace.Run.Conditions; !c.Virtual() && c.Desktop > 0 {
		if err := s.fixFileTimes(ctx); err != nil {
			return err
		}
	}
	if err := s.startProgram(a); err != nil {
		return err
	}
	return s.awaitWindow(ctx, a)
}

func (s *Session) awaitWindow(ctx context.Context, a *App) error {
	limit := cmp.Or(s.options.WindowTimeout, DefaultWindowTimeout)
	late := fault.Exit(fault.StatusTimeout, fmt.Errorf("%s showed no %s within %v", a.shown(), a.window(), limit))
	early := fault.Exit(fault.StatusNo, fmt.Errorf("%s exited with status 0 and showed no %s", a.shown(), a.window()))
	wait, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	if !s.Desktop.Virtual() {
		go func(ended <-chan struct{}) {
			select {
			case <-ended:
				time.AfterFunc(launcherGrace, func() { giveUp(early) })
			case <-wait.Done():
			}
		}(s.program.ended)
	}
	defer time.AfterFunc(slowMachine*limit, func() { giveUp(late) }).Stop()
	_, ready, err := private.Of(s.Desktop).WaitWindowFor(wait, a.WindowTitle, limit)
	if errors.Is(err, agentbox.ErrNoVirtualTime) {
		return err
	}
	s.Trace.Run.Conditions.Window = trace.InstantOf(ready)
	s.program.mayCrash()
	if errors.Is(err, agentbox.ErrTimeout) && s.Desktop.Virtual() {
		if o, err := s.Desktop.Screenshot(ctx); err == nil {
			_, _ = s.heed(o) // only to learn whether it has exited
		}
		if s.HasExited() {
			giveUp(early)
		}
	}
	if errors.Is(err, agentbox.ErrTimeout) {
		giveUp(late)
	}
	if s.life.Err() != nil {
		return context.Cause(s.life)
	}
	if cause := context.Cause(wait); err != nil && cause != nil && ctx.Err() == nil {
		return fault.Hint(failure{ErrNoWindow, s.withEvidence(cause)}, a.windowHint())
	}
	return err
}

// describeBuild records what a replay needs to tell drift from a regression.
func (s *Session) describeBuild(ctx context.Context, image agentbox.Image) error {
	if a := s.options.App; a != nil {
		s.Trace.Run.Digest = a.Digest()
	}
	versions, err := s.options.Pool.Packages(ctx, image)
	if err != nil {
		return err
	}
	if err := s.Trace.Packages(versions); err != nil {
		return err
	}
	return s.Trace.Save()
}
