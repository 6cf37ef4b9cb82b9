package node

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentbox/agentbox/internal/fault"
)

// Transport returns the way for an MCP client to reach e.
func (e Endpoint) Transport() mcp.Transport {
	return &mcp.StreamableClientTransport{Endpoint: e.URL, HTTPClient: &http.Client{Transport: tokenTransport{e.Token}}}
}

type tokenTransport struct{ token string }

func (t tokenTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set(authHeader, "Bearer "+t.token)
	return http.DefaultTransport.RoundTrip(r)
}

// Call implements `agentbox-node call`. Through the node that runs in dir it calls a remote
// tool, named as mcp://service/tool, or one of the node's own, and prints the result. A tool's
// error has the exit status fault.StatusNo.
func Call(ctx context.Context, dir, tool, arguments string, stdout io.Writer) error {
	params := &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(cmp.Or(arguments, "{}"))}
	if arguments != "" && !json.Valid([]byte(arguments)) {
		return fault.Inputf("the arguments are not JSON")
	}
	if strings.Contains(tool, "://") {
		params = &mcp.CallToolParams{Name: "call_remote_tool", Arguments: map[string]any{"tool_name": tool, "arguments": params.Arguments}}
	}
	endpoint, err := ReadEndpoint(dir)
	var session *mcp.ClientSession
	if err == nil {
		session, err = mcp.NewClient(&mcp.Implementation{Name: "agentbox-node", Version: "1"}, nil).Connect(ctx, endpoint.Transport(), nil)
	}
	if err != nil {
		return fault.Hint(fmt.Errorf("reach the node in %s: %w", dir, err), "check that it is running, or name its folder with --data-dir")
	}
	defer session.Close()
	result, err := session.CallTool(ctx, params)
	if err != nil {
		return err
	}
	var lines []string
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			lines = append(lines, text.Text)
		} else if encoded, err := content.MarshalJSON(); err == nil {
			lines = append(lines, string(encoded))
		}
	}
	if result.IsError {
		return fault.Exit(fault.StatusNo, errors.New(strings.Join(lines, "\n")))
	}
	_, err = fmt.Fprintln(stdout, fault.Printable(strings.Join(lines, "\n")))
	return err
}
