package mcpgateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/private"
	"github.com/agentbox/agentbox/internal/sys/capture"
)

const (
	answerTimeout = time.Minute // for a server to start, or to list its tools
	stopGrace     = time.Second // after the end of its stdin, and again after SIGTERM
	logBytes      = 4 << 10
	// protocol is the last revision that begins with initialize, which every server knows.
	protocol = "2025-11-25"
)

// A Server is one to run, in the sandbox that Request describes.
type Server struct {
	Name    string
	Request agentbox.Request
	Command agentbox.Command
	// Port and Path are where it serves HTTP. Without a port it speaks on its standard streams.
	Port int
	Path string
}

// A running server. Its fields are set as far as its start has got.
type running struct {
	Server
	lease    *agentbox.Lease
	process  *agentbox.Process
	pipes    []io.Closer
	session  *mcp.ClientSession
	log      serverLog
	reported atomic.Bool
}

// A serverLog can be read while the server writes to it.
type serverLog struct {
	mu   sync.Mutex
	kept capture.Buffer
}

func (l *serverLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.kept.Write(p)
}

func (l *serverLog) text() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.TrimSpace(string(l.kept.Bytes()))
}

// start returns once the server has answered. It then runs for as long as life lasts.
func (r *running) start(ctx, life context.Context, pool *agentbox.Pool) (err error) {
	if r.lease, err = pool.Acquire(ctx, r.Request); err != nil {
		return err
	}
	if err := r.lease.Hold(life); err != nil {
		return err
	}
	r.log.kept.Limit = logBytes
	command := r.Command
	command.Stdout, command.Stderr = &r.log, &r.log
	var transport mcp.Transport
	if r.Port == 0 {
		stdin, requests := io.Pipe()
		replies, stdout := io.Pipe()
		command.Stdin, command.Stdout, r.pipes = stdin, stdout, []io.Closer{requests, stdout}
		transport = &mcp.IOTransport{Reader: replies, Writer: requests}
	}
	if r.process, err = r.lease.Runner().Start(life, command); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, answerTimeout, fmt.Errorf("it has not answered in %v", answerTimeout))
	defer cancel()
	go func() { // it ends with the process, which stop waits for
		<-r.process.Done()
		cancel()
		for _, pipe := range r.pipes {
			pipe.Close()
		}
	}()
	if r.Port != 0 {
		if transport, err = r.overHTTP(ctx); err != nil {
			return r.explain(err)
		}
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "agentbox", Version: "1"}, &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}})
	if r.session, err = client.Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: protocol}); err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return r.explain(err)
	}
	return nil
}

// overHTTP waits until the server listens. Every connection of the result, also after
// a redirect, goes to that port.
func (r *running) overHTTP(ctx context.Context) (mcp.Transport, error) {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return private.Of(r.lease).Dial(ctx, uint16(r.Port))
	}
	for {
		if conn, err := dial(ctx, "", ""); err == nil {
			conn.Close()
			break
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(20 * time.Millisecond):
		}
	}
	return &mcp.StreamableClientTransport{
		Endpoint: fmt.Sprintf("http://127.0.0.1:%d%s", r.Port, r.Path), DisableStandaloneSSE: true,
		HTTPClient: &http.Client{Transport: boundedReplies{&http.Transport{DialContext: dial, DisableKeepAlives: true, DisableCompression: true}}},
	}, nil
}

// boundedReplies cuts off a reply that is longer than a message on stdout may be.
type boundedReplies struct{ http.RoundTripper }

func (b boundedReplies) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := b.RoundTripper.RoundTrip(request)
	if err == nil {
		reply.Body = http.MaxBytesReader(nil, reply.Body, mcp.DefaultMaxLineLength)
	}
	return reply, err
}

// explain adds how the server has ended, if it has, and the end of its log.
func (r *running) explain(err error) error {
	select {
	case <-r.process.Done():
		result, _ := r.process.Wait()
		err = fmt.Errorf("it has exited with status %d", result.ExitCode)
	default:
	}
	if said := r.log.text(); said != "" {
		return fmt.Errorf("%w\n  | %s", err, strings.ReplaceAll(said, "\n", "\n  | "))
	}
	return err
}

// tools returns the server's tools under the names that the gateway has for them.
func (r *running) tools(ctx context.Context) (tools []*mcp.Tool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	for tool, err := range r.session.Tools(ctx, nil) {
		switch {
		case err != nil:
			return nil, err
		case len(tools) == maxTools:
			return nil, fmt.Errorf("it has more than %d", maxTools)
		case tool == nil:
			return nil, errors.New("one of them is null")
		}
		named := *tool
		named.Name = r.Name + separator + tool.Name
		tools = append(tools, &named)
	}
	return tools, nil
}

// stop ends the server's stdin, then asks it to end, and then ends its sandbox.
func (r *running) stop(ctx context.Context) (err error) {
	if r.process != nil {
		if r.pipes != nil {
			r.pipes[0].Close()
		}
		if r.pipes == nil || !r.endsSoon() {
			_ = r.process.Signal(ctx, "SIGTERM") // it may have ended
			r.endsSoon()
		}
	}
	if r.lease != nil {
		err = r.lease.Release(ctx)
	}
	for _, pipe := range r.pipes {
		pipe.Close()
	}
	if r.session != nil {
		r.session.Close()
	}
	if r.process != nil {
		<-r.process.Done()
	}
	return err
}

func (r *running) endsSoon() bool {
	select {
	case <-r.process.Done():
		return true
	case <-time.After(stopGrace):
		return false
	}
}
