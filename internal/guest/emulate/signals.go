//go:build linux

package emulate

import (
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/seccomp"
)

// restartCalls is SA_RESTART.
const restartCalls = 0x10000000

// childSignal is rt_sigaction for SIGCHLD.
//
// A signal can interrupt a call that waits for its turn here, which then fails with EINTR unless
// the handler has SA_RESTART. Dash and BusyBox catch SIGCHLD without it, so `[ -d /etc ]` would
// be false whenever a job ended. They are given the flag, which bash has. Other programs
// are not, since they may count on the signal to end a read.
func (e *Emulator) childSignal(c *seccomp.Call) seccomp.Reply {
	var program [unix.PathMax]byte
	n, _ := unix.Readlinkat(e.proc, strconv.Itoa(c.PID)+"/exe", program[:])
	if name := filepath.Base(string(program[:max(n, 0)])); name != "dash" && name != "busybox" {
		return proceed
	}
	// This is the C library's copy of the action, not the program's own.
	var action struct{ handler, flags uint64 }
	if read(c, c.Args[1], &action) == nil {
		action.flags |= restartCalls
		_ = write(c, c.Args[1], &action)
	}
	return proceed
}
