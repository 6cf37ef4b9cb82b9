package unixsock

import (
	"net"
	"os"
	"syscall"
)

// Pair returns two connected sockets: one to use, and one to hand to a child process.
func Pair() (ours *net.UnixConn, theirs *os.File, err error) {
	// The lock keeps a fork from inheriting them. macOS has no SOCK_CLOEXEC.
	syscall.ForkLock.RLock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(ends[0])
		syscall.CloseOnExec(ends[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	theirs = os.NewFile(uintptr(ends[1]), "socket")
	if ours, err = Conn(ends[0]); err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return ours, theirs, nil
}

// Conn returns the Unix socket with this descriptor, which it takes over.
func Conn(fd int) (*net.UnixConn, error) {
	f := os.NewFile(uintptr(fd), "socket")
	defer f.Close()
	conn, err := net.FileConn(f)
	if err != nil {
		return nil, err
	}
	if socket, ok := conn.(*net.UnixConn); ok {
		return socket, nil
	}
	conn.Close()
	return nil, syscall.ENOTSOCK
}
