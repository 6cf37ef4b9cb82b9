// Package unixsock listens on and dials Unix sockets whose paths may be longer
// than a socket's address has room for, makes pairs of them, and passes files over them.
package unixsock

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

// ErrNobody means that nothing listens at a path.
var ErrNobody = errors.New("nobody is listening")

// A Listener removes its socket when it is closed.
type Listener struct {
	*net.UnixListener
	path string
}

// Listen replaces whatever a crash left at path, so the caller must know that
// nobody else is using it.
func Listen(path string) (Listener, error) {
	os.Remove(path)
	l, err := byShortPath(path, func(at *net.UnixAddr) (*net.UnixListener, error) { return net.ListenUnix("unix", at) })
	if err == nil {
		l.SetUnlinkOnClose(false)
	}
	return Listener{l, path}, err
}

// Close stops listening.
func (l Listener) Close() error {
	os.Remove(l.path)
	return l.UnixListener.Close()
}

// Dial connects to the socket at path.
func Dial(path string) (*net.UnixConn, error) {
	conn, err := byShortPath(path, func(at *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, at) })
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, ErrNobody
	}
	return conn, err
}

func byShortPath[T any](path string, use func(*net.UnixAddr) (T, error)) (none T, err error) {
	if len(path) > 100 && runtime.GOOS == "linux" {
		dir, err := os.Open(filepath.Dir(path))
		if err != nil {
			return none, err
		}
		defer dir.Close()
		path = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path))
	}
	return use(&net.UnixAddr{Net: "unix", Name: path})
}
