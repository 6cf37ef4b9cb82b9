//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentbox/agentbox/internal/mesh/admin"
	"github.com/agentbox/agentbox/internal/mesh/node"
	"github.com/agentbox/agentbox/internal/mesh/roles"
	"github.com/agentbox/agentbox/internal/testenv"
)

// A testMesh is a control plane and its nodes, each a process.
type testMesh struct {
	*bench
	dir, address string
	admin        *admin.Client
	open         roles.Policy
	plane        *exec.Cmd
	nodes        []*exec.Cmd
}

func (b *bench) mesh(use func(*testMesh) error) error {
	dir, err := os.MkdirTemp(b.dir, "mesh")
	if err != nil {
		return err
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	free.Close()
	all := []roles.Pattern{"*"}
	m := &testMesh{bench: b, dir: dir, address: free.Addr().String(), admin: admin.Local(dir),
		open: roles.Policy{Roles: []roles.Role{{Name: "any", AllowedServices: all, AllowedPublish: all}}}}
	defer func() { terminate(append(m.nodes, m.plane)...) }()
	if err := m.serve(); err != nil {
		return err
	}
	if err := m.await("the control plane", func() bool { return m.admin.ApplyPolicy(b.ctx, m.open) == nil }); err != nil {
		return err
	}
	return use(m)
}

func (m *testMesh) serve() error {
	m.plane = exec.Command(m.program, "mesh", "serve", "--host", "127.0.0.1", "--listen", m.address, "--data-dir", m.dir)
	return m.plane.Start()
}

func terminate(programs ...*exec.Cmd) {
	for _, cmd := range programs {
		if cmd.Process != nil {
			_, _ = cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()
		}
	}
}

func (m *testMesh) await(what string, ready func() bool) error {
	for deadline := time.Now().Add(5 * time.Minute); !ready(); time.Sleep(50 * time.Millisecond) {
		if m.ctx.Err() != nil || time.Now().After(deadline) {
			return fmt.Errorf("gave up waiting for %s", what)
		}
	}
	return nil
}

// join starts a node with that configuration, and returns its data folder.
func (m *testMesh) join(config string) (string, error) {
	dir := filepath.Join(m.dir, fmt.Sprint("node", len(m.nodes)))
	token, err := m.admin.CreateToken(m.ctx, admin.TokenRequest{Role: "any"})
	if err != nil {
		return "", err
	}
	if err := os.WriteFile(dir+".token", []byte(token.Secret), 0o600); err != nil {
		return "", err
	}
	if err := os.WriteFile(dir+".yaml", []byte(config), 0o600); err != nil {
		return "", err
	}
	cmd := exec.Command(m.program, "mesh", "node", "--control-plane", m.address, "--token-file", dir+".token", "--data-dir", dir, "--config", dir+".yaml")
	m.nodes = append(m.nodes, cmd)
	return dir, cmd.Start()
}

// meshCalls compares an MCP call over HTTP with the same call made through two nodes
// and the control plane, which syncs its audit entry first.
func meshCalls(b *bench) error {
	if _, err := testenv.Build("cmd/agentbox-node"); err != nil {
		return err
	}
	hanging := make(chan struct{})
	server := mcp.NewServer(&mcp.Implementation{Name: "bench"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "echo"}, func(ctx context.Context, _ *mcp.CallToolRequest, args map[string]string) (*mcp.CallToolResult, any, error) {
		if args["text"] == "hang" {
			hanging <- struct{}{}
			<-ctx.Done()
			hanging <- struct{}{}
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: args["text"]}}}, nil, nil
	})
	service := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	defer service.Close()
	return b.mesh(func(m *testMesh) error {
		_, err := m.join("services: [{type: mcp, name: bench, target_url: '" + service.URL + "'}]")
		caller, failed := m.join("services: []")
		if err := errors.Join(err, failed); err != nil {
			return err
		}
		if err := m.await("the nodes", func() bool { return node.Call(b.ctx, caller, "mcp://bench/echo", "", io.Discard) == nil }); err != nil {
			return err
		}
		endpoint, err := node.ReadEndpoint(caller)
		if err != nil {
			return err
		}
		return m.measure(endpoint.Transport(), &mcp.StreamableClientTransport{Endpoint: service.URL}, hanging)
	})
}

func (m *testMesh) measure(toNode, toService mcp.Transport, hanging <-chan struct{}) error {
	var sessions [2]*mcp.ClientSession
	for i, transport := range []mcp.Transport{toNode, toService} {
		session, err := mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil).Connect(m.ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: "2025-11-25"})
		if err != nil {
			return err
		}
		defer session.Close()
		sessions[i] = session
	}
	call := func(session *mcp.ClientSession, name string, args map[string]any) error {
		result, err := session.CallTool(m.ctx, &mcp.CallToolParams{Name: name, Arguments: args})
		if err == nil && result.IsError {
			err = errors.New(result.Content[0].(*mcp.TextContent).Text)
		}
		return err
	}
	relay := func(text string) error {
		return call(sessions[0], "call_remote_tool", map[string]any{"tool_name": "mcp://bench/echo", "arguments": map[string]any{"text": text}})
	}
	err := m.compare("A tool call through the mesh, audit included", 1000, addsAtMost(2*time.Millisecond),
		contender{name: "agentbox", do: func() error { return relay("hello") }},
		contender{name: "direct", do: func() error { return call(sessions[1], "echo", map[string]any{"text": "hello"}) }})
	if err != nil {
		return err
	}

	var cuts samples
	for range 20 {
		ended := make(chan error, 1)
		go func() { ended <- relay("hang") }()
		select {
		case <-hanging:
		case err := <-ended:
			return err
		}
		began := time.Now()
		if err := m.admin.ApplyPolicy(m.ctx, roles.Policy{Roles: []roles.Role{}}); err != nil {
			return err
		}
		<-hanging
		<-ended
		cuts = append(cuts, time.Since(began))
		if err := m.admin.ApplyPolicy(m.ctx, m.open); err != nil {
			return err
		}
	}
	m.report("From withdrawing a grant until both ends of a call are cut", cuts.String(), "at most 100 ms", cuts.quantile(1) <= 100*time.Millisecond)

	time.Sleep(5 * time.Second) // to be idle
	var rss float64
	for _, n := range m.nodes {
		rss = max(rss, float64(procField(n.Process.Pid, "status", "VmRSS:"))/1024)
	}
	m.report("An idle mesh node, 5 s after those calls", fmt.Sprintf("%.1f MiB RSS", rss), "at most 15 MiB", rss <= 15)
	return nil
}
