//go:build linux

package scheduler

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// answerTimeout is how long, in real time, the clock waits for the gateway to answer.
	answerTimeout = time.Second
	// sudoTimeout is how long it waits for a command that sudo runs, which is not on the clock.
	sudoTimeout = 10 * time.Minute
)

// outside tracks the sockets whose other end is not on the clock. Their answers come in real
// time, so the clock waits for them.
type outside struct {
	// ports are those that programs on the clock listen on.
	ports   []int
	bound   int // how many free ports have been handed out
	sockets []outsideSocket
}

type outsideSocket struct {
	owner   *process
	fd      int
	inode   uint64
	timeout time.Duration
}

// await waits until each socket that is still open has been answered, and reports whether there was any.
func (o *outside) await() bool {
	if len(o.sockets) == 0 {
		return false
	}
	o.sockets = slices.DeleteFunc(o.sockets, func(s outsideSocket) bool {
		if s.owner.stat(s.fd).Ino != s.inode {
			return true
		}
		fd := s.owner.borrow(s.fd)
		defer closeFD(fd)
		return !poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(s.timeout.Milliseconds()))
	})
	return true
}

// socketAddress returns the address given to bind or connect, raw and, if it is an internet
// address, parsed.
func (t *thread) socketAddress() (raw []byte, internet netip.AddrPort) {
	raw = make([]byte, min(max(t.intArg(2), 0), unix.SizeofSockaddrAny))
	if len(raw) < 8 || !t.read(t.arg(1), raw) {
		return nil, internet
	}
	switch family, port := binary.LittleEndian.Uint16(raw), binary.BigEndian.Uint16(raw[2:]); {
	case family == unix.AF_INET:
		internet = netip.AddrPortFrom(netip.AddrFrom4([4]byte(raw[4:])), port)
	case family == unix.AF_INET6 && len(raw) >= 24:
		internet = netip.AddrPortFrom(netip.AddrFrom16([16]byte(raw[8:])).Unmap(), port)
	}
	return raw, internet
}

func (t *thread) connect() {
	const dnsPort = 53
	number := t.intArg(0)
	t.displays = remove(t.displays, number)
	var timeout time.Duration
	switch raw, to := t.socketAddress(); {
	case to.IsValid():
		local := (to.Addr().IsLoopback() || to.Addr().IsUnspecified()) && slices.Contains(t.s.outside.ports, int(to.Port()))
		if isTCP := t.setNoDelay(number); to.Port() == dnsPort || isTCP && !local {
			timeout = answerTimeout
		}
	case bytes.Contains(raw, []byte("/.X11-unix/X")):
		t.displays = append(t.displays, number)
	case bytes.Contains(raw, []byte("\x00agentbox-sudo")):
		timeout = sudoTimeout
	}
	if timeout > 0 {
		t.s.outside.sockets = append(t.s.outside.sockets, outsideSocket{t.process, number, t.stat(number).Ino, timeout})
	}
}

// bind hands out free ports in order, where the kernel would choose at random.
// They lie above those that it gives to clients.
func (t *thread) bind() {
	const first, count, tries = 61000, 4000, 16
	raw, at := t.socketAddress()
	if !at.IsValid() || at.Port() != 0 {
		return
	}
	fd := t.borrow(t.intArg(0))
	defer closeFD(fd)
	for range tries {
		binary.BigEndian.PutUint16(raw[2:], uint16(first+t.s.outside.bound%count))
		t.s.outside.bound++
		if _, _, errno := unix.RawSyscall(unix.SYS_BIND, uintptr(fd), uintptr(unsafe.Pointer(&raw[0])), uintptr(len(raw))); errno == 0 {
			t.answer(0)
			return
		}
	}
}

func (t *thread) listen() {
	if !t.setNoDelay(t.intArg(0)) {
		return
	}
	t.after = func(int64) {
		fd := t.borrow(t.intArg(0))
		defer closeFD(fd)
		address, _ := unix.Getsockname(fd)
		switch address := address.(type) {
		case *unix.SockaddrInet4:
			t.s.outside.ports = append(t.s.outside.ports, address.Port)
		case *unix.SockaddrInet6:
			t.s.outside.ports = append(t.s.outside.ports, address.Port)
		}
	}
}

// setNoDelay keeps TCP from holding data back on a real timer. It reports whether the socket
// is a TCP one.
func (p *process) setNoDelay(number int) bool {
	fd := p.borrow(number)
	defer closeFD(fd)
	return unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1) == nil
}
