package session

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/sandbox/live"
	"github.com/agentbox/agentbox/internal/wire/film"
)

// ErrFinished is why a session's Context ends after a done action or Close.
var ErrFinished = errors.New("the run has finished")

// A Session is a desktop whose every step is recorded. It is safe for
// concurrent use, and must be closed.
type Session struct {
	Trace *trace.Writer
	// These are set by Launch. Lease stays nil in a session made by Attach.
	Lease   *agentbox.Lease
	Runner  *agentbox.Runner
	Desktop *agentbox.Desktop

	options   Options
	ctx       context.Context
	end       context.CancelCauseFunc
	program   *program                     // nil without an application
	abandoned chan struct{}                // closed if the sandbox is given up for one in real time
	refused   atomic.Bool                  // the gateway has refused the sandbox something
	folders   atomic.Pointer[live.Folders] // nil without any
	onFolders *live.Session
	secrets   secrets
	pacing    pacing
	closing   sync.Once
	closed    error

	// lock is held by whoever acts, writes the trace or uses the fields below it.
	// It is a channel, so that waiting for it can be cancelled.
	lock        chan struct{}
	stillMoving bool      // the screen did not come to rest after the last step
	firstFilm   film.Film // up to the first screenshot, in virtual time

	mu     sync.Mutex
	steps  []trace.Step // only ever appended to
	screen trace.Observation
	png    []byte
	person person
}

// Open begins the record of a run, whose sandbox is then made by Launch.
func Open(o Options) (*Session, error) {
	s := &Session{options: o, lock: make(chan struct{}, 1)}
	run := o.Run
	if o.Kits != nil {
		for _, value := range o.Kits.Secrets {
			s.secrets.add(value)
		}
	}
	for _, pair := range o.Env {
		name, value, _ := strings.Cut(pair, "=")
		run.Env = append(run.Env, name)
		s.secrets.add(value)
	}
	slices.Sort(run.Env)
	run.Env, run.Task = slices.Compact(run.Env), s.secrets.hide(run.Task)
	run.Kits = o.DescribeKits()
	var err error
	if o.App != nil {
		run.Application, run.Hidden = o.App.Path, o.App.within(o.hidden())
		if run.Manifest, err = json.Marshal(o.App.Manifest); err != nil {
			return nil, err
		}
	}
	if o.Root == "" {
		o.Root = trace.Root
	}
	if s.Trace, err = trace.Create(o.Root, run); err != nil {
		return nil, err
	}
	s.ctx, s.end = context.WithCancelCause(context.Background())
	return s, nil
}

// Start is Open and Launch. A failure is recorded as the run's end. The session
// outlives ctx.
func Start(ctx context.Context, o Options) (*Session, error) {
	return openAnd(o, func(s *Session) error { return s.Launch(ctx) })
}

// Attach records what is done at the running desktop of someone else's sandbox,
// which Close leaves as it is.
func Attach(ctx context.Context, runner *agentbox.Runner, o Options) (*Session, error) {
	return openAnd(o, func(s *Session) (err error) {
		s.Runner = runner
		if s.Desktop, err = runner.Desktop(ctx, agentbox.DesktopOptions{Existing: true}); err != nil {
			return err
		}
		_, err = s.Look(ctx)
		return err
	})
}

func openAnd(o Options, start func(*Session) error) (*Session, error) {
	s, err := Open(o)
	if err != nil {
		return nil, err
	}
	if err := start(s); err != nil {
		return nil, errors.Join(err, s.Close(s.Outcome(err)))
	}
	return s, nil
}

// Context ends when the run cannot go on. Its cause is ErrFinished, an error
// that matches ErrCrashed, or the reason why the sandbox is gone.
func (s *Session) Context() context.Context { return s.ctx }

// Bind returns a context that ends with ctx or with the session's, whichever
// is first, and has its cause.
func (s *Session) Bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if s.ctx.Err() != nil {
		cancel(context.Cause(s.ctx))
	}
	stop := context.AfterFunc(s.ctx, func() { cancel(context.Cause(s.ctx)) })
	return ctx, func() { stop(); cancel(nil) }
}

// Screen returns the latest recorded observation and its PNG.
func (s *Session) Screen() (trace.Observation, []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.screen, s.png
}

// History returns the steps so far, which must not be changed.
func (s *Session) History() []trace.Step {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clip(s.steps)
}

// Logs returns the last few kilobytes of the application's output.
func (s *Session) Logs() string {
	const each = 2 << 10
	return strings.ToValidUTF8(s.Trace.Stdout.Recent(each)+s.Trace.Stderr.Recent(each), "")
}

// Hide returns text without the values that are kept out of the trace.
func (s *Session) Hide(text string) string { return s.secrets.hide(text) }

// exclusively calls work with the lock held, unless the run is over by then.
func (s *Session) exclusively(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := s.Bind(ctx)
	defer cancel()
	select {
	case s.lock <- struct{}{}:
		defer func() { <-s.lock }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	return s.explain(ctx, work(ctx))
}

// explain returns why ctx or the lease has ended, if one has, since err is then only a symptom.
func (s *Session) explain(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case s.Lease != nil && s.Runner == nil && errors.Is(s.Lease.Err(), agentbox.ErrReleased):
		return err // the lease was released because of this error
	case s.Lease != nil && s.Lease.Err() != nil:
		return s.Lease.Err()
	}
	return err
}
