package supervisor

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/sys/filelock"
	"github.com/agentbox/agentbox/internal/sys/unixsock"
)

// stopTimeout is how long a supervisor has to stop before it is killed.
const stopTimeout = 15 * time.Second

// ErrStopped means that the sandbox is not running.
var ErrStopped = errors.New("the sandbox is not running")

// A Client is the use of a running sandbox.
type Client struct {
	*agentbox.Lease
	conn *net.UnixConn
}

// Close leaves the sandbox. If that was all it ran for, it has stopped when Close returns.
func (c *Client) Close() error {
	_ = c.conn.CloseWrite()
	_ = c.conn.SetReadDeadline(time.Now().Add(stopTimeout))
	_, _ = io.Copy(io.Discard, c.conn)
	c.conn.Close()
	return nil
}

// Dial joins a sandbox that is running, or returns [ErrStopped].
func Dial(ctx context.Context, dir string, stay Stay) (*Client, error) {
	conn, err := unixsock.Dial(socketPath(dir))
	if errors.Is(err, unixsock.ErrNobody) {
		return nil, ErrStopped
	} else if err != nil {
		return nil, err
	}
	return join(ctx, conn, stay)
}

func join(ctx context.Context, conn *net.UnixConn, stay Stay) (*Client, error) {
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_, _ = conn.Write([]byte{byte(stay)}) // a failure shows next
	lease, err := agentbox.Join(ctx, halfConn{conn, conn.CloseWrite})
	if err != nil {
		if conn.Close(); errors.Is(err, agentbox.ErrClosed) {
			err = ErrStopped
		}
		return nil, err
	}
	return &Client{lease, conn}, nil
}

// Running reports whether the sandbox in dir has a supervisor, which may still be booting it.
func Running(dir string) bool { return filelock.Held(lockPath(dir)) }

// EverRan reports whether a supervisor was ever started for the sandbox in dir.
func EverRan(dir string) bool {
	_, err := os.Stat(lockPath(dir))
	return err == nil
}

func lockPath(dir string) string   { return filepath.Join(dir, "supervisor.pid") }
func socketPath(dir string) string { return filepath.Join(dir, "socket") }

// Stop returns once the sandbox has no supervisor. If that had to be killed, or
// had died, what it left is the pool's to sweep.
func Stop(ctx context.Context, dir string) error {
	signal := syscall.SIGTERM
	for began := time.Now(); Running(dir); {
		text, _ := os.ReadFile(lockPath(dir))
		if pid, _ := strconv.Atoi(string(text)); pid > 0 && signal != 0 && Running(dir) {
			_ = syscall.Kill(pid, signal)
			_ = syscall.Kill(pid, syscall.SIGCONT)
			signal = 0
		}
		wait, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		lock, err := filelock.Shared(wait, lockPath(dir))
		cancel()
		switch {
		case err == nil:
			return lock.Close()
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case time.Since(began) > stopTimeout:
			signal = syscall.SIGKILL
		}
	}
	return nil
}
