//go:build linux

package scheduler

import (
	"time"

	"golang.org/x/sys/unix"
)

// maxPolled bounds what one call can make the scheduler allocate.
const maxPolled = 1 << 16

// A descriptorWait is a call of the families poll, select and epoll_wait.
type descriptorWait struct {
	fds     []unix.PollFd // with the thread's own descriptor numbers
	timeout time.Duration // negative for none
	mask    uint64        // the address of a signal mask, or 0
	// clear, if set, writes that nothing is ready.
	clear func()
	// remaining, if set, writes how much of the timeout is left.
	remaining func(time.Duration)
}

// nonBlocking reports whether a call has a zero timeout, and so can go straight to the kernel.
// Such a call counts as spinning.
func (t *thread) nonBlocking(timeout time.Duration) bool {
	if timeout == 0 {
		t.spin(1)
	}
	return timeout == 0
}

func (t *thread) awaitDescriptors(d descriptorWait) {
	w := &wait{deadline: t.deadline(d.timeout)}
	for _, fd := range d.fds {
		if fd.Fd < 0 {
			continue
		}
		if fd.Fd = int32(t.borrow(int(fd.Fd))); fd.Fd < 0 {
			w.release()
			return // let the kernel report the bad descriptor
		}
		w.fds = append(w.fds, fd)
	}
	tellRemaining := func() {
		if d.remaining != nil && d.timeout > 0 {
			d.remaining(t.s.left(w))
		}
	}
	w.onReady = func() {
		if d.remaining != nil && d.timeout > 0 { // or the kernel would write the remaining real time
			t.after = func(int64) { tellRemaining() }
		}
	}
	if len(w.fds) > 0 && t.canGoOn(w.fds) {
		w.release()
		w.onReady()
		return
	}
	w.onTimeout = func() {
		if d.clear != nil {
			d.clear()
		}
		tellRemaining()
		t.answer(0)
	}
	if mask, ok := load[uint64](t, d.mask); ok {
		w.mask, w.onSignal = &mask, w.onReady // only the kernel can swap the mask
	} else {
		w.onSignal = func() {
			tellRemaining()
			t.interrupt(w, restartIfUnhandled)
		}
	}
	t.park(w)
}

func milliseconds(ms int) time.Duration { return time.Duration(ms) * time.Millisecond }

func (t *thread) poll(timeout time.Duration, mask uint64) {
	count := uint32(t.arg(1))
	if t.nonBlocking(timeout) || count > maxPolled {
		return
	}
	fds := make([]unix.PollFd, count)
	if !t.read(t.arg(0), bytesOf(fds)) {
		return
	}
	t.awaitDescriptors(descriptorWait{fds: fds, timeout: timeout, mask: mask, clear: func() {
		for i := range fds {
			fds[i].Revents = 0
		}
		t.write(t.arg(0), bytesOf(fds))
	}})
}

func (t *thread) ppoll() {
	if timeout, ok := t.timespec(t.arg(2)); ok {
		t.poll(timeout, t.arg(3))
	}
}

func (t *thread) epollWait(timeout time.Duration, mask uint64) {
	if !t.nonBlocking(timeout) && t.intArg(0) >= 0 && t.intArg(2) > 0 {
		t.awaitDescriptors(descriptorWait{fds: []unix.PollFd{{Fd: int32(t.arg(0)), Events: unix.POLLIN}}, timeout: timeout, mask: mask})
	}
}

func (t *thread) epollWait2() {
	if timeout, ok := t.timespec(t.arg(3)); ok {
		t.epollWait(timeout, t.arg(4))
	}
}

func (t *thread) pselect() {
	if timeout, ok := t.timespec(t.arg(4)); ok {
		mask, _ := load[uint64](t, t.arg(5))
		t.selectSets(timeout, mask, func(left time.Duration) { store(t, t.arg(4), unix.NsecToTimespec(int64(left))) })
	}
}

func (t *thread) selectSets(timeout time.Duration, mask uint64, remaining func(time.Duration)) {
	count := min(t.intArg(0), maxPolled)
	if t.nonBlocking(timeout) || count < 0 {
		return
	}
	var fds []unix.PollFd
	set := make([]uint64, (count+63)/64)
	for i, events := range []int16{unix.POLLIN, unix.POLLOUT, unix.POLLPRI} {
		if t.arg(1+i) == 0 {
			continue
		}
		if !t.read(t.arg(1+i), bytesOf(set)) {
			return
		}
		for fd := range count {
			if set[fd/64]&(1<<(fd%64)) != 0 {
				fds = append(fds, unix.PollFd{Fd: int32(fd), Events: events})
			}
		}
	}
	t.awaitDescriptors(descriptorWait{fds: fds, timeout: timeout, mask: mask, remaining: remaining, clear: func() {
		clear(set)
		for i := range 3 {
			t.write(t.arg(1+i), bytesOf(set))
		}
	}})
}
