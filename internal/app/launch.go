package app

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
)

// The places in the sandbox.
const (
	homeDir = "/home/agent"
	appDir  = homeDir + "/app"
)

// launcherGrace is how long a window may still come after the command has
// exited with status 0, as a launcher does that leaves the program running.
const launcherGrace = 5 * time.Second

// Launch makes the sandbox, starts the application, waits for its window and
// takes the first screenshot.
func (s *Session) Launch(ctx context.Context) error {
	return s.inTurn(ctx, func(ctx context.Context) (err error) {
		a := cmp.Or(s.options.App, &App{Manifest: defaults()})
		request := s.request(a)
		if s.Lease, err = s.options.Pool.Acquire(ctx, request); err != nil {
			return err
		}
		go func() {
			<-s.Lease.Done()
			s.end(s.Lease.Err())
		}()
		s.Runner, s.Trace.Run.Provider = s.Lease.Runner(), s.Lease.Info().Provider
		if err := s.Runner.Setenv(ctx, s.options.Env...); err != nil {
			return err
		}
		screen := agentbox.DesktopOptions{Width: a.Screen.Width, Height: a.Screen.Height, NoGL: !a.GL}
		if s.Desktop, err = s.Runner.Desktop(ctx, screen); err != nil {
			return err
		}
		if s.options.App != nil {
			if err := s.startApp(ctx, a); err != nil {
				return err
			}
		}
		if _, err := s.look(ctx, agentbox.Settle{}); err != nil {
			return err
		}
		return s.describeBuild(ctx, request.Image)
	})
}

func (s *Session) request(a *App) agentbox.Request {
	r := s.options.Request
	r.Task, r.Image.Desktop = s.Trace.Run.Task, true
	r.Network.OnDecision = func(d agentbox.NetworkDecision) { s.Trace.Network(d) }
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
	if err := s.fixFileTimes(ctx); err != nil {
		return err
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
	defer time.AfterFunc(limit, func() { giveUp(late) }).Stop()
	go func() {
		select {
		case <-s.program.ended:
			time.AfterFunc(launcherGrace, func() { giveUp(early) })
		case <-wait.Done():
		}
	}()
	_, err := s.Desktop.WaitWindow(wait, a.WindowTitle)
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
