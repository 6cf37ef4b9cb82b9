package node

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os/exec"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/protocol"
	"github.com/agentbox/agentbox/internal/sys/backoff"
)

const (
	startTimeout  = 2 * time.Minute // a command may install itself first
	listTimeout   = 10 * time.Second
	checkInterval = 30 * time.Second
	minRestart    = 50 * time.Millisecond
	maxRestart    = 5 * time.Second
	maxTools      = 4096
)

// An mcpBackend is an MCP server, over stdio or HTTP. All callers share one session
// with it, which run keeps open.
type mcpBackend struct {
	Service
	log      *slog.Logger
	stderr   io.Writer
	changed  func()        // tells the node that offer has a new answer
	recheck  chan struct{} // makes run look at the server now
	calls    atomic.Int64  // in flight
	progress sync.Map      // maps a progress token to its call's channel

	mu      sync.Mutex
	session *mcp.ClientSession // nil while there is none
	tools   []protocol.Tool
	down    error
	checked chan struct{} // closed, and replaced, after each check of the server
}

func newMCPBackend(service Service, log *slog.Logger, stderr io.Writer, changed func()) *mcpBackend {
	return &mcpBackend{
		Service: service, log: log.With("service", service.Name), stderr: stderr, changed: changed,
		recheck: make(chan struct{}, 1), down: errors.New("it is starting"), checked: make(chan struct{}),
	}
}

func (b *mcpBackend) offer() (protocol.Service, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	service := b.published()
	service.Tools = b.tools
	return service, b.down
}

// setState records the result of a check of the server.
func (b *mcpBackend) setState(session *mcp.ClientSession, tools []protocol.Tool, down error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if down != nil && (b.down == nil || down.Error() != b.down.Error()) {
		b.log.Warn("service is down; trying again", "error", down)
		b.changed()
	} else if down == nil && (b.down != nil || !reflect.DeepEqual(tools, b.tools)) {
		b.log.Info("service is up", "tools", len(tools))
		b.changed()
	}
	b.session, b.tools, b.down = session, tools, down
	close(b.checked)
	b.checked = make(chan struct{})
}

// run keeps a session open. If the server goes away, it stays published during the first
// attempt to reconnect, and calls wait for that attempt.
func (b *mcpBackend) run(ctx context.Context) {
	var closing sync.WaitGroup
	defer closing.Wait()
	pauses := backoff.New(minRestart, maxRestart)
	for {
		began := time.Now()
		session, err := b.connect(ctx)
		if err == nil {
			ended := make(chan struct{})
			closing.Go(func() { _ = session.Wait(); close(ended) })
			err = b.watch(ctx, session, ended)
			closing.Go(func() { session.Close() }) // which waits for the calls in flight
		}
		if ctx.Err() != nil {
			return
		} else if err != nil {
			b.setState(nil, nil, err)
		}
		if time.Since(began) > maxRestart {
			pauses.Reset()
		}
		if pauses.Wait(ctx) != nil {
			return
		}
	}
}

// watch keeps the list of tools current while session lasts. It returns an error
// only if the session never worked.
func (b *mcpBackend) watch(ctx context.Context, session *mcp.ClientSession, ended <-chan struct{}) error {
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.session = nil
	}()
	for first := true; ; first = false {
		switch tools, err := b.list(ctx, session); {
		case err == nil:
			b.setState(session, tools, nil)
		case first:
			return err
		case !errors.Is(err, context.DeadlineExceeded) || b.calls.Load() == 0: // a timeout with calls in flight only means that it is busy
			return nil
		}
		select {
		case <-b.recheck:
		case <-time.After(checkInterval):
		case <-ended:
			b.log.Warn("service ended its session")
			return nil
		case <-ctx.Done():
			return nil
		}
	}
}

func (b *mcpBackend) connect(ctx context.Context) (*mcp.ClientSession, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	client := mcp.NewClient(&mcp.Implementation{Name: Name, Version: "1"}, &mcp.ClientOptions{
		Capabilities:                &mcp.ClientCapabilities{},
		ToolListChangedHandler:      func(context.Context, *mcp.ToolListChangedRequest) { signal(b.recheck) },
		ProgressNotificationHandler: b.passProgress,
	})
	if b.TargetURL != "" {
		return client.Connect(ctx, &mcp.StreamableClientTransport{Endpoint: b.TargetURL, MaxRetries: 1, HTTPClient: &http.Client{
			Transport:     identityTransport{b.Service, &http.Transport{MaxIdleConnsPerHost: 32, IdleConnTimeout: 2 * time.Second}},
			CheckRedirect: sameHost,
		}}, nil)
	}
	// Older servers hang or crash on the newer handshake, so try the older one first.
	session, err := client.Connect(ctx, b.command(), &mcp.ClientSessionOptions{ProtocolVersion: "2025-11-25"})
	if refusal, ok := errors.AsType[*jsonrpc.Error](err); ok && (refusal.Code == jsonrpc.CodeMethodNotFound || refusal.Code == mcp.CodeUnsupportedProtocolVersion) {
		return client.Connect(ctx, b.command(), nil)
	}
	return session, err
}

func (b *mcpBackend) command() mcp.Transport {
	cmd := exec.Command(b.Command[0], b.Command[1:]...)
	cmd.Env, cmd.Stderr, cmd.WaitDelay = b.environment(), b.stderr, time.Second
	return &mcp.CommandTransport{Command: cmd, TerminateDuration: 2 * time.Second}
}

func (b *mcpBackend) list(ctx context.Context, session *mcp.ClientSession) (tools []protocol.Tool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	encode := func(schema any) (encoded json.RawMessage) {
		if schema != nil {
			encoded, _ = json.Marshal(schema) // it came from JSON
		}
		return encoded
	}
	for tool, err := range session.Tools(ctx, nil) {
		switch {
		case err != nil:
			return nil, err
		case len(tools) == maxTools:
			return nil, mesh.Errorf(mesh.Invalid, "it has more than %d tools", maxTools)
		case mesh.CheckTool(tool.Name) == nil: // a tool with another name could not be called
			tools = append(tools, protocol.Tool{Name: tool.Name, Description: tool.Description, InputSchema: encode(tool.InputSchema), OutputSchema: encode(tool.OutputSchema)})
		}
	}
	return tools, nil
}

// current returns a session other than stale. If there is none, it waits for run to check the
// server once.
func (b *mcpBackend) current(ctx context.Context, stale *mcp.ClientSession) (*mcp.ClientSession, error) {
	b.mu.Lock()
	session, checked := b.session, b.checked
	b.mu.Unlock()
	if session == nil || session == stale {
		signal(b.recheck)
		select {
		case <-checked:
		case <-time.After(dialTimeout):
		case <-ctx.Done():
		}
		b.mu.Lock()
		session = b.session
		b.mu.Unlock()
	}
	if session == nil {
		return nil, errDown()
	}
	return session, nil
}
