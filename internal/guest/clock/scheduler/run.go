//go:build linux

package scheduler

import (
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	traceOptions = unix.PTRACE_O_TRACESECCOMP | unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_EXITKILL |
		unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACEEXEC
	// callStop is the signal that a thread seems to stop with, at either end of a system call.
	callStop = unix.SIGTRAP | 0x80
)

// run gives a thread its turn, which lasts until it is parked or dead.
func (s *scheduler) run(t *thread) {
	retried := t.wait != nil && t.wait.retry
	if t.wait != nil && !t.endWait() {
		return
	}
	if !t.command.Server {
		s.clientRan = true
	} else if s.clientRan {
		s.drawn = true
	}
	s.cpu.pin(t)
	s.library.Allow(readsPerTurn)
	events := 0
	for !t.dead && t.wait == nil {
		t.resume()
		if status, alive := s.await(t); alive {
			t.stopped(status)
		}
		events++
	}
	// It is no progress if a thread went straight back to the same wait, or if the X server ran
	// to have the screen read.
	if again := retried && events == 1 && t.wait != nil && t.wait.retry; !again && !t.command.Server {
		s.progress++
	}
	if t.dead {
		s.reapDying()
	} else {
		t.wait.progress = s.progress
	}
}

func (t *thread) resume() {
	request := unix.PTRACE_CONT
	if t.after != nil {
		request = unix.PTRACE_SYSCALL
	}
	_ = t.control(request, uintptr(t.signal))
	t.signal = 0
}

// await returns the next stop of a thread that has been resumed, or false at its death.
func (s *scheduler) await(t *thread) (_ unix.WaitStatus, alive bool) {
	for t.watch.begin(); !t.dead; {
		tid, status, errno := wait4(-1, 0)
		switch {
		case errno == unix.EINTR:
			t.inspect()
		case errno != 0:
			s.forget(t)
		case status.Stopped() && event(status) == unix.PTRACE_EVENT_EXEC && tid != t.tid:
			s.becomeLeader(t)
			return status, true
		case status.Stopped() && tid == t.tid:
			return status, true
		default:
			s.noteOther(tid, status)
		}
	}
	return 0, false
}

// noteOther records the status of a thread whose turn it is not: its exit, or a stop to be
// handled later.
func (s *scheduler) noteOther(tid int, status unix.WaitStatus) {
	if status.Stopped() {
		s.early[tid] = true
	} else {
		s.reaped(tid, status)
	}
}

func wait4(pid, options int) (tid int, status unix.WaitStatus, errno unix.Errno) {
	result, _, errno := unix.RawSyscall6(unix.SYS_WAIT4, uintptr(pid), uintptr(unsafe.Pointer(&status)), uintptr(options|unix.WALL), 0, 0, 0)
	return int(result), status, errno
}

// waitFor returns the next change in the state of one thread.
func waitFor(tid, options int) (_ unix.WaitStatus, exists bool) {
	for {
		if _, status, errno := wait4(tid, options); errno != unix.EINTR {
			return status, errno == 0
		}
	}
}

func event(status unix.WaitStatus) int { return int(status >> 16) }

// stopped deals with one stop of the thread whose turn it is.
func (t *thread) stopped(status unix.WaitStatus) {
	blocked := t.watch.takeBlocked()
	switch signal := status.StopSignal(); event(status) {
	case unix.PTRACE_EVENT_SECCOMP:
		if t.loadRegisters() {
			t.call = t.regs.call()
			if handle := handlers[t.call.number]; handle != nil {
				t.countCall(handle)
			}
		}
	case unix.PTRACE_EVENT_CLONE, unix.PTRACE_EVENT_FORK, unix.PTRACE_EVENT_VFORK:
		t.adoptChild(event(status) == unix.PTRACE_EVENT_VFORK)
	case unix.PTRACE_EVENT_EXEC:
		t.after = func(int64) { t.beginProgram() }
	case unix.PTRACE_EVENT_STOP:
		if signal != unix.SIGTRAP {
			t.groupStop()
		} else if t.loadRegisters() {
			t.interrupted(blocked)
		}
	default:
		if signal != callStop {
			t.signalled(signal)
		} else if after := t.after; after != nil && t.loadRegisters() {
			t.after = nil
			after(t.regs.result())
			if blocked != nil { // this stop consumed the PTRACE_INTERRUPT, so send another
				t.watch.blocked = blocked
				_ = t.control(unix.PTRACE_INTERRUPT, 0)
			}
		}
	}
}

// adoptChild queues the thread or process that t has just made.
func (t *thread) adoptChild(vfork bool) {
	s, tid := t.s, t.eventMessage()
	if tid == 0 {
		return
	}
	if !s.early[tid] {
		if status, exists := waitFor(tid, 0); !exists || !status.Stopped() {
			return
		}
	}
	delete(s.early, tid)
	p := t.process
	if unix.Tgkill(t.pid, tid, 0) == unix.ESRCH {
		t.children++
		p = s.newProcess(tid, t.command, derive(t.key, t.children))
		p.library, p.signalfd, p.faultAction = t.library, t.signalfd, t.faultAction
		p.randomFDs, p.displays = slices.Clone(t.randomFDs), slices.Clone(t.displays)
	}
	s.newThread(p, tid).cpu = t.cpu
	if vfork && p != t.process {
		p.vforker = t
		t.park(&wait{deadline: never, ignoreSignals: true})
	}
}

func (s *scheduler) newProcess(pid int, c *command, key uint64) *process {
	p := &process{pid: pid, command: c, key: key}
	p.pidfd, _ = unix.PidfdOpen(pid, 0) // fails only if it has been killed
	s.processes = append(s.processes, p)
	return p
}

func (s *scheduler) newThread(p *process, tid int) *thread {
	t := &thread{process: p, s: s, tid: tid, cpu: -1}
	p.threads, s.threads, s.queue = append(p.threads, t), append(s.threads, t), append(s.queue, t)
	s.byID[tid] = t
	return t
}

// becomeLeader gives a thread that has run a new program the id of its process, as the kernel has.
func (s *scheduler) becomeLeader(t *thread) {
	if leader := s.byID[t.pid]; leader != nil {
		s.forget(leader)
	}
	delete(s.byID, t.tid)
	t.tid, s.byID[t.pid] = t.pid, t
}

// releaseVforker wakes the parent that vfork suspended until p exits or executes a program.
func (p *process) releaseVforker() {
	if parent := p.vforker; parent != nil && !parent.dead {
		parent.s.wake(parent, ready)
	}
	p.vforker = nil
}
