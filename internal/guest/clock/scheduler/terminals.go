//go:build linux

package scheduler

import (
	"slices"

	"golang.org/x/sys/unix"
)

// A terminal is the master of a pseudo-terminal. The kernel moves data between the two ends in
// the background, unless the receiving end is polled.
type terminal struct {
	owner *process
	fd    int
}

func (t *thread) watchTerminal(fd int64) {
	if fd >= 0 {
		t.s.terminals = append(t.s.terminals, terminal{t.process, int(fd)})
	}
}

// flushTerminals makes the kernel deliver the data written to terminals, and reports whether
// there is any terminal.
func (s *scheduler) flushTerminals() bool {
	if len(s.terminals) == 0 {
		return false
	}
	flush := func(p *process, number int) (isTerminal bool) {
		fd := p.borrow(number)
		defer closeFD(fd)
		if _, err := unix.IoctlGetTermios(fd, unix.TCGETS); err != nil {
			return false
		}
		poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return true
	}
	for _, p := range s.processes { // the programs' ends first, since input is echoed to the master
		flush(p, 0)
	}
	s.terminals = slices.DeleteFunc(s.terminals, func(t terminal) bool { return !flush(t.owner, t.fd) })
	return true
}
