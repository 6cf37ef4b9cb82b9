//go:build linux

package scheduler

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// awaited returns the poll events that a system call waits for on the descriptor in its first
// argument, or 0 for any other kind of call.
func awaited(number uint64) int16 {
	switch number {
	case unix.SYS_READ, unix.SYS_READV, unix.SYS_RECVFROM, unix.SYS_RECVMSG, unix.SYS_RECVMMSG, unix.SYS_ACCEPT, unix.SYS_ACCEPT4:
		return unix.POLLIN
	case unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDMMSG, unix.SYS_SENDFILE:
		return unix.POLLOUT
	}
	return 0
}

// retried are the other system calls that wait for another thread. They cannot be checked from
// outside, so they are tried again.
var retried = []uint64{
	unix.SYS_FLOCK, unix.SYS_FCNTL, unix.SYS_CONNECT, unix.SYS_SPLICE, unix.SYS_TEE, unix.SYS_VMSPLICE, unix.SYS_IOCTL,
	unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_MSGRCV, unix.SYS_MSGSND, unix.SYS_MQ_TIMEDRECEIVE, unix.SYS_MQ_TIMEDSEND,
}

var opens = append([]uint64{unix.SYS_OPENAT}, oldOpens...)

// polls are the system calls that reach the kernel only when they should not block.
var polls = append([]uint64{unix.SYS_PPOLL, unix.SYS_PSELECT6, unix.SYS_EPOLL_PWAIT, unix.SYS_EPOLL_PWAIT2, unix.SYS_RESTART_SYSCALL}, oldPolls...)

// waitsForOthers reports whether a sleeping system call waits for another thread on the clock.
// If it waits for the disk or the guest, the thread keeps its turn.
func (t *thread) waitsForOthers(c call) bool {
	if awaited(c.number) == 0 {
		return c.number == unix.SYS_WAIT4 || c.number == unix.SYS_WAITID || slices.Contains(slices.Concat(retried, opens, polls), c.number)
	}
	status := t.stat(int(int32(c.args[0])))
	isOutput := func(c *command) bool { return slices.Contains(c.outputs, status.Ino) }
	switch status.Mode & unix.S_IFMT {
	case unix.S_IFREG, unix.S_IFDIR:
		return false
	case unix.S_IFIFO:
		return !slices.ContainsFunc(t.s.commands, isOutput)
	}
	return true
}

// parkBlocked parks a thread that has been interrupted in a call. When it is
// resumed, the kernel begins the call again.
func (t *thread) parkBlocked(c call) {
	t.call = c
	switch result := t.regs.interruptedResult(c); {
	case result == -int64(unix.EINTR), result == -restartFromBlock:
		t.rewind(c)
	case result > 0 && awaited(c.number) == unix.POLLOUT:
		t.finishWrite(uint64(result))
		return
	case result != -restartIfAllowed && result != -restartAlways && result != -restartIfUnhandled:
		return // the call has completed meanwhile
	}
	switch events := awaited(c.number); {
	case events != 0:
		if fd := t.borrow(t.intArg(0)); fd >= 0 && !t.signalfdReady() {
			t.park(&wait{
				deadline: t.deadline(socketTimeout(fd, events)), fds: []unix.PollFd{{Fd: int32(fd), Events: events}},
				onTimeout: func() { t.complete(-int64(unix.EAGAIN)) },
			})
		} else {
			closeFD(fd)
			t.ignoreSignalfd = true
		}
	case c.number == unix.SYS_WAIT4, c.number == unix.SYS_WAITID:
		t.park(&wait{deadline: never, child: true})
	case slices.Contains(opens, c.number):
		t.opensFIFO = true
	case slices.Contains(polls, c.number) && t.signalfd != 0 && !t.ignoreSignalfd:
		t.ignoreSignalfd = true // it was woken for a signalfd that it does not poll
	default:
		t.park(&wait{deadline: never, retry: true})
	}
}

// socketTimeout returns the timeout of a socket for that direction, or a negative value if it
// has none.
func socketTimeout(fd int, events int16) time.Duration {
	option := unix.SO_RCVTIMEO
	if events == unix.POLLOUT {
		option = unix.SO_SNDTIMEO
	}
	if timeout, err := unix.GetsockoptTimeval(fd, unix.SOL_SOCKET, option); err == nil && timeout.Nano() > 0 {
		return time.Duration(timeout.Nano())
	}
	return -1
}

// finishWrite completes a write that was interrupted after done bytes, since many programs
// assume that a blocking write is never partial.
func (t *thread) finishWrite(done uint64) {
	var parts []span
	switch t.call.number {
	case unix.SYS_WRITE, unix.SYS_SENDTO:
		parts = []span{{t.arg(1), t.arg(2)}}
	case unix.SYS_WRITEV:
		parts = t.spans(t.arg(1), t.intArg(2))
	case unix.SYS_SENDMSG:
		header, _ := load[[4]uint64](t, t.arg(1)) // the name, its length, the parts, their number
		parts = t.spans(header[2], int(header[3]))
	}
	fds := []unix.PollFd{{Fd: int32(t.borrow(t.intArg(0))), Events: unix.POLLOUT}}
	skipped := uint64(0)
	for _, part := range parts {
		for done < skipped+part.length && fds[0].Fd >= 0 {
			if !poll(fds, 0) {
				t.park(&wait{deadline: never, fds: fds, onReady: func() { t.finishWrite(done) }, onSignal: func() { t.complete(int64(done)) }})
				return
			}
			n := t.writeSome(int(fds[0].Fd), span{part.address + done - skipped, skipped + part.length - done})
			if n == 0 {
				break
			}
			done += n
		}
		if skipped += part.length; done < skipped {
			break
		}
	}
	closeFD(int(fds[0].Fd))
	t.complete(int64(done))
}

// writeSome writes the start of a span of the thread's memory, no more than a ready descriptor
// takes without blocking. It returns how much.
func (t *thread) writeSome(fd int, from span) uint64 {
	const pipeBuffer, terminalBuffer = 4096, 128
	chunk := make([]byte, min(from.length, pipeBuffer))
	if _, err := unix.IoctlGetTermios(fd, unix.TCGETS); err == nil {
		chunk = chunk[:min(len(chunk), terminalBuffer)]
	}
	if !t.read(from.address, chunk) {
		return 0
	}
	for {
		if n, err := unix.Write(fd, chunk); err != unix.EINTR {
			return uint64(max(n, 0))
		}
	}
}
