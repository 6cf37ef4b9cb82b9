package node_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/audit"
	"github.com/agentbox/agentbox/internal/mesh/meshtest"
	"github.com/agentbox/agentbox/internal/mesh/node"
	"github.com/agentbox/agentbox/internal/mesh/protocol"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == "serve-stdio" {
		_ = meshtest.ServeStdio()
		return
	}
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"), goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"))
}

type args = map[string]any

var hello = args{"text": "hello"}

func contains(t *testing.T, got string, want ...string) {
	t.Helper()
	for _, part := range want {
		if !strings.Contains(got, part) {
			t.Errorf("got %.500q, want it to contain %q", got, part)
		}
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %.500v, want %.500v", fmt.Sprint(got), fmt.Sprint(want))
	}
}

// pair returns a mesh with the service mcp://tools and one agent, labelled team=ml.
func pair(t *testing.T) (plane *meshtest.Plane, service *meshtest.Service, provider, agent *meshtest.Node) {
	t.Parallel()
	plane, service = meshtest.Open(t), meshtest.NewService(t)
	provider = plane.Join("service", "zone=a", service.As("tools", nil))
	plane.AwaitServices(1)
	return plane, service, provider, plane.Join("agent", "team=ml")
}

func stdioService() node.Service {
	return node.Service{Type: "mcp", Name: "stdio", Command: []string{os.Args[0], "serve-stdio"}}
}

func TestACallNeedsOnlyTheToolsNameAndIsAuditedWithoutItsPayload(t *testing.T) {
	plane, service, provider, agent := pair(t)
	equal(t, agent.Call("mcp://tools/echo", args{"text": "top secret", "id": json.Number("9007199254740993")}), "top secret")
	contains(t, service.Log()[0].Arguments, "9007199254740993")

	entries := plane.Audit(audit.Filter{Event: audit.Call})
	equal(t, len(entries), 1)
	e := entries[0]
	equal(t, fmt.Sprint(e.Decision, e.Node, e.Role, e.Labels, e.Service, e.Tool, e.Provider),
		fmt.Sprint("allow", agent.ID, "agent", mesh.Labels{"team": "ml"}, "mcp://tools", "echo", provider.ID))
	for _, name := range []string{"mesh.db", "mesh.db-wal"} {
		stored, err := os.ReadFile(filepath.Join(plane.Config.Dir, name))
		meshtest.Check(t, err)
		equal(t, strings.Contains(string(stored), "top secret"), false)
	}
}

func TestAServiceIsToldWhoCallsWhateverTheCallerClaims(t *testing.T) {
	_, service, _, agent := pair(t)
	forged := protocol.Caller{Node: "root", Role: "admin", Labels: mesh.Labels{"team": "finance"}}
	want := agent.ID + " agent team=ml"
	equal(t, meshtest.Text(agent.Agent.CallTool(t.Context(), &mcp.CallToolParams{
		Name: "call_remote_tool", Arguments: args{"tool_name": "mcp://tools/whoami"}, Meta: mcp.Meta{"agentmesh/caller": forged},
	})), want)
	header := service.Log()[0].Header
	equal(t, header.Get("X-Mesh-Peer-Id")+" "+header.Get("X-Mesh-Role")+" "+header.Get("X-Mesh-Labels"), want)

	// The control plane does not believe the caller's own node either.
	session, err := agent.Link.Session(t.Context())
	meshtest.Check(t, err)
	var reply protocol.Reply
	meshtest.Check(t, session.Do(t.Context(), protocol.Request{Op: protocol.OpCall, Call: protocol.Call{Target: "mcp://tools/whoami"}, Caller: &forged}, args{}, &reply))
	contains(t, string(reply.Result), want)
}

func TestTheServicesOwnTokenIsAddedByItsNode(t *testing.T) {
	t.Parallel()
	plane, service := meshtest.Open(t), meshtest.NewService(t)
	config := service.As("tools", nil)
	config.TargetAuthPath = filepath.Join(t.TempDir(), "token")
	meshtest.Check(t, os.WriteFile(config.TargetAuthPath, []byte("s3cret\r\n"), 0o600))
	plane.Join("service", "", config)
	plane.AwaitServices(1)
	equal(t, plane.Join("agent", "").Call("mcp://tools/echo", hello), "hello")
	equal(t, service.Log()[0].Header.Get("Authorization"), "Bearer s3cret")
}

func TestProgressAndCancellationPassThrough(t *testing.T) {
	_, service, _, agent := pair(t)
	for _, revision := range []string{"2025-06-18", "2026-07-28"} {
		progress := make(chan *mcp.ProgressNotificationParams, 1)
		session := agent.Connect(revision, &mcp.ClientOptions{
			ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) { progress <- r.Params },
		})
		equal(t, session.InitializeResult().ProtocolVersion, revision)
		ctx, cancel := context.WithCancel(t.Context())
		var call sync.WaitGroup
		call.Go(func() {
			_, _ = session.CallTool(ctx, &mcp.CallToolParams{Name: "call_remote_tool", Arguments: args{"tool_name": "mcp://tools/hang"}, Meta: mcp.Meta{"progressToken": "mine"}})
		})
		p := meshtest.Receive(t, progress)
		equal(t, fmt.Sprintln(p.ProgressToken, p.Progress, p.Total, p.Message), "mine 1 2 halfway\n")
		cancel()
		meshtest.Receive(t, service.Cancelled)
		call.Wait()
	}
}

