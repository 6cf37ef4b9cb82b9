package kubernetes

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/backoff"
	"github.com/agentbox/agentbox/internal/wire/guestconfig"
)

// Each message of an exec begins with the number of its channel.
const (
	execProtocol  = "v4.channel.k8s.io"
	stdin, stdout = 0, 1
	maxMessage    = 32 << 10
)

// start waits for a container, sends its guest what send writes, and returns the stream once that has gone well.
func (p *provider) start(ctx context.Context, pod, container string, send func(io.Writer) error) (io.ReadWriteCloser, error) {
	s, err := p.reach(ctx, pod, container)
	if err != nil {
		return nil, err
	}
	unwatch := context.AfterFunc(ctx, func() { s.Close() })
	var failure string
	buffered := bufio.NewWriterSize(s, maxMessage)
	if err = send(buffered); err == nil {
		err = buffered.Flush()
	}
	if err == nil || errors.Is(err, io.ErrClosedPipe) { // if the guest has gone, reading tells more
		if err = guestconfig.ReadLine(s, &failure); err != nil {
			err = p.blame(ctx, pod, errors.New("start the guest: its stream was lost"))
		}
	}
	switch {
	case !unwatch():
		err = context.Cause(ctx)
	case strings.HasPrefix(failure, guestconfig.StillConnected):
		err = fault.Hint(fmt.Errorf("a sandbox without a network %w: %.200s", agentbox.ErrUnenforceable, fault.Printable(failure)),
			"the guest needs NET_ADMIN, and a runtime in which it can take an interface down")
	case failure != "":
		err = fmt.Errorf("start the guest: %.2000s", fault.Printable(failure))
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// reach opens a stream to a container that is yet to start.
func (p *provider) reach(ctx context.Context, pod, container string) (io.ReadWriteCloser, error) {
	if err := p.awaitRunning(ctx, pod, container); err != nil {
		return nil, err
	}
	pauses := backoff.New(20*time.Millisecond, time.Second)
	for { // the guest may not be listening yet
		s, err := p.api.join(ctx, pod, container)
		if err == nil {
			return s, nil
		} else if pauses.Total() > time.Second || pauses.Wait(ctx) != nil {
			return nil, p.blame(ctx, pod, err)
		}
	}
}

// join opens a new stream to the guest of a running container.
func (a *api) join(ctx context.Context, pod, container string) (io.ReadWriteCloser, error) {
	const verb = "open a stream to the pod"
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	// The workload's root can replace the guest's file, but not the program that is running.
	query := url.Values{"container": {container}, "command": {"/proc/1/exe", "join"}, "stdin": {"true"}, "stdout": {"true"}}
	//nolint:bodyclose // the library closes it
	conn, response, err := websocket.Dial(ctx, a.url(pod+"/exec", query), &websocket.DialOptions{HTTPClient: a.upgrader, Subprotocols: []string{execProtocol}})
	if err != nil {
		return nil, a.explain(ctx, verb, response)
	}
	conn.SetReadLimit(-1) // a message is never held whole
	open, closed := context.WithCancel(context.Background())
	s := &stream{conn: conn, close: closed}
	go s.keepAlive(open)
	unwatch := context.AfterFunc(ctx, func() { s.Close() })
	if err := guestconfig.ReadLine(s, new(string)); !unwatch() || err != nil {
		s.Close()
		return nil, errors.New(verb + ": its guest does not answer")
	}
	return s, nil
}

// A stream is the standard input and output of an exec. Its errors lack the cluster's address.
type stream struct {
	conn    *websocket.Conn
	close   func()
	message io.Reader // what is left of one for stdout
}

func (s *stream) Read(p []byte) (int, error) {
	for {
		if s.message != nil {
			n, err := s.message.Read(p)
			if err != nil {
				s.message = nil
			}
			if n > 0 || err == nil {
				return n, nil
			}
		}
		_, message, err := s.conn.Reader(context.Background())
		if err != nil {
			return 0, io.EOF
		}
		var channel [1]byte
		if _, err := io.ReadFull(message, channel[:]); err == nil && channel[0] == stdout {
			s.message = message
		} else if err == nil {
			_, _ = io.Copy(io.Discard, message) // a failure shows in the next read
		}
	}
}

func (s *stream) Write(p []byte) (n int, _ error) {
	for {
		part := p[n:min(len(p), n+maxMessage)]
		if s.conn.Write(context.Background(), websocket.MessageBinary, append([]byte{stdin}, part...)) != nil {
			return n, io.ErrClosedPipe
		}
		if n += len(part); n == len(p) {
			return n, nil
		}
	}
}

func (s *stream) Close() error {
	s.close()
	_ = s.conn.CloseNow() // fails only if it is closed
	return nil
}

// keepAlive sends empty messages until open ends: load balancers and runtimes end an idle stream.
func (s *stream) keepAlive(open context.Context) {
	for backoff.Sleep(open, 25*time.Second) == nil {
		_, _ = s.Write(nil) // a failure shows in the next read
	}
}
