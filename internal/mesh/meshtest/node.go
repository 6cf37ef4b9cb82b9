package meshtest

import (
	"context"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentbox/agentbox/internal/mesh/link"
	"github.com/agentbox/agentbox/internal/mesh/node"
)

// A Node is a connected node, with an MCP client as its agent.
type Node struct {
	*node.Node
	ID    string
	Dir   string
	Agent *mcp.ClientSession
	Stop  func()

	t testing.TB
}

// Join enrols a node with a fresh token. It is stopped when the test ends.
func (p *Plane) Join(role, labels string, services ...node.Service) *Node {
	p.t.Helper()
	return StartNode(p.t, node.Config{ControlPlane: p.Address, Token: p.Token(role), Labels: labels, Dir: p.t.TempDir(), Services: services})
}

// StartNode starts a node and waits until it is connected.
func StartNode(t testing.TB, config node.Config) *Node {
	t.Helper()
	config.Stay = true
	opened, err := node.Open(config)
	Check(t, err)
	n := &Node{Node: opened, Dir: config.Dir, Stop: background(t, opened.Run), t: t}
	t.Cleanup(n.Stop)
	n.ID = AwaitSession(t, n.Link).ID
	n.Agent = n.Connect("", nil)
	return n
}

// AwaitSession waits until l is connected.
func AwaitSession(t testing.TB, l *link.Link) link.Status {
	t.Helper()
	for {
		status, changed := l.Status()
		if status.Ended {
			t.Fatalf("the node gave up: %v", status.Err)
		} else if status.Session != nil && !status.Session.Closed() {
			return status
		}
		Receive(t, changed)
	}
}

// Connect adds an agent that speaks that revision of MCP, or else the latest.
func (n *Node) Connect(revision string, options *mcp.ClientOptions) *mcp.ClientSession {
	n.t.Helper()
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, options)
	session, err := client.Connect(n.t.Context(), n.Endpoint.Transport(), &mcp.ClientSessionOptions{ProtocolVersion: revision})
	Check(n.t, err)
	n.t.Cleanup(func() { session.Close() })
	return session
}

// Use calls one of the node's own tools and returns the text of the result. An error's text
// starts with "error: ". It may be called from any goroutine.
func (n *Node) Use(tool string, arguments map[string]any) string {
	ctx, cancel := context.WithTimeout(n.t.Context(), Timeout)
	defer cancel()
	return Text(n.Agent.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments}))
}

// Call calls a remote tool, and returns text as Use does.
func (n *Node) Call(tool string, arguments map[string]any) string {
	return n.Use("call_remote_tool", map[string]any{"tool_name": tool, "arguments": arguments})
}

// Text flattens the outcome of a call, as Use does.
func Text(result *mcp.CallToolResult, err error) string {
	if err != nil {
		return "failed: " + err.Error()
	}
	var all strings.Builder
	if result.IsError {
		all.WriteString("error: ")
	}
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			all.WriteString(text.Text)
		}
	}
	return all.String()
}
