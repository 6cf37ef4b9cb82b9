package supervisor

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"syscall"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/filelock"
	"github.com/agentbox/agentbox/internal/sys/unixsock"
)

// Started is a sandbox that has booted. It serves nobody else until its starter has joined.
type Started struct{ conn *net.UnixConn }

// Join joins the sandbox.
func (s *Started) Join(ctx context.Context, stay Stay) (*Client, error) {
	conn := s.conn
	s.conn = nil
	client, err := join(ctx, conn, stay)
	if errors.Is(err, ErrStopped) {
		err = ErrStoppedEarly
	}
	return client, err
}

// Abandon stops the sandbox, unless Join has been called.
func (s *Started) Abandon() {
	if s.conn != nil {
		(&Client{conn: s.conn}).Close()
	}
}

// Start runs this program with args as the supervisor of the sandbox in dir, and
// waits until that has booted. Order goes to the function given to [Serve], and
// that function's Result comes back in result, both as JSON. Each line that the boot
// prints goes to notify. The caller keeps others from starting the sandbox meanwhile.
func Start(ctx context.Context, dir string, args []string, order, result any, notify func(string)) (*Started, error) {
	lock, err := filelock.Lock(ctx, lockPath(dir)) // waits for a supervisor on its way out
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if err := lock.Truncate(0); err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	conn, theirs, err := unixsock.Pair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd := exec.Command(self, args...)
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{lock, theirs}, &syscall.SysProcAttr{Setsid: true}
	if err := boot(ctx, cmd, order, result, notify); err != nil {
		conn.Close()
		return nil, err
	}
	return &Started{conn}, nil
}

// boot starts a supervisor and waits for its outcome.
func boot(ctx context.Context, cmd *exec.Cmd, order, result any, notify func(string)) error {
	stdin, stdout, stderr, err := startPiped(cmd)
	if err != nil {
		return fmt.Errorf("start the sandbox's supervisor: %w", err)
	}
	defer context.AfterFunc(ctx, func() { stdin.Close() })()
	_ = json.NewEncoder(stdin).Encode(order) // if it has died, that shows next
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		notify(lines.Text())
	}
	stderr.Close()
	report := outcome{Result: result}
	err = json.NewDecoder(stdout).Decode(&report)
	if err == nil && report.Error == "" {
		go cmd.Wait() //nolint:errcheck // it outlives this program, as a rule
		return nil
	}
	exit := cmd.Wait()
	switch status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus); {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case report.Error == ErrStoppedEarly.Error(), err != nil && status.Signaled() && status.Signal() == syscall.SIGTERM:
		return ErrStoppedEarly
	case err != nil:
		return fmt.Errorf("the sandbox's supervisor died: %w", exit)
	}
	err = fault.Exit(report.Status, errors.New(report.Error))
	return fault.WithHints(err, report.Hints)
}

func startPiped(cmd *exec.Cmd) (stdin io.WriteCloser, stdout, stderr io.ReadCloser, err error) {
	if stdin, err = cmd.StdinPipe(); err != nil {
		return nil, nil, nil, err
	}
	if stdout, err = cmd.StdoutPipe(); err != nil {
		return nil, nil, nil, err
	}
	if stderr, err = cmd.StderrPipe(); err != nil {
		return nil, nil, nil, err
	}
	return stdin, stdout, stderr, cmd.Start()
}
