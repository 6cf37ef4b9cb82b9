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
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/sandbox"
)

// The places in the sandbox.
const (
	homeDir = "/home/agent"
	appDir  = homeDir + "/app"
)

// startLimit is how long a first screen may take to come to rest. It is short, since a game runs on meanwhile.
const startLimit = time.Second

// Launch makes the sandbox, starts the application, waits for its window and
// takes the first screenshot.
func (s *Session) Launch(ctx context.Context) error {
	return s.exclusively(ctx, func(ctx context.Context) (err error) {
		if s.Trace.Run.Conditions, err = s.chooseConditions(); err != nil {
			return err
		}
		a := cmp.Or(s.options.App, &App{Manifest: defaults()})
		request, err := s.start(ctx, a)
		if noClock, ok := errors.AsType[*fault.NoVirtualTimeError](err); ok {
			if err := s.fallBackOnRealTime(noClock.Reason, err); err != nil {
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
			if _, err := s.observe(ctx, agentbox.Settle{Limit: startLimit, PixelsOnly: s.Trace.Run.Conditions.Desktop == 0}); err != nil {
				return err
			}
		}
		return s.describeBuild(ctx, request.Image)
	})
}

// start makes a sandbox under the run's conditions, and waits for the application's
// window. It returns what was asked of the pool.
func (s *Session) start(ctx context.Context, a *App) (request agentbox.Request, err error) {
	plan, err := sandbox.Prepare(ctx, s.options.Host, s.options.Pool, s.spec(a))
	if err != nil {
		return request, err
	}
	defer plan.Close()
	instance, err := plan.Start(ctx, func(ctx context.Context, asked agentbox.Request) (*agentbox.Lease, error) {
		request = asked
		return s.acquire(ctx, asked)
	})
	if err != nil {
		return request, err
	}
	s.Runner, s.Desktop = instance.Runner(), instance.Desktop
	if err := s.beginFolders(ctx, instance.Live); err != nil {
		return request, err
	}
	go s.endWith(instance.Lease, s.abandoned)
	if s.Trace.Run.Conditions.Release, err = s.debianRelease(ctx); err != nil || s.options.App == nil {
		return request, err
	}
	return request, s.startApp(ctx, a, request.Mounts)
}

// acquire is the plan's Acquirer. It holds the lease at once, since the kits' hooks may be slow.
func (s *Session) acquire(ctx context.Context, request agentbox.Request) (*agentbox.Lease, error) {
	lease, err := s.options.Pool.Acquire(ctx, request)
	if err != nil {
		return nil, err
	}
	s.Lease, s.abandoned, s.Trace.Run.Provider = lease, make(chan struct{}), lease.Info().Provider
	if s.options.Hold {
		err = lease.Hold(context.WithoutCancel(ctx)) // until it is released, which Close does in any case
	}
	return lease, err
}

// endWith ends the session when the lease ends, unless its sandbox was abandoned.
func (s *Session) endWith(lease *agentbox.Lease, abandoned <-chan struct{}) {
	select {
	case <-lease.Done():
		if !isClosed(abandoned) {
			s.end(lease.Err())
		}
	case <-abandoned:
	}
}

// abandon removes the sandbox, so that another can take its place.
func (s *Session) abandon(ctx context.Context) error {
	close(s.abandoned)
	if s.program != nil {
		s.program.kill()
		<-s.program.ended
	}
	lease := s.Lease
	s.Lease, s.Runner, s.Desktop, s.program = nil, nil, nil, nil
	return s.release(ctx, lease)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// spec describes the sandbox under the run's conditions. The desktop starts last: its
// programs need the time zone, and the kits' hooks must not run beside a virtual clock.
func (s *Session) spec(a *App) sandbox.Spec {
	c := s.Trace.Run.Conditions
	spec := sandbox.Spec{
		Request: s.request(a), Loaded: s.options.Kits, Hidden: s.options.Hidden, Env: s.options.Env, DesktopLast: true,
		Folders: s.options.Folders, Include: s.included(a), Hide: s.options.Hide, Protected: s.options.Protected,
		Desktop: &agentbox.DesktopOptions{Width: a.Screen.Width, Height: a.Screen.Height, NoGL: !a.GL, Plain: c.Desktop == 0},
	}
	if c.Virtual() {
		spec.Desktop.Clock = &agentbox.Clock{Date: c.Date, Seed: c.Seed}
	}
	if zone := zoneVariable(c.Date); zone != nil {
		spec.Env = slices.Concat(zone, spec.Env)
		spec.Request.Image.Packages = append(spec.Request.Image.Packages, zonePackage)
	}
	if c.Release != "" && spec.Request.Image.Base == "" {
		spec.Request.Image.Base = image.Base + ":" + c.Release
	}
	return spec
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
		if a.singleFile {
			mount.Target, mount.Access = path.Join(appDir, a.Command), agentbox.ReadOnly
		}
		r.Dir, r.Mounts = appDir, append(slices.Clip(r.Mounts), mount)
	}
	return r
}

func (s *Session) startApp(ctx context.Context, a *App, mounts []agentbox.Mount) error {
	for _, to := range slices.Sorted(maps.Keys(a.Files)) {
		const install = `mkdir -p "${2%/*}" && cp -RLT "$1" "$2" && chmod -R u+w "$2"`
		if _, err := s.Runner.Output(ctx, "sh", "-c", install, "sh", path.Join(appDir, a.Files[to]), path.Join(homeDir, to)); err != nil {
			return fmt.Errorf("put %s into the home folder: %w", a.Files[to], err)
		}
	}
	if c := s.Trace.Run.Conditions; !c.Virtual() && c.Desktop > 0 {
		if err := s.fixFileTimes(ctx, mounts); err != nil {
			return err
		}
	}
	if err := s.startProgram(a); err != nil {
		return err
	}
	return s.awaitWindow(ctx, a)
}

// describeBuild records what a replay needs to tell drift from a regression.
func (s *Session) describeBuild(ctx context.Context, built agentbox.Image) error {
	if a := s.options.App; a != nil {
		s.Trace.Run.Digest = a.Digest(s.options.hidden())
	}
	versions, err := s.options.Pool.Packages(ctx, built)
	if err != nil {
		return err
	}
	if err := s.Trace.Packages(versions); err != nil {
		return err
	}
	return s.Trace.Save()
}
