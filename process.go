package agentbox

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/capture"
	"github.com/agentbox/agentbox/internal/wire"
)

// killGrace is how long a guest has to kill a command before the host stops
// waiting for it.
const killGrace = 10 * time.Second

// A Process is a command that was started, and the attachment to its streams.
type Process struct {
	runner     *Runner
	target     wire.Target
	pid        int
	background bool
	timeout    time.Duration

	done   chan struct{}
	result Result
	err    error
}

// ID names the process to [Runner.Attach].
func (p *Process) ID() int { return p.target.ID }

// PID is the process's number for the sandbox's own commands, such as kill. It is
// 0 if the process had gone before that could be read.
func (p *Process) PID() int { return p.pid }

// Wait returns the result once the process has exited and its output has been
// delivered. If the attachment ends first, it returns why, with the output so far.
func (p *Process) Wait() (Result, error) {
	<-p.done
	return p.result, p.err
}

// Done is closed when Wait no longer blocks.
func (p *Process) Done() <-chan struct{} { return p.done }

// Signal sends the named signal, such as "SIGTERM", to the process's group.
func (p *Process) Signal(ctx context.Context, name string) error {
	return p.runner.session().Do(ctx, wire.OpSignal, wire.Signal{Target: p.target, Name: name}, nil)
}

// Resize changes the size of the process's terminal.
func (p *Process) Resize(ctx context.Context, size Size) error {
	return p.runner.session().Do(ctx, wire.OpResize, wire.Resize{Target: p.target, Size: wire.Size(size)}, nil)
}

// Kill returns once the process and all that it started are dead, however they
// detached themselves, and even if the process itself has already exited.
func (p *Process) Kill(ctx context.Context) error {
	return p.runner.session().Do(ctx, wire.OpKill, p.target, nil)
}

// open makes the call that attaches to the process, and follows it to its end.
func (p *Process) open(ctx context.Context, op wire.Op, request any, streams Streams) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	// The call outlasts ctx by as long as it takes to kill the command.
	attached, detach := context.WithCancelCause(context.WithoutCancel(ctx))
	unwatch := context.AfterFunc(ctx, func() { detach(context.Cause(ctx)) })
	began := time.Now()
	untime := func() bool { return false }
	if p.timeout > 0 {
		untime = time.AfterFunc(p.timeout+killGrace, func() { detach(ErrTimeout) }).Stop
	}
	var started wire.Process
	call, err := p.runner.session().Open(attached, op, request)
	if err == nil {
		err = call.Receive(&started)
	}
	if unwatch(); err != nil {
		untime()
		detach(nil)
		return err
	}
	p.target, p.pid, p.done = started.Target, max(started.PID, 0), make(chan struct{})
	p.result.Dropped = max(started.Dropped, 0)

	if streams.Stdin != nil {
		go p.feed(attached, streams.Stdin)
	}
	go func() {
		defer close(p.done)
		defer detach(nil)
		defer call.Close()
		defer untime()
		uncancel := context.AfterFunc(ctx, func() {
			p.abandon()
			detach(context.Cause(ctx))
		})
		if p.err = p.follow(call, streams); p.err != nil && attached.Err() == nil {
			p.abandon()
		}
		if !uncancel() {
			<-attached.Done()
			p.err = context.Cause(ctx)
		}
		p.result.Duration = time.Since(began)
	}()
	return nil
}

// abandon kills a foreground command whose caller has given up.
func (p *Process) abandon() {
	if !p.background {
		ctx, cancel := context.WithTimeout(context.Background(), killGrace)
		defer cancel()
		_ = p.Kill(ctx) // if the guest cannot be told, it kills the command on losing the call
	}
}

// feed copies stdin until it ends, or the process stops reading.
func (p *Process) feed(ctx context.Context, stdin io.Reader) {
	call, err := p.runner.session().Open(ctx, wire.OpInput, p.target)
	if err != nil {
		return
	}
	defer call.Close()
	input := call.Writer()
	_, _ = io.Copy(input, stdin)
	if input.Close() == nil {
		_ = call.Receive(nil) // until all of it is delivered
	}
}

// follow delivers output until the exit is reported.
func (p *Process) follow(call *wire.Call, streams Streams) error {
	stdout, finishStdout := p.sink(streams.Stdout, &p.result.Stdout)
	defer finishStdout()
	stderr, finishStderr := p.sink(streams.Stderr, &p.result.Stderr)
	defer finishStderr()
	for {
		kind, payload, err := call.ReadFrame()
		switch {
		case err != nil:
			return err
		case kind == wire.Stdout:
			_, err = stdout.Write(payload)
		case kind == wire.Stderr:
			_, err = stderr.Write(payload)
		default:
			var exit wire.Exit
			err := wire.Decode(kind, payload, &exit)
			r := &p.result
			r.ExitCode, r.Signal = exit.Code, fault.Printable(fmt.Sprintf("%.16s", exit.Signal))
			r.TimedOut, r.OutOfMemory, r.OutOfProcesses = exit.TimedOut, exit.OutOfMemory, exit.OutOfProcesses
			return err
		}
		if err != nil {
			return fmt.Errorf("write output: %w", err)
		}
	}
}

// sink returns the redacting writer for one stream, which leads to w, or if
// that is nil to captured once finish has been called.
func (p *Process) sink(w io.Writer, captured *[]byte) (_ io.Writer, finish func()) {
	lease := p.runner.lease
	kept := capture.Buffer{Limit: lease.Info().Limits.Output}
	if w == nil {
		w = &kept
	}
	redacted := lease.secrets.Writer(w)
	return redacted, func() {
		_ = redacted.Close()
		*captured = kept.Bytes()
		p.result.Dropped += kept.Dropped()
	}
}
