// Package mcpgateway runs MCP servers beside a sandbox, each in a sandbox of its own, and
// offers their tools to it at one address of its loopback.
//
// Neither side is trusted, and only tool listings and calls pass between them. No port is
// opened on the host.
package mcpgateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/net/netutil"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/private"
)

const (
	port = 3129
	// URL is where a sandbox finds the gateway.
	URL = "http://127.0.0.1:3129/mcp"
	// separator joins a server's name, which has no underscore, and a tool's.
	separator = "__"

	maxConnections = 32
	maxRequest     = 4 << 20
	maxTools       = 1000 // of one server
)

// A Gateway serves one sandbox until it is closed.
type Gateway struct {
	servers []*running
	http    *http.Server
	notify  func(string)
	cancel  func()
	serving sync.WaitGroup
}

// Start starts the servers, and returns once each has answered and lease can reach them all.
// Notify is told of a server that fails later.
func Start(ctx context.Context, pool *agentbox.Pool, lease *agentbox.Lease, servers []Server, notify func(string)) (_ *Gateway, err error) {
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	g := &Gateway{notify: notify, cancel: cancel}
	g.http = &http.Server{Handler: g.handler(), ReadHeaderTimeout: time.Minute, IdleTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	defer func() {
		if err != nil {
			err = errors.Join(err, g.Close(context.WithoutCancel(ctx)))
		}
	}()
	for _, server := range servers {
		r := &running{Server: server}
		g.servers = append(g.servers, r)
		if err := r.start(ctx, life, pool); err != nil {
			return nil, fmt.Errorf("start the MCP server %s: %w", server.Name, err)
		}
	}
	listener, err := private.Of(lease).Listen(life, port)
	if err != nil {
		return nil, fmt.Errorf("serve the MCP gateway: %w", err)
	}
	g.serving.Go(func() { _ = g.http.Serve(netutil.LimitListener(listener, maxConnections)) }) // it ends with the lease or with Close
	return g, nil
}

// Close stops the servers. It does nothing if g is nil.
func (g *Gateway) Close(ctx context.Context) error {
	if g == nil {
		return nil
	}
	defer g.cancel()
	g.http.Close()
	failures := make([]error, len(g.servers))
	for i, r := range g.servers {
		g.serving.Go(func() { failures[i] = r.stop(ctx) })
	}
	g.serving.Wait()
	return errors.Join(failures...)
}

// handler keeps no sessions, so a sandbox cannot make the host hold any.
func (g *Gateway) handler() http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "agentbox", Version: "1"}, &mcp.ServerOptions{
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
	})
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if call, ok := request.(*mcp.CallToolRequest); ok {
				return g.call(ctx, call.Params)
			}
			result, err := next(ctx, method, request)
			if list, ok := result.(*mcp.ListToolsResult); ok && err == nil {
				list.Tools = g.tools(ctx)
			}
			return result, err
		}
	})
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{Stateless: true, MaxRequestBodyBytes: maxRequest, PropagateRequestCancellation: true})
}

// tools leaves out a server that has failed, so that the others stay of use.
func (g *Gateway) tools(ctx context.Context) []*mcp.Tool {
	all := []*mcp.Tool{}
	for _, r := range g.servers {
		tools, err := r.tools(ctx)
		if err != nil && ctx.Err() == nil && !r.reported.Swap(true) {
			g.notify(fmt.Sprintf("the MCP server %s does not list its tools: %v", r.Name, r.explain(err)))
		}
		all = append(all, tools...)
	}
	return all
}

func (g *Gateway) call(ctx context.Context, params *mcp.CallToolParamsRaw) (mcp.Result, error) {
	name, tool, _ := strings.Cut(params.Name, separator)
	i := slices.IndexFunc(g.servers, func(r *running) bool { return r.Name == name })
	if i < 0 {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: fmt.Sprintf("unknown tool %.100q", params.Name)}
	}
	onward := &mcp.CallToolParams{Name: tool}
	if len(params.Arguments) > 0 {
		onward.Arguments = params.Arguments
	}
	result, err := g.servers[i].session.CallTool(ctx, onward)
	if err != nil {
		return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: "the MCP server " + name + ": " + err.Error()}}}, nil
	}
	return result, nil
}
