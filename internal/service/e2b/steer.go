package e2b

import (
	"fmt"
	"io/fs"

	"github.com/agentbox/agentbox/internal/fault"
)

func (c *call) process(request processRequest) (*process, error) {
	for _, p := range c.running() {
		if p.pid() == request.Process.PID || p.Tag != "" && p.Tag == request.Process.Tag {
			return p, nil
		}
	}
	return nil, fmt.Errorf("process %d is not running: %w", request.Process.PID, fs.ErrNotExist)
}

func (c *call) listProcesses(struct{}) (object, error) {
	list := []object{}
	for _, p := range c.running() {
		list = append(list, object{"pid": p.pid(), "tag": p.Tag, "config": p.startRequest.Process})
	}
	return object{"processes": list}, nil
}

func (c *call) sendInput(request processRequest) (object, error) {
	p, err := c.process(request)
	if err != nil {
		return nil, err
	} else if p.input == nil {
		return nil, fault.Inputf("process %d was started without stdin", p.pid())
	}
	written := make(chan error, 1)
	select {
	case p.turn <- struct{}{}:
		go func() {
			_, err := p.input.Write(append(request.Input.Stdin, request.Input.Pty...))
			<-p.turn
			written <- err
		}()
	case <-c.ctx().Done():
	}
	select {
	case err := <-written:
		return object{}, fault.Input(err)
	case <-c.ctx().Done():
		return nil, c.ctx().Err()
	}
}

func (c *call) closeStdin(request processRequest) (object, error) {
	p, err := c.process(request)
	if err == nil && p.input != nil {
		err = p.input.Close()
	}
	return object{}, err
}

func (c *call) sendSignal(request processRequest) (object, error) {
	p, err := c.process(request)
	switch {
	case err != nil:
		return nil, err
	case request.Signal == "SIGNAL_SIGKILL":
		return object{}, p.Kill(c.ctx())
	case request.Signal == "SIGNAL_SIGTERM":
		return object{}, p.Signal(c.ctx(), "SIGTERM")
	}
	return nil, unsupported(fmt.Sprintf("the signal %.40q", request.Signal))
}

func (c *call) resize(request processRequest) (object, error) {
	p, err := c.process(request)
	if err != nil {
		return nil, err
	}
	return object{}, p.Resize(c.ctx(), request.Pty.size())
}
