package node

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/protocol"
)

// Name is what the node is called among an agent's MCP servers.
const Name = "agentmesh"

// sessionless is the first revision of MCP that has no sessions.
const sessionless = "2026-07-28"

const instructions = `Reaches your organisation's services. find_remote_tools lists the tools that you may use, ` +
	`and call_remote_tool runs one by its name, mcp://service/tool. A refusal is the organisation's decision: report it, do not work around it.`

// mcpHandler serves agents. Earlier revisions of MCP get sessions, since only a
// session ties a cancellation to its call; later ones cancel by hanging up.
func (n *Node) mcpHandler() (handler http.Handler, closeSessions func()) {
	server := mcp.NewServer(&mcp.Implementation{Name: Name, Version: "1"}, &mcp.ServerOptions{
		Instructions: instructions,
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
	})
	n.addTools(server)
	server.AddReceivingMiddleware(n.logConnections)
	get := func(*http.Request) *mcp.Server { return server }
	const maxBody = protocol.MaxArguments + 64<<10
	earlier := mcp.NewStreamableHTTPHandler(get, &mcp.StreamableHTTPOptions{MaxRequestBodyBytes: maxBody, SessionTimeout: 7 * 24 * time.Hour})
	later := mcp.NewStreamableHTTPHandler(get, &mcp.StreamableHTTPOptions{MaxRequestBodyBytes: maxBody, Stateless: true, PropagateRequestCancellation: true})
	handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Protocol-Version") >= sessionless {
			later.ServeHTTP(w, r)
		} else {
			earlier.ServeHTTP(w, r)
		}
	})
	return handler, func() {
		for session := range server.Sessions() {
			session.Close()
		}
	}
}

// logConnections logs each agent that connects. Agents say little about a server that they
// could not use, so the log is how a person can tell.
func (n *Node) logConnections(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		result, err := next(ctx, method, request)
		greeter, ok := request.(interface{ ClientInfo() *mcp.Implementation })
		if ok && err == nil && (method == "initialize" || method == "server/discover") && greeter.ClientInfo() != nil {
			n.log.Info("agent connected", "client", fmt.Sprintf("%.100s", greeter.ClientInfo().Name))
		}
		return result, err
	}
}

// tool makes a handler that decodes its arguments strictly, and gives failures to the model as
// results that it can read. An answer that is not already a CallToolResult is sent as JSON.
func tool[Args any](run func(context.Context, *mcp.CallToolRequest, Args) (any, error)) mcp.ToolHandler {
	return func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		var args Args
		if len(request.Params.Arguments) > 0 {
			decoder := json.NewDecoder(bytes.NewReader(request.Params.Arguments))
			decoder.DisallowUnknownFields()
			if err := decoder.Decode(&args); err != nil {
				return failure(fmt.Errorf("read the arguments: %w", err)), nil
			}
		}
		answer, err := run(ctx, request, args)
		if err != nil {
			return failure(err), nil
		}
		if result, ok := answer.(*mcp.CallToolResult); ok {
			return result, nil
		}
		return asJSON(answer)
	}
}

func asJSON(answer any) (*mcp.CallToolResult, error) {
	text, err := json.Marshal(answer)
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(text)}}}, err
}

func failure(err error) *mcp.CallToolResult {
	refusal := mesh.AsError(err, mesh.Invalid)
	text := string(refusal.Code) + ": " + refusal.Message
	if refusal.Hint != "" {
		text += " (" + refusal.Hint + ")"
	}
	return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}
