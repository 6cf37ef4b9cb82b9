//go:build linux

package dockerd

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"
)

const socketPath = "/var/run/docker.sock"

// A socket is where clients wait for the daemon. The guest accepts them only to say that there is none.
type socket struct{ fd int }

func listen() (*socket, error) {
	if err := os.MkdirAll(path.Dir(socketPath), 0o755); err != nil {
		return nil, err
	}
	if err := os.Remove(socketPath); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if err = unix.Bind(fd, &unix.SockaddrUnix{Name: socketPath}); err == nil {
		err = os.Chmod(socketPath, 0o660)
	}
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	return &socket{fd}, nil
}

// awaitClient returns once a client waits, or with an error if none ever can.
func (s *socket) awaitClient() error {
	_, err := s.poll(-1)
	return err
}

func (s *socket) hasClient() bool {
	waits, _ := s.poll(0)
	return waits
}

func (s *socket) poll(milliseconds int) (bool, error) {
	for {
		asked := []unix.PollFd{{Fd: int32(s.fd), Events: unix.POLLIN | unix.POLLRDHUP}}
		n, err := unix.Poll(asked, milliseconds)
		if asked[0].Revents&^unix.POLLIN != 0 {
			return false, errors.New("the socket was shut down")
		}
		if !errors.Is(err, unix.EINTR) {
			return n > 0, err
		}
	}
}

// refuseClients gives the reason to those that wait, and to those that follow at once: a client
// makes several requests, and each would otherwise cost another failed start.
func (s *socket) refuseClients(reason string) {
	const follows, longest = 200 * time.Millisecond, 2 * time.Second
	for began := time.Now(); time.Since(began) < longest; {
		if waits, _ := s.poll(int(follows.Milliseconds())); !waits {
			return
		}
		if fd, _, err := unix.Accept4(s.fd, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK); err == nil {
			refuse(os.NewFile(uintptr(fd), "client"), reason)
		}
	}
}

func refuse(client *os.File, reason string) {
	defer client.Close()
	_ = client.SetDeadline(time.Now().Add(time.Second))
	// A client takes an answer that comes before its request for a fault of the connection.
	_, _ = client.Read(make([]byte, 4096))
	fmt.Fprintf(client, "HTTP/1.1 503 Service Unavailable\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s", len(reason), reason)
	_, _ = io.Copy(io.Discard, client) // closing with unread input would reset the connection
}
