//go:build linux

package users

import (
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/seccomp"
	"github.com/agentbox/agentbox/internal/guest/spawn"
)

// stepTimeout ends the wait for a thread that has gone without a report, as a leader does
// when another thread executes a program.
const stepTimeout = 30 * time.Second

// A tracer has threads of the workload make system calls, since only a thread itself can change
// its ids. It attaches for the length of one call, or until the next exec where [tracee.awaitsExec] says so.
// All its work is on one thread, as ptrace demands.
type tracer struct {
	jobs    chan *job
	reports chan report
	current atomic.Int32 // the thread that is making calls
	atExec  func(*tracee) error

	waiting  map[int]*job // by thread, until that has stopped
	deferred []report
}

type report struct {
	tid    int
	status unix.WaitStatus
}

// A job runs in the place of an intercepted call, and gives it its result.
type job struct {
	call     *seccomp.Call
	run      func(*tracee) (uint64, error)
	accepted chan struct{}
	attached bool // the thread was awaiting its exec already
}

func newTracer(spawner *spawn.Spawner, atExec func(*tracee) error) *tracer {
	t := &tracer{jobs: make(chan *job), reports: make(chan report, 64), atExec: atExec, waiting: map[int]*job{}}
	spawner.Watch(func(tid int, status unix.WaitStatus) { t.reports <- report{tid, status} })
	go func() { // for as long as the guest lives
		runtime.LockOSThread()
		for {
			if len(t.deferred) == 0 {
				t.receive(nil)
				continue
			}
			next := t.deferred[0]
			t.deferred = t.deferred[1:]
			t.handle(next)
		}
	}()
	return t
}

// replace runs run in the place of a call. That fails for a thread that a debugger has attached to.
func (t *tracer) replace(c *seccomp.Call, run func(*tracee) (uint64, error)) seccomp.Reply {
	j := &job{call: c, run: run, accepted: make(chan struct{})}
	t.jobs <- j
	<-j.accepted
	return seccomp.Reply{Err: unix.EPERM} // a thread that was stopped gets run's result instead
}

// receive waits for one job or report. It takes jobs at any time, or the broker could
// not answer the calls of the job in progress.
func (t *tracer) receive(timeout <-chan time.Time) bool {
	select {
	case j := <-t.jobs:
		t.accept(j)
		close(j.accepted)
	case r := <-t.reports:
		t.deferred = append(t.deferred, r)
	case <-timeout:
		return false
	}
	return true
}

func (t *tracer) accept(j *job) {
	const options = unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_TRACEEXEC | unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK
	tid := j.call.PID
	j.attached = ptrace(unix.PTRACE_SEIZE, tid, 0, options) != nil
	// If it still waits, its next stop is at the end of the call. If a signal has ended the
	// call, it only has to be let go.
	if !j.call.Waiting() {
		if j.run = nil; j.attached {
			return
		}
	}
	if ptrace(unix.PTRACE_INTERRUPT, tid, 0, 0) == nil {
		t.waiting[tid] = j
	}
}

// await returns the next stop of one thread.
func (t *tracer) await(tid int) (unix.WaitStatus, error) {
	timeout := time.NewTimer(stepTimeout)
	defer timeout.Stop()
	for {
		if i := slices.IndexFunc(t.deferred, func(r report) bool { return r.tid == tid }); i >= 0 {
			status := t.deferred[i].status
			if t.deferred = slices.Delete(t.deferred, i, i+1); !status.Stopped() {
				return 0, errGone
			}
			return status, nil
		}
		if !t.receive(timeout.C) {
			return 0, errGone
		}
	}
}

func event(status unix.WaitStatus) int { return int(status >> 16) }

// signalOf returns the signal that a stop has kept from its thread, or 0.
func signalOf(status unix.WaitStatus) uintptr {
	if event(status) != 0 || status.StopSignal() == callStop {
		return 0
	}
	return uintptr(status.StopSignal())
}

// handle deals with a report. Requests fail only for a thread that has been killed.
func (t *tracer) handle(r report) {
	j := t.waiting[r.tid]
	delete(t.waiting, r.tid)
	thread := &tracee{tracer: t, tid: r.tid, signal: signalOf(r.status)}
	switch {
	case !r.status.Stopped():
		return
	case j != nil && j.run != nil:
		thread.awaitsExec = j.attached
		thread.replaceCall(j.call.Next, j.run)
	case j != nil:
	case event(r.status) == unix.PTRACE_EVENT_EXEC:
		thread.beforeProgram(t.atExec)
	case event(r.status) == unix.PTRACE_EVENT_STOP && r.status.StopSignal() != unix.SIGTRAP:
		_ = ptrace(unix.PTRACE_LISTEN, r.tid, 0, 0) // its process was stopped, and stays so until SIGCONT
		return
	default:
		thread.awaitsExec = true
	}
	if !thread.awaitsExec {
		_ = ptrace(unix.PTRACE_DETACH, r.tid, 0, thread.signal)
		return
	}
	if j != nil {
		_ = ptrace(unix.PTRACE_INTERRUPT, r.tid, 0, 0) // to learn whether its process was stopped meanwhile
	}
	_ = ptrace(unix.PTRACE_CONT, r.tid, 0, thread.signal)
}

func ptrace(request, tid int, address, data uintptr) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), address, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}
