//go:build linux

package scheduler

import (
	"slices"

	"golang.org/x/sys/unix"
)

// reaped records the end of a thread. That of a process's first thread is
// reported last, and is the end of the process.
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
	giveBack(p.pidfd)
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

// buryDead waits for the end of every process that is being killed, so that no
// thread runs while its files are half closed. It then wakes those who waited
// for an end. Every thread must be stopped.
func (s *scheduler) buryDead() {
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

// collect takes every report that the kernel has ready, and says whether there was any.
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

// dying relies on ptrace, which refuses a stopped thread from the moment that it is sent SIGKILL.
func (p *process) dying() bool {
	t := p.stoppedThread()
	return len(p.threads) == 0 || t != nil && !t.loadRegisters()
}

// leaderExited is for a process's first thread, whose end is not reported while others live.
func (t *thread) leaderExited() {
	others := remove(slices.Clone(t.threads), t)
	if len(others) == 0 || !others[0].loadRegisters() {
		return // the whole process is ending
	}
	t.s.forget(t)
	if pidfd, err := unix.PidfdOpen(others[0].tid, unix.O_EXCL); err == nil { // PIDFD_THREAD, since Linux 6.9
		giveBack(t.pidfd)
		t.pidfd = pidfd
	} else {
		t.s.report.Untraceable = t.name() + " ends its first thread before the others"
	}
}

// wakeParents lets every thread that waits for a child look again.
func (s *scheduler) wakeParents() {
	for _, t := range s.threads {
		if t.parked() && t.wait.child {
			s.wake(t, ready)
		}
	}
}
