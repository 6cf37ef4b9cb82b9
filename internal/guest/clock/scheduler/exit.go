//go:build linux

package scheduler

import (
	"slices"

	"golang.org/x/sys/unix"
)

// reaped records the exit of a thread. The kernel reports a process's first thread last, so
// its exit is that of the process.
func (s *scheduler) reaped(tid int, status unix.WaitStatus) {
	delete(s.early, tid)
	if t := s.byID[tid]; t != nil {
		s.forget(t)
	}
	i := slices.IndexFunc(s.processes, func(p *process) bool { return p.pid == tid })
	if i < 0 {
		return
	}
	p := s.processes[i]
	s.processes = slices.Delete(s.processes, i, i+1)
	closeFD(p.pidfd)
	p.pidfd = -1
	s.dropTimers(p, func(*timer) bool { return true })
	p.releaseVforker()
	if p.command.pid == tid {
		p.command.pid = 0
		s.report.Exits = append(s.report.Exits, Exit{ID: p.command.ID, Status: status})
	}
}

func (s *scheduler) forget(t *thread) {
	if t.wait != nil {
		t.wait.release()
	}
	t.dead, t.wait = true, nil
	delete(s.byID, t.tid)
	t.threads = remove(t.threads, t)
	s.threads, s.queue, s.futexes = remove(s.threads, t), remove(s.queue, t), remove(s.futexes, t)
}

// reapDying waits for every process that is being killed to exit, so that no thread runs while
// that process's files are half closed. It then wakes the threads that wait for an exit. Every
// thread must be stopped.
func (s *scheduler) reapDying() {
	for slices.ContainsFunc(s.processes, (*process).dying) {
		switch tid, status, errno := wait4(-1, 0); {
		case errno == unix.EINTR:
		case errno != 0:
			return
		default:
			s.noteOther(tid, status)
		}
	}
	s.collect() // the orphans of those that have died
	s.wakeJoiners()
	s.wakeParents()
}

// collect handles every wait status that the kernel has ready, and reports whether there was
// any.
func (s *scheduler) collect() (found bool) {
	for {
		tid, status, errno := wait4(-1, unix.WNOHANG)
		if errno != 0 || tid == 0 {
			return found
		}
		s.noteOther(tid, status)
		found = true
	}
}

// dying reports whether the process is being killed. It relies on ptrace, which refuses a
// stopped thread from the moment that it is sent SIGKILL.
func (p *process) dying() bool {
	t := p.stoppedThread()
	return len(p.threads) == 0 || t != nil && !t.loadRegisters()
}

// leaderExited handles the exit of a process's first thread, which the kernel does not report
// while other threads live.
func (t *thread) leaderExited() {
	others := remove(slices.Clone(t.threads), t)
	if len(others) == 0 || !others[0].loadRegisters() {
		return // the whole process is ending
	}
	t.s.forget(t)
	if pidfd, err := unix.PidfdOpen(others[0].tid, unix.O_EXCL); err == nil { // PIDFD_THREAD, since Linux 6.9
		closeFD(t.pidfd)
		t.pidfd = pidfd
	} else {
		t.s.report.Untraceable = t.name() + " ends its first thread before the others"
	}
}

// wakeParents wakes every thread that waits for a child, so that it checks again.
func (s *scheduler) wakeParents() {
	for _, t := range s.threads {
		if t.parked() && t.wait.child {
			s.wake(t, ready)
		}
	}
}
