package e2b

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/agentbox/agentbox"
)

const (
	maxProcesses = 1024
	// beyondPIDs numbers a process that ended before its own number could be read.
	beyondPIDs = 1 << 22
)

type processConfig struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args,omitempty"`
	Envs map[string]string `json:"envs,omitempty"`
	Cwd  string            `json:"cwd,omitempty"`
}

type terminal struct{ Size struct{ Cols, Rows uint16 } }

func (t terminal) size() agentbox.Size { return agentbox.Size{Columns: t.Size.Cols, Rows: t.Size.Rows} }

type startRequest struct {
	Process processConfig
	Pty     *terminal
	Tag     string
	Stdin   *bool
}

// A processRequest is any request about a process that is running.
type processRequest struct {
	Process struct {
		PID int
		Tag string
	}
	Input  struct{ Stdin, Pty []byte }
	Signal string
	Pty    terminal
}

// A process stays attached for all its life, whoever is listening.
type process struct {
	*agentbox.Process
	startRequest
	input *io.PipeWriter // nil if it has none
	turn  chan struct{}  // held by the one write to input

	mu        sync.Mutex
	listeners map[*stream]bool
}

func (p *process) pid() int { return cmp.Or(p.PID(), beyondPIDs+p.ID()) }

func event(kind string, content object) object { return object{"event": object{kind: content}} }

// An output passes one of a process's streams to its listeners.
type output struct {
	*process
	name string
}

func (o output) Write(data []byte) (int, error) {
	o.mu.Lock()
	listeners := slices.Collect(maps.Keys(o.listeners))
	o.mu.Unlock()
	for _, listener := range listeners {
		listener.send(event("data", object{o.name: data}))
	}
	return len(data), nil
}

func (c *call) start(request startRequest, out *stream) error {
	if len(c.running()) >= maxProcesses {
		return fmt.Errorf("%w: the sandbox has %d commands running", agentbox.ErrQuota, maxProcesses)
	}
	p := &process{startRequest: request, turn: make(chan struct{}, 1), listeners: map[*stream]bool{}}
	command := agentbox.Command{
		Args: append([]string{request.Process.Cmd}, request.Process.Args...), Dir: c.abs(request.Process.Cwd),
		Env: environ(request.Process.Envs), Timeout: out.timeout, Background: true,
		Streams: agentbox.Streams{Stdout: output{p, "stdout"}, Stderr: output{p, "stderr"}},
	}
	if c.user == agentbox.Agent {
		command.Env = slices.Concat(c.env, command.Env)
	}
	if request.Pty != nil {
		command.Terminal, command.Stdout = new(request.Pty.size()), output{p, "pty"}
	}
	stdin, input := io.Pipe()
	if request.Pty != nil || request.Stdin == nil || *request.Stdin {
		command.Stdin, p.input = stdin, input
	}
	p.mu.Lock() // no output passes until the caller listens
	started, err := c.runner().Start(context.WithoutCancel(c.ctx()), command)
	if err != nil {
		p.mu.Unlock()
		return err
	}
	p.Process = started
	c.mu.Lock()
	c.processes[p.ID()] = p
	c.mu.Unlock()
	go func(box *envdState) {
		<-p.Done()
		stdin.Close()
		box.mu.Lock()
		defer box.mu.Unlock()
		delete(box.processes, p.ID())
	}(c.envdState)
	return p.follow(c.ctx(), out)
}

func (c *call) reconnect(request processRequest, out *stream) error {
	p, err := c.process(request)
	if err != nil {
		return err
	}
	p.mu.Lock()
	return p.follow(c.ctx(), out)
}

// follow streams a process to its end. The caller has locked it, and follow unlocks it.
func (p *process) follow(ctx context.Context, out *stream) error {
	out.send(event("start", object{"pid": p.pid()}))
	p.listeners[out] = true
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.listeners, out)
	}()
	if err := out.await(ctx, p.Done(), event("keepalive", object{})); err != nil {
		return err
	}
	result, err := p.Wait()
	if err != nil {
		return err
	} else if result.TimedOut {
		return context.DeadlineExceeded
	}
	end := object{"exitCode": result.ExitCode, "exited": result.Signal == "", "status": "exit status 0"}
	if err := result.Err(); err != nil {
		end["status"], end["error"] = err.Error(), err.Error()
	}
	out.send(event("end", end))
	return nil
}

// running lists the processes, oldest first.
func (b *envdState) running() (list []*process) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(b.processes)) {
		select {
		case <-b.processes[id].Done():
		default:
			list = append(list, b.processes[id])
		}
	}
	return list
}
