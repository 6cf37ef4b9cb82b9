package sandboxcmd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/fault"
)

const (
	// interruptGrace is how long a command has to act on a signal before it is killed.
	interruptGrace = 3 * time.Second
	// renewal is how far ahead the deadline is kept while a person is attached.
	renewal = time.Hour
)

// An attachment connects a command to this program's streams, signals and exit status.
type attachment struct {
	con             *console.Console
	lease           *agentbox.Lease
	input, terminal bool
	renew           bool      // while a person is there
	began           time.Time // the network's denials since then are shown
}

func (a attachment) run(ctx context.Context, command agentbox.Command) error {
	command.Stdout, command.Stderr = a.con.Out, a.con.Err
	if a.input {
		command.Stdin = a.con.In
	}
	if a.terminal {
		size := a.size()
		command.Terminal = &size
		command.Env = append(terminalEnv(), command.Env...)
	}
	atPrompt := slices.Contains([]string{"bash", "sh", "zsh", "fish"}, path.Base(command.Args[0]))
	defer options.Follow(a.con, a.lease, a.began, a.terminal && !atPrompt)()
	if a.terminal && a.input && console.IsTerminal(a.con.In) {
		restore, err := a.con.Raw()
		if err != nil {
			return err
		}
		defer restore()
	}

	running, kill := context.WithCancel(context.WithoutCancel(ctx))
	var tending sync.WaitGroup
	defer tending.Wait()
	defer kill()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(interruptGrace, kill) })()
	process, err := a.lease.Runner().Start(running, command)
	if err != nil {
		return a.explain(err)
	}
	tending.Go(func() { a.tend(ctx, running, process) })
	result, err := process.Wait()
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return a.explain(err)
	case result.TimedOut:
		return fmt.Errorf("%s %w", command.Args[0], agentbox.ErrTimeout)
	case result.OutOfMemory:
		return fault.Exit(result.ExitCode, fault.Hint(agentbox.ErrOutOfMemory, "give it more with --memory"))
	case result.OutOfProcesses:
		return fault.Exit(result.ExitCode, fault.Hint(agentbox.ErrProcessLimit, "allow more with --pids"))
	}
	return fault.Exit(result.ExitCode, nil)
}

// tend passes on resizes and the interrupt, and renews the lease, until running ends.
func (a attachment) tend(interrupted, running context.Context, process *agentbox.Process) {
	resized := make(chan os.Signal, 1)
	if a.terminal {
		signal.Notify(resized, syscall.SIGWINCH)
		defer signal.Stop(resized)
		resized <- syscall.SIGWINCH // one may have been missed
	}
	// Failures here mean that the process or the lease has ended, which Wait reports.
	for interrupt := interrupted.Done(); ; {
		var due <-chan time.Time
		if a.renew && console.IsTerminal(a.con.In) {
			due = time.After(max(time.Until(a.lease.Info().Deadline)/2, time.Second))
		}
		select {
		case <-running.Done():
			return
		case <-resized:
			_ = process.Resize(running, a.size())
		case <-due:
			_ = a.lease.Renew(running, max(renewal, time.Until(a.lease.Info().Deadline)))
		case <-interrupt:
			interrupt = nil
			if cause, ok := errors.AsType[console.Interrupt](context.Cause(interrupted)); ok {
				_ = process.Signal(running, unix.SignalName(cause.Signal))
			}
		}
	}
}

func (a attachment) size() agentbox.Size {
	columns, rows := a.con.Size()
	return agentbox.Size{Columns: uint16(columns), Rows: uint16(rows)}
}

// terminalEnv tells programs of the terminal's colours. TERM itself is not
// passed on, because an image knows only the usual ones.
func terminalEnv() (env []string) {
	for _, name := range []string{"COLORTERM", "NO_COLOR"} {
		if value := os.Getenv(name); value != "" {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// explain gives a command that did not run to its end the status that a shell would.
func (a attachment) explain(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fault.Exit(127, err)
	case errors.Is(err, fs.ErrPermission):
		return fault.Exit(126, err)
	case errors.Is(err, syscall.EPIPE):
		return fault.Exit(128+int(syscall.SIGPIPE), nil)
	}
	select {
	case <-a.lease.Done():
	case <-time.After(time.Second): // a call can fail a moment before its lease is known to have ended
		return err
	}
	switch cause := a.lease.Err(); {
	case errors.Is(cause, agentbox.ErrExpired):
		return fault.Hint(cause, "ask for a longer one with --lease")
	case errors.Is(cause, agentbox.ErrReleased):
		return errors.New("the sandbox was stopped")
	}
	return err
}
