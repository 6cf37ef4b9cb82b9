package wire

import (
	"context"
	"errors"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
)

// opStopping tells the end nearer the user why the sandbox is stopping by itself. It takes Error.
const opStopping Op = "stopping"

// statusKilled is what a shell reports of a command that got SIGKILL.
const statusKilled = 137

// Why a guest stops its sandbox. Both match [ErrClosed] too.
var (
	ErrDiskFull = stopReason("the sandbox was stopped before it filled the disk",
		"free some of that disk; a kept sandbox still starts, so `agentbox exec NAME rm FILE` works")
	ErrDiskLimit = stopReason("the sandbox was stopped for going over its disk limit",
		"it still starts, so delete files with `agentbox exec NAME rm FILE`, or raise --disk")
)

func stopReason(message, hint string) error {
	return fault.Exit(statusKilled, fault.Hint(stopError(message), hint))
}

type stopError string

func (e stopError) Error() string { return string(e) }
func (stopError) Unwrap() error   { return ErrClosed }

// Mute holds every call where it is until the session ends. A guest does this
// before it kills its workload, so that no command is reported as merely killed.
func (s *Session) Mute() { s.muted.Store(true) }

func (c *Call) waitIfMuted() {
	if c.session.muted.Load() && c.Op != opStopping {
		<-c.session.Done()
	}
}

// Announce gives the other end the reason why the sandbox is stopping, and
// returns once it has that. Its calls that fail from then on return the reason.
func (s *Session) Announce(ctx context.Context, reason error) {
	_ = s.Do(ctx, opStopping, describe(reason), nil) // an end that has gone needs no reason
}

// Stopping is closed once the other end has announced a reason.
func (s *Session) Stopping() <-chan struct{} { return s.stopping.Done() }

// Reason is what the other end has announced, or nil.
func (s *Session) Reason() error { return context.Cause(s.stopping) }

func (s *Session) noteReason(c *Call) error {
	_, payload, err := c.ReadFrame()
	if err != nil {
		return err
	}
	reason := parseError(payload)
	if !errors.Is(reason, ErrDiskFull) && !errors.Is(reason, ErrDiskLimit) {
		return errors.New("protocol error: no such reason to stop")
	}
	s.setReason(reason)
	return c.Send(struct{}{})
}

// A reasonRelay is the far side of a forwarded call. Before it reports a failure,
// it passes on the reason that its session was given.
type reasonRelay struct {
	Conn
	from, to *Session
}

func (r reasonRelay) Read(p []byte) (int, error) {
	n, err := r.Conn.Read(p)
	if reason := r.from.Reason(); err != nil && reason != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		r.to.Announce(ctx, reason)
	}
	return n, err
}
