//go:build linux

package scheduler

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// answerTimeout is how long the world waits for the gateway to refuse something.
	answerTimeout = time.Second
	// sudoTimeout is how long it waits for a command that sudo runs, off the clock.
	sudoTimeout = 10 * time.Minute
)

// outside knows the sockets whose other end is not on the clock. Their answers
// come in real time, so the clock waits for them.
type outside struct {
	// ports are those that programs on the clock listen on.
	ports   []int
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
		defer giveBack(fd)
		return !poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(s.timeout.Milliseconds()))
	})
	return true
}

func (t *thread) connect() {
	const dnsPort = 53
	number, address := t.intArg(0), make([]byte, min(max(t.intArg(2), 0), unix.SizeofSockaddrAny))
	if len(address) < 8 || !t.read(t.arg(1), address) {
		return
	}
	t.displays = remove(t.displays, number)
	var timeout time.Duration
	switch family := binary.LittleEndian.Uint16(address); {
	case family == unix.AF_UNIX && bytes.Contains(address, []byte("/.X11-unix/X")):
		t.displays = append(t.displays, number)
	case family == unix.AF_UNIX && bytes.HasPrefix(address[2:], []byte("\x00agentbox-sudo")):
		timeout = sudoTimeout
	case family == unix.AF_INET, family == unix.AF_INET6 && len(address) >= 24:
		host, port := netip.AddrFrom4([4]byte(address[4:])), int(binary.BigEndian.Uint16(address[2:]))
		if family == unix.AF_INET6 {
			host = netip.AddrFrom16([16]byte(address[8:])).Unmap()
		}
		local := (host.IsLoopback() || host.IsUnspecified()) && slices.Contains(t.s.outside.ports, port)
		if isTCP := t.sendAtOnce(number); port == dnsPort || isTCP && !local {
			timeout = answerTimeout
		}
	}
	if timeout > 0 {
		t.s.outside.sockets = append(t.s.outside.sockets, outsideSocket{t.process, number, t.stat(number).Ino, timeout})
	}
}

func (t *thread) listen() {
	if !t.sendAtOnce(t.intArg(0)) {
		return
	}
	t.after = func(int64) {
		fd := t.borrow(t.intArg(0))
		defer giveBack(fd)
		address, _ := unix.Getsockname(fd)
		switch address := address.(type) {
		case *unix.SockaddrInet4:
			t.s.outside.ports = append(t.s.outside.ports, address.Port)
		case *unix.SockaddrInet6:
			t.s.outside.ports = append(t.s.outside.ports, address.Port)
		}
	}
}

// sendAtOnce keeps TCP from holding data back on a real timer. It reports whether the socket is TCP's.
func (p *process) sendAtOnce(number int) bool {
	fd := p.borrow(number)
	defer giveBack(fd)
	return unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1) == nil
}
