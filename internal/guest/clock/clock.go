//go:build linux

// Package clock is the guest's end of the virtual clock. It asks the scheduler, a process of
// the workload, to start programs and to move time on, and trusts its answers no more than it
// trusts the workload.
package clock

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/clock/scheduler"
	"github.com/agentbox/agentbox/internal/guest/spawn"
	"github.com/agentbox/agentbox/internal/sys/unixsock"
	"github.com/agentbox/agentbox/internal/wire"
)

var errStopped = errors.New("the virtual clock has stopped")

// A Clock is safe for concurrent use. Between its calls, every program on it stands still.
type Clock struct {
	conn *net.UnixConn
	// turn is held for each exchange with the scheduler, and guards unsettled.
	turn      chan struct{}
	unsettled bool // a program has been started that has not run yet

	mu       sync.Mutex
	state    wire.ClockState
	children map[int]*spawn.Child
}

// New starts the clock of the scheduler at the other end of conn, which it takes over.
func New(conn *net.UnixConn, settings wire.Clock) (*Clock, error) {
	c := &Clock{conn: conn, turn: make(chan struct{}, 1), children: map[int]*spawn.Child{}}
	if _, err := c.exchange(settings, nil); err != nil {
		return nil, err
	}
	if reason := c.State().Untraceable; reason != "" {
		c.Close()
		return nil, errors.New(reason)
	}
	return c, nil
}

// Close ends the scheduler, and with it every program on the clock.
func (c *Clock) Close() {
	c.conn.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	for id := range c.children {
		c.ended(id, unix.WaitStatus(unix.SIGKILL))
	}
}

// State returns what the scheduler last said.
func (c *Clock) State() wire.ClockState {
	c.mu.Lock()
	defer c.mu.Unlock()
	state := c.state
	state.Exited = slices.Clone(state.Exited)
	return state
}

// Start puts a program on the clock. It first runs in the next call of any other method.
func (c *Clock) Start(id int, program spawn.Program, how wire.OnClock) (*spawn.Child, error) {
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	var stdio []*os.File
	defer func() { unixsock.Close(stdio) }()
	for _, fd := range program.Stdio {
		own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return nil, err
		}
		stdio = append(stdio, os.NewFile(uintptr(own), "stream"))
	}
	reply, err := c.exchange(scheduler.Request{Start: &scheduler.Command{
		ID: id, Path: program.Path, Dir: program.Dir, Args: program.Args, Env: program.Env,
		Server: how == wire.AsServer, Aligned: how != wire.AsService,
	}}, stdio)
	if err != nil {
		return nil, err
	}
	if reply.Errno != 0 {
		return nil, &spawn.StepError{Step: spawn.Execute, Err: reply.Errno}
	}
	c.unsettled = true
	child := &spawn.Child{PID: reply.PID, Done: make(chan struct{})}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.children[id] = child
	return child, nil
}

// Has reports whether a command was started on the clock.
func (c *Clock) Has(id int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.children[id] != nil || slices.Contains(c.state.Exited, id)
}

// Signal sends a signal to a command. SIGKILL ends all that it has started.
func (c *Clock) Signal(id int, signal unix.Signal) error {
	_, err := c.request(context.Background(), nil, scheduler.Request{Signal: &scheduler.Signal{ID: id, Signal: signal}})
	if errors.Is(err, errStopped) {
		return nil // the command was killed when the clock stopped
	}
	return err
}

// Do calls send, unless that is nil, while the programs stand still. It then
// lets them run until they have nothing left to do at this instant.
func (c *Clock) Do(ctx context.Context, send func()) error {
	_, err := c.request(ctx, send, scheduler.Request{})
	return err
}

// Advance moves the clock towards an instant. If it stops at the end of a frame
// in which the screen may have changed, it reports that.
func (c *Clock) Advance(ctx context.Context, to time.Duration) (drawn bool, err error) {
	reply, err := c.request(ctx, nil, scheduler.Request{Until: to})
	return reply.Drawn, err
}

// request calls first, unless that is nil, and sends the request. It returns early when ctx
// ends, but holds the turn until the scheduler has answered.
func (c *Clock) request(ctx context.Context, first func(), request scheduler.Request) (scheduler.Reply, error) {
	select {
	case c.turn <- struct{}{}:
	case <-ctx.Done():
		return scheduler.Reply{}, ctx.Err()
	}
	var reply scheduler.Reply
	done := make(chan error, 1)
	go func() {
		defer func() { <-c.turn }()
		var err error
		if first != nil {
			if c.unsettled {
				_, _ = c.exchange(scheduler.Request{}, nil) // if it fails, so does the next
			}
			first()
		}
		reply, err = c.exchange(request, nil)
		c.unsettled = false
		done <- err
	}()
	select {
	case err := <-done:
		return reply, err
	case <-ctx.Done():
		return scheduler.Reply{}, ctx.Err()
	}
}

func (c *Clock) exchange(request any, files []*os.File) (reply scheduler.Reply, err error) {
	if err = unixsock.Send(c.conn, request, files); err == nil {
		_, err = unixsock.Receive(c.conn, &reply, 0)
	}
	if err != nil {
		c.Close()
		return reply, fmt.Errorf("%w: %w", errStopped, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state.Now, c.state.Untraceable = reply.Now, reply.Untraceable
	c.state.Notices = reply.Notices[:min(len(reply.Notices), wire.MaxNotices)]
	for _, exit := range reply.Exits {
		c.ended(exit.ID, exit.Status)
	}
	return reply, nil
}

// ended records a command's exit. The caller holds c.mu.
func (c *Clock) ended(id int, status unix.WaitStatus) {
	if child := c.children[id]; child != nil {
		delete(c.children, id)
		child.Status, c.state.Exited = status, append(c.state.Exited, id)
		close(child.Done)
	}
}
