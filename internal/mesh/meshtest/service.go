package meshtest

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/node"
	"github.com/agentbox/agentbox/internal/mesh/protocol"
)

// A Service is an MCP server that keeps a log of its calls. Its tools are:
//
//	echo    returns its argument "text"
//	whoami  returns who the node says is calling
//	hang    reports progress once, and waits to be cancelled
//	crash   ends the process, if it is one
type Service struct {
	*mcp.Server
	HTTP      *httptest.Server
	Hanging   chan struct{} // gets a value when a call of hang starts
	Cancelled chan struct{} // and when it is cancelled

	mu  sync.Mutex
	log []Call
}

// A Call is an entry of a Service's log.
type Call struct {
	Tool      string
	Arguments string
	Caller    protocol.Caller
	Header    http.Header
}

// NewService serves a Service over HTTP until the test ends.
func NewService(t testing.TB) *Service {
	s := newService(t.Context())
	listener, err := net.Listen("tcp", Reserve(t)) // so that a test may close it
	Check(t, err)
	s.HTTP = &httptest.Server{Listener: listener, Config: &http.Server{Handler: s.Handler()}}
	s.HTTP.Start()
	t.Cleanup(func() {
		for session := range s.Sessions() {
			session.Close()
		}
		s.HTTP.Close()
	})
	return s
}

// ServeStdio serves a Service on standard input and output. It has one more tool,
// "environment", which returns the process's variables with spaces between them.
func ServeStdio() error {
	s := newService(context.Background())
	s.Add("environment", func(context.Context, *mcp.CallToolRequest, Call) string { return strings.Join(os.Environ(), " ") })
	return s.Run(context.Background(), &mcp.StdioTransport{})
}

// Handler returns a new handler, which knows no session yet.
func (s *Service) Handler() http.Handler {
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.Server }, nil)
}

// As returns the configuration that publishes s under name.
func (s *Service) As(name string, require mesh.Labels) node.Service {
	return node.Service{Type: mesh.MCP, Name: name, Description: "about " + name, TargetURL: s.HTTP.URL, RequireLabels: require}
}

// Log returns the calls so far.
func (s *Service) Log() []Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.log)
}

func newService(life context.Context) *Service {
	s := &Service{
		Server:  mcp.NewServer(&mcp.Implementation{Name: "service", Version: "1"}, nil),
		Hanging: make(chan struct{}, 100), Cancelled: make(chan struct{}, 100),
	}
	s.Add("echo", func(_ context.Context, r *mcp.CallToolRequest, _ Call) string {
		var args struct{ Text string }
		_ = json.Unmarshal(r.Params.Arguments, &args) // missing text is echoed as empty
		return args.Text
	})
	s.Add("whoami", func(_ context.Context, _ *mcp.CallToolRequest, call Call) string {
		return call.Caller.Node + " " + call.Caller.Role + " " + call.Caller.Labels.String()
	})
	s.Add("hang", func(ctx context.Context, r *mcp.CallToolRequest, _ Call) string {
		if token := r.Params.GetProgressToken(); token != nil {
			_ = r.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: 1, Total: 2, Message: "halfway"})
		}
		s.Hanging <- struct{}{}
		select {
		case <-ctx.Done():
			s.Cancelled <- struct{}{}
		case <-life.Done():
		}
		return "cancelled"
	})
	s.Add("crash", func(context.Context, *mcp.CallToolRequest, Call) string {
		if s.HTTP == nil {
			os.Exit(1)
		}
		return "not a process"
	})
	return s
}

// Add adds a tool.
func (s *Service) Add(name string, run func(context.Context, *mcp.CallToolRequest, Call) string) {
	tool := &mcp.Tool{Name: name, Description: "about " + name, InputSchema: json.RawMessage(`{"type":"object","properties":{"text":{"type":"string"}}}`)}
	s.AddTool(tool, func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		call := Call{Tool: name, Arguments: string(r.Params.Arguments)}
		caller, err := json.Marshal(r.Params.Meta["agentmesh/caller"])
		if err == nil {
			err = json.Unmarshal(caller, &call.Caller)
		}
		if r.Extra != nil {
			call.Header = r.Extra.Header
		}
		s.mu.Lock()
		s.log = append(s.log, call)
		s.mu.Unlock()
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: run(ctx, r, call)}}}, err
	})
}
