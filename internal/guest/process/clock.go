//go:build linux

package process

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/account"
	"github.com/agentbox/agentbox/internal/guest/clock"
	"github.com/agentbox/agentbox/internal/guest/spawn"
	"github.com/agentbox/agentbox/internal/sys/unixsock"
	"github.com/agentbox/agentbox/internal/wire"
)

// StartClock starts the virtual clock that later commands can ask for. It lasts until life ends.
func (t *Table) StartClock(life context.Context, settings wire.Clock) (*clock.Clock, error) {
	conn, theirs, err := unixsock.Pair()
	if err != nil {
		return nil, err
	}
	err = t.startScheduler(int(theirs.Fd()))
	theirs.Close()
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("start the scheduler: %w", err)
	}
	c, err := clock.New(conn, settings)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(life, c.Close)
	t.clock.Store(c)
	return c, nil
}

func (t *Table) startScheduler(socket int) error {
	null, err := unix.Open(os.DevNull, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(null)
	program := spawn.Program{Path: t.place.Program, Args: []string{"agentbox-guest", "scheduler"}, Dir: "/", Stdio: [3]int{socket, null, null}}
	_, err = t.spawn(program, account.Agent(), tagOf(t.newID()))
	return err
}

// startOnClock starts a command on the virtual clock, where spawn would start it in real time.
func (t *Table) startOnClock(c *command, program spawn.Program, user account.Account, request wire.Command) (*spawn.Child, error) {
	switch c.clock = t.clock.Load(); {
	case c.clock == nil:
		return nil, errors.New("the desktop has no virtual clock")
	case !user.IsAgent() || request.Terminal != nil || request.Input:
		return nil, errors.New("a command on the virtual clock is the agent's, and has no terminal and no input")
	}
	child, err := c.clock.Start(c.ID, program, request.Clock)
	return child, explainStart(err, program)
}
