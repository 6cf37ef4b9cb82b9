//go:build linux

package process

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/wire"
)

// Delegate runs a program on behalf of the workload's process with the id caller, and returns
// its exit status. The program uses the caller's streams, and counts as part of the caller's
// command. It gets each signal from signals, and is killed if that channel is closed.
func (t *Table) Delegate(caller int, request wire.Command, stdio [3]int, signals <-chan unix.Signal) (int, error) {
	tag := readTag(caller)
	if tag == 0 {
		return 0, errors.New("the caller has gone")
	}
	program, err := t.program(request)
	if err != nil {
		return 0, err
	}
	program.Stdio = stdio
	child, err := t.spawn(program, request.User, tag)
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
