//go:build linux

package scheduler

import (
	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/procfile"
)

// Opening a FIFO blocks until another thread is inside the kernel, opening the other end. So
// this is the only wait that is left to the kernel.

// waitInKernel lets the thread's call go on, and parks the thread until it has returned.
func (t *thread) waitInKernel() {
	t.opensFIFO = false
	_ = t.control(unix.PTRACE_SYSCALL, 0)
	t.park(&wait{deadline: never, ignoreSignals: true, inKernel: true})
	t.checkKernelWait()
}

// checkKernelWait returns once the thread is asleep in its call, or has come out of it.
func (t *thread) checkKernelWait() {
	for !t.s.early[t.tid] {
		if procfile.ParseStat(t.proc("stat")).State == "S" {
			return
		}
		tid, status, errno := wait4(-1, unix.WNOHANG)
		if errno != 0 {
			return
		} else if tid == 0 {
			_ = unix.Nanosleep(&unix.Timespec{Nsec: 20_000}, nil)
		} else if t.s.noteOther(tid, status); t.dead {
			t.s.reapDying()
			return
		}
	}
	delete(t.s.early, t.tid)
	t.wait.inKernel = false
	t.s.wake(t, ready)
}

// stoppedThread returns a thread through which ptrace can inspect the process, or nil.
func (p *process) stoppedThread() *thread {
	for _, t := range p.threads {
		if t.wait == nil || !t.wait.inKernel {
			return t
		}
	}
	return nil
}
