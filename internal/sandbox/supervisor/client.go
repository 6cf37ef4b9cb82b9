package supervisor

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sys/filelock"
	"github.com/agentbox/agentbox/internal/sys/unixsock"
)

// patience is how long a supervisor has to stop before it is killed.
const patience = 15 * time.Second

// ErrStopped means that the sandbox is not running.
var ErrStopped = errors.New("the sandbox is not running")

// A Client is the use of a running sandbox.
type Client struct {
	*agentbox.Lease
	conn *net.UnixConn
}

// Close leaves the sandbox. If that was all it ran for, it has stopped when Close returns.
func (c *Client) Close() {
	_ = c.conn.CloseWrite()
	_ = c.conn.SetReadDeadline(time.Now().Add(patience))
	_, _ = io.Copy(io.Discard, c.conn)
	c.conn.Close()
}

// Dial joins a sandbox that is running, or returns [ErrStopped].
func Dial(ctx context.Context, b sandbox.Box, stay Stay) (*Client, error) {
	conn, err := unixsock.Dial(b.Path("socket"))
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

// Running reports whether the sandbox has a supervisor, which may still be booting it.
func Running(b sandbox.Box) bool { return filelock.Held(lockPath(b)) }

func lockPath(b sandbox.Box) string { return b.Path("supervisor.pid") }

// Start boots a sandbox that is not running, and joins it. The caller holds the
// sandbox's lock. Each line that the boot prints goes to notify.
func Start(ctx context.Context, b sandbox.Box, stay Stay, notify func(string)) (*Client, error) {
	lock, err := filelock.Lock(ctx, lockPath(b)) // waits for a supervisor on its way out
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	self, err := os.Executable()
	if err = errors.Join(err, lock.Truncate(0)); err != nil {
		return nil, err
	}
	conn, theirs, err := unixsock.Pair()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, Command, b.Name)
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{lock, theirs}, &syscall.SysProcAttr{Setsid: true}
	err = boot(ctx, cmd, notify)
	if theirs.Close(); err != nil {
		conn.Close()
		return nil, err
	}
	return join(ctx, conn, stay)
}

// boot starts a supervisor and waits for its outcome.
func boot(ctx context.Context, cmd *exec.Cmd, notify func(string)) error {
	lifeline, err1 := cmd.StdinPipe()
	stdout, err2 := cmd.StdoutPipe()
	stderr, err3 := cmd.StderrPipe()
	if err := errors.Join(err1, err2, err3, cmd.Start()); err != nil {
		return fmt.Errorf("start the sandbox's supervisor: %w", err)
	}
	defer context.AfterFunc(ctx, func() { lifeline.Close() })()
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		notify(lines.Text())
	}
	stderr.Close()
	var report outcome
	err := json.NewDecoder(stdout).Decode(&report)
	if err == nil && report.Error == "" {
		go cmd.Wait() //nolint:errcheck // it outlives this program, as a rule
		return nil
	}
	if exit := cmd.Wait(); err != nil {
		return fmt.Errorf("the sandbox's supervisor died: %w", errors.Join(exit, context.Cause(ctx)))
	}
	err = fault.Exit(report.Status, errors.New(report.Error))
	for _, hint := range report.Hints {
		err = fault.Hint(err, hint)
	}
	return err
}

// Stop returns once the sandbox has no supervisor. If that had to be killed, or
// had died, what it left is the pool's to sweep.
func Stop(ctx context.Context, b sandbox.Box) error {
	signal := syscall.SIGTERM
	for began := time.Now(); Running(b); {
		text, _ := os.ReadFile(lockPath(b))
		if pid, _ := strconv.Atoi(string(text)); pid > 0 && signal != 0 && Running(b) {
			_ = syscall.Kill(pid, signal)
			_ = syscall.Kill(pid, syscall.SIGCONT)
			signal = 0
		}
		wait, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		lock, err := filelock.Shared(wait, lockPath(b))
		cancel()
		switch {
		case err == nil:
			return lock.Close()
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case time.Since(began) > patience:
			signal = syscall.SIGKILL
		}
	}
	return nil
}
