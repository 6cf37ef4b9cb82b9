package docker

import (
	"context"
	"fmt"
	"io"
	"net"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/capture"
	"github.com/agentbox/agentbox/internal/wire/guestconfig"
)

// noDetachKeys stands for none: Podman looks for its keys even without a terminal.
const noDetachKeys = "ctrl-],a,g,e,n,t,b,o,x,ctrl-],d,e,t,a,c,h,ctrl-]"

// start starts a container, and returns the stream to its guest once that is ready.
func (p *provider) start(ctx context.Context, name string, config guestconfig.Container) (_ io.ReadWriteCloser, err error) {
	attached, err := p.api.ContainerAttach(ctx, name, client.ContainerAttachOptions{
		Stream: true, Stdin: true, Stdout: true, Stderr: true, DetachKeys: noDetachKeys,
	})
	if err != nil {
		return nil, explain(ctx, "attach to the container", err)
	}
	s := newStream(attached.Conn, attached.Reader)
	unwatch := context.AfterFunc(ctx, func() { s.Close() })
	defer func() {
		if !unwatch() {
			err = context.Cause(ctx)
		}
		if err != nil {
			s.Close()
		}
	}()
	if _, err := p.api.ContainerStart(ctx, name, client.ContainerStartOptions{}); err != nil {
		return nil, explain(ctx, "start the container", err)
	}
	_ = guestconfig.WriteLine(s, config) // if the guest has gone, reading tells more
	var failure string
	if err := guestconfig.ReadLine(s, &failure); err != nil {
		s.Close()
		failure = "it ended: " + string(s.said.Bytes())
	}
	if failure != "" {
		return nil, fmt.Errorf("start the guest: %.2000s", fault.Printable(failure))
	}
	return s, nil
}

// A stream is a container's standard input and output.
type stream struct {
	input  net.Conn
	output *io.PipeReader
	said   capture.Buffer // on its standard error; to be read after Close
	ended  chan struct{}
}

func newStream(input net.Conn, multiplexed io.Reader) *stream {
	output, w := io.Pipe()
	s := &stream{input: input, output: output, said: capture.Buffer{Limit: 2000}, ended: make(chan struct{})}
	go func() {
		defer close(s.ended)
		defer w.Close()
		_, _ = stdcopy.StdCopy(w, &s.said, multiplexed) // however it fails, the stream is lost
	}()
	return s
}

func (s *stream) Read(p []byte) (int, error) { return s.output.Read(p) }

func (s *stream) Write(p []byte) (int, error) {
	n, err := s.input.Write(p)
	if err != nil {
		err = io.ErrClosedPipe // without the engine's address
	}
	return n, err
}

func (s *stream) Close() error {
	s.input.Close()
	s.output.Close()
	<-s.ended
	return nil
}
