//go:build linux

package process

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/account"
	"github.com/agentbox/agentbox/internal/wire"
)

// Delegate runs a program on behalf of the workload's process with the id caller, and returns
// its exit status. The program uses the caller's streams, and counts as part of the caller's
// command. It gets each signal from signals, and is killed if that channel is closed.
// If the request has a Terminal, the first stream becomes its controlling terminal.
func (t *Table) Delegate(caller int, request wire.Command, stdio [3]int, signals <-chan unix.Signal) (int, error) {
	tag := readTag(caller)
	if tag == 0 {
		return 0, errors.New("the caller has gone")
	}
	program, user, err := t.program(request)
	if err != nil {
		return 0, err
	}
	if program.Stdio, program.Terminal = stdio, request.Terminal != nil; program.Terminal {
		// The user must own its terminal to open it by name. Few programs do, so a failure is ignored.
		_ = t.place.As(account.Root(), func() error { return unix.Fchown(stdio[0], t.realUID(user), -1) })
	}
	child, err := t.spawn(program, user, tag)
	if err != nil {
		return 0, err
	}
	for {
		select {
		case <-child.Done:
			code, _ := status(child.Status)
			return code, nil
		case signal, open := <-signals:
			if !open {
				signal, signals = unix.SIGKILL, nil
			}
			_ = unix.Kill(-child.PID, signal)
		}
	}
}

func (t *Table) realUID(user account.Account) int {
	if user.IsAgent() {
		return t.place.AgentUID
	}
	return user.UID
}
