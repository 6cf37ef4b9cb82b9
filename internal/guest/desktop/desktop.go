// Package desktop is the guest's screen, keyboard and pointer. It starts Xvfb
// and Openbox as part of the workload, in real or virtual time, and then talks X11 itself.
//
// It touches no file, and trusts nothing that the X server says.
package desktop

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/guest/x11"
	"github.com/agentbox/agentbox/internal/wire"
)

// A Workload runs programs in the sandbox. They must share the caller's network
// and IPC namespaces.
type Workload interface {
	// Start starts c, and returns a way to wait for its exit. The end of ctx kills it.
	Start(ctx context.Context, c wire.Command, stdout, stderr io.Writer) (wait func() wire.Exit, err error)
	// StartClock starts the virtual clock that later commands can ask for, until life ends.
	StartClock(life context.Context, settings wire.Clock) (Clock, error)
	// Setenv adds NAME=value pairs to the environment of later commands.
	Setenv(env []string)
}

// Handlers returns the desktop's operations, which all of a guest's streams share. Nothing is
// started until the host asks.
func Handlers(w Workload, busy Busy) wire.Handlers {
	s := &service{workload: w, busy: busy}
	return wire.Handlers{
		wire.OpDesktop: wire.Unary(s.start),
		wire.OpObserve: s.observe,
		wire.OpAct: unary(s, func(d *display, ctx context.Context, a action.Action) (time.Duration, error) {
			return d.input.act(ctx, a)
		}),
		wire.OpAdvance: unary(s, (*display).advanceTo),
		wire.OpPace:    unary(s, (*display).setPace),
		wire.OpRelease: unary(s, func(d *display, ctx context.Context, _ struct{}) (any, error) {
			return nil, d.input.release(ctx)
		}),
		wire.OpAwaitWindow: unary(s, (*display).awaitWindow),
		wire.OpWindows: unary(s, func(d *display, ctx context.Context, _ struct{}) (wire.Windows, error) {
			return d.listWindows(ctx)
		}),
	}
}

type service struct {
	workload Workload
	busy     Busy
	starting sync.Mutex
	display  atomic.Pointer[display] // the latest, which may have stopped
}

func (s *service) start(ctx context.Context, request wire.Desktop) (wire.Started, error) {
	s.starting.Lock()
	defer s.starting.Unlock()
	d := s.display.Load()
	if d == nil || closed(d.x.Done()) {
		if request.Existing {
			return wire.Started{}, nil
		}
		if !request.Valid() {
			return wire.Started{}, fmt.Errorf("no screen can be %dx%d", request.Width, request.Height)
		}
		var err error
		d, err = launch(ctx, s.workload, request)
		if refused, is := errors.AsType[noClockError](err); is {
			return wire.Started{NoClock: refused.Error()}, nil
		} else if err != nil {
			return wire.Started{}, err
		}
		s.display.Store(d)
	}
	return wire.Started{Screen: wire.Screen{Width: d.x.Width, Height: d.x.Height}, Virtual: d.virtual != nil}, nil
}

// withDisplay runs f on the display. If the X server has stopped, the error says why.
func (s *service) withDisplay(f func(*display) error) error {
	d := s.display.Load()
	if d == nil {
		return errors.New("the desktop has not been started")
	}
	err := f(d)
	if errors.Is(err, x11.ErrClosed) {
		<-d.server.done
		return fmt.Errorf("the desktop has stopped: %w", d.server.failure)
	}
	return err
}

func unary[Request, Reply any](s *service, serve func(*display, context.Context, Request) (Reply, error)) wire.Handler {
	return wire.Unary(func(ctx context.Context, request Request) (reply Reply, err error) {
		err = s.withDisplay(func(d *display) (err error) {
			reply, err = serve(d, ctx, request)
			return err
		})
		return reply, err
	})
}

func (s *service) observe(ctx context.Context, c *wire.Call) error {
	var request wire.Observe
	if err := c.Receive(&request); err != nil {
		return err
	}
	return s.withDisplay(func(d *display) error {
		view, strips, err := d.observe(c.Watch(ctx), s.busy, request)
		if err != nil {
			return err
		}
		if err := c.Send(view); err != nil || len(strips) == 0 {
			return err
		}
		if _, err := c.Writer().Write(strips); err != nil {
			return err
		}
		return c.Writer().Close()
	})
}