func TestACommandIsStartedAgainButItsCallIsNot(t *testing.T) {
	t.Parallel()
	plane := meshtest.Open(t)
	plane.Join("service", "", stdioService())
	plane.AwaitServices(1)
	agent := plane.Join("agent", "team=ml")
	equal(t, agent.Call("mcp://stdio/whoami", nil), agent.ID+" agent team=ml")
	contains(t, agent.Call("mcp://stdio/crash", nil), "error: interrupted", "may have run")
	meshtest.Eventually(t, "the command to be back", func() bool { return agent.Call("mcp://stdio/echo", hello) == "hello" })
	equal(t, len(plane.Audit(audit.Filter{Tool: "crash"})), 1)
}

func TestAServiceThatCannotStartIsNotPublishedAndSaysWhy(t *testing.T) {
	t.Parallel()
	plane := meshtest.Open(t)
	provider := plane.Join("service", "", node.Service{Type: "mcp", Name: "broken", Command: []string{"/no/such/program"}}, stdioService())
	plane.AwaitServices(1)
	meshtest.Eventually(t, "the reason", func() bool { return strings.Contains(provider.Use("list_local_services", nil), "/no/such/program") })
	contains(t, plane.Join("agent", "").Call("mcp://broken/echo", nil), "error: unavailable")
}

func TestAnHTTPServerThatForgotItsSessionCostsNoCall(t *testing.T) {
	t.Parallel()
	plane, service := meshtest.Open(t), meshtest.NewService(t)
	var handler atomic.Value
	handler.Store(service.Handler())
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler.Load().(http.Handler).ServeHTTP(w, r) }))
	t.Cleanup(func() {
		for session := range service.Sessions() {
			session.Close()
		}
		front.Close()
	})
	plane.Join("service", "", node.Service{Type: "mcp", Name: "tools", TargetURL: front.URL})
	plane.AwaitServices(1)
	handler.Store(service.Handler())
	equal(t, plane.Join("agent", "").Call("mcp://tools/echo", hello), "hello")
	equal(t, len(service.Log()), 1)
}

func TestCallsFailOverToAnotherProvider(t *testing.T) {
	plane, first, _, agent := pair(t)
	second := meshtest.NewService(t)
	other := plane.Join("service", "zone=b", second.As("tools", nil))
	plane.AwaitServices(2)
	for range 40 {
		equal(t, agent.Call("mcp://tools/echo", hello), "hello")
	}
	if len(first.Log()) == 0 || len(second.Log()) == 0 {
		t.Errorf("the providers took %d and %d calls", len(first.Log()), len(second.Log()))
	}

	before := len(second.Log())
	for _, choice := range []args{{"peer_id": other.ID}, {"required_labels": "zone=b"}, {"required_labels": args{"zone": "b"}}} {
		choice["tool_name"] = "mcp://tools/echo"
		for range 5 {
			equal(t, agent.Use("call_remote_tool", choice), "")
		}
	}
	equal(t, len(second.Log()), before+15)
	contains(t, agent.Use("call_remote_tool", args{"tool_name": "mcp://tools/echo", "required_labels": "zone=c"}), "error: denied", "zone=c")

	first.HTTP.Listener.Close() // its node stays connected, and does not know yet
	first.HTTP.CloseClientConnections()
	for range 20 {
		equal(t, agent.Call("mcp://tools/echo", hello), "hello")
	}
	equal(t, len(second.Log()), before+35)
}

func TestACallThatMayHaveRunIsNeverRepeated(t *testing.T) {
	plane, service, provider, agent := pair(t)
	result := make(chan string)
	hang := func() {
		go func() { result <- agent.Call("mcp://tools/hang", nil) }()
		meshtest.Receive(t, service.Hanging)
	}
	hang()
	plane.Stop()
	contains(t, meshtest.Receive(t, result), "error: interrupted", "may have run")
	meshtest.Receive(t, service.Cancelled)
	contains(t, agent.Call("mcp://tools/echo", hello), "error: unavailable", "nothing ran")

	plane.Start() // and both nodes come back by themselves
	plane.AwaitServices(1)
	meshtest.AwaitSession(t, agent.Link)
	hang()
	spare := meshtest.NewService(t)
	plane.Join("service", "", spare.As("tools", nil))
	plane.AwaitServices(2)
	provider.Stop()
	contains(t, meshtest.Receive(t, result), "error: interrupted", "may have run")
	equal(t, len(service.Log()), 2)
	equal(t, len(spare.Log()), 0)
}

func TestLargeCallsPassAndLargerOnesAreRefused(t *testing.T) {
	plane, _, _, agent := pair(t)
	large := strings.Repeat("a", 1<<20)
	equal(t, agent.Call("mcp://tools/echo", args{"text": large}), large)
	contains(t, agent.Call("mcp://tools/echo", args{"text": strings.Repeat("a", protocol.MaxArguments)}), "error: invalid", "limit")
	plane.Apply(`roles: []`)
	contains(t, agent.Call("mcp://tools/echo", args{"text": large}), "error: denied")
}

func TestConcurrentCallsGetTheirOwnAnswers(t *testing.T) {
	plane, _, _, agent := pair(t)
	var calls sync.WaitGroup
	for i := range 50 {
		calls.Go(func() { equal(t, agent.Call("mcp://tools/echo", args{"text": fmt.Sprint(i)}), fmt.Sprint(i)) })
	}
	calls.Wait()
	equal(t, len(plane.Audit(audit.Filter{Event: audit.Call})), 50)
}
