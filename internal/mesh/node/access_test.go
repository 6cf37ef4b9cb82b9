package node_test

import (
	"context"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/audit"
	"github.com/agentbox/agentbox/internal/mesh/meshtest"
	"github.com/agentbox/agentbox/internal/mesh/node"
	"github.com/agentbox/agentbox/internal/sys/sqldb"
)

func TestTheNodeOffersAgentMeshsSixTools(t *testing.T) {
	_, service, provider, agent := pair(t)
	equal(t, agent.Agent.InitializeResult().ServerInfo.Name, "agentmesh")
	var names []string
	for tool, err := range agent.Agent.Tools(t.Context(), nil) {
		meshtest.Check(t, err)
		names = append(names, tool.Name)
	}
	equal(t, strings.Join(names, " "), "call_remote_tool describe_remote_tool discover_remote_services find_remote_tools get_mesh_info list_local_services")

	contains(t, agent.Use("get_mesh_info", nil), `"peer_id":"`+agent.ID, `"connected":true`, `"team":"ml"`, provider.ID)
	equal(t, agent.Use("list_local_services", nil), "[]")
	contains(t, provider.Use("list_local_services", args{"type": "mcp"}), `"srv_name":"tools"`)
	equal(t, agent.Use("discover_remote_services", args{"type": "mcp"}),
		`[{"peer_id":"`+provider.ID+`","type":"mcp","srv_name":"tools","srv_description":"about tools","labels":{"zone":"a"}}]`)
	equal(t, agent.Use("discover_remote_services", args{"type": "mcp", "offset": 1}), "[]")
	equal(t, agent.Use("discover_remote_services", args{"type": "inference"}), "[]")
	equal(t, agent.Use("find_remote_tools", args{"tool_name": "echo", "intent": "anything"}),
		`[{"peer_id":"`+provider.ID+`","tool_name":"mcp://tools/echo","description":"about echo","labels":{"zone":"a"}}]`)
	contains(t, agent.Use("find_remote_tools", args{"limit": 1}), "There are 3 more, from offset 1.")
	contains(t, agent.Use("describe_remote_tool", args{"tool_name": "mcp://tools/echo"}), `"input_schema":{`, `"text"`)

	service.Add("later", func(context.Context, *mcp.CallToolRequest, meshtest.Call) string { return "" })
	meshtest.Eventually(t, "a new tool to be listed", func() bool { return strings.Contains(agent.Use("find_remote_tools", nil), "mcp://tools/later") })
}

func TestMistakesAreExplainedToTheModel(t *testing.T) {
	_, _, _, agent := pair(t)
	for want, arguments := range map[string]args{
		"mcp://service/tool":   {"tool_name": "echo"},
		"names no tool":        {"tool_name": "mcp://tools"},
		`unknown field "args"`: {"tool_name": "mcp://tools/echo", "args": hello},
		"a JSON object":        {"tool_name": "mcp://tools/echo", "arguments": "{}"},
		"key=value":            {"tool_name": "mcp://tools/echo", "required_labels": "zone"},
		"unknown tool":         {"tool_name": "mcp://tools/absent"},
		"no connected node":    {"tool_name": "mcp://absent/echo"},
		"does not provide":     {"tool_name": "mcp://tools/echo", "peer_id": agent.ID},
	} {
		contains(t, agent.Use("call_remote_tool", arguments), "error: ", want)
	}
}

func TestRequiredLabelsHideAndRefuse(t *testing.T) {
	t.Parallel()
	plane, service := meshtest.Open(t), meshtest.NewService(t)
	plane.Join("service", "", service.As("models", mesh.Labels{"team": "ml"}))
	plane.AwaitServices(1)
	for _, labels := range []string{"", "team=web", "team=ML"} {
		outsider := plane.Join("agent", labels)
		contains(t, outsider.Call("mcp://models/echo", hello), "error: denied", "team=ml")
		equal(t, outsider.Use("find_remote_tools", nil), "[]")
		equal(t, outsider.Use("discover_remote_services", nil), "[]")
		contains(t, outsider.Use("describe_remote_tool", args{"tool_name": "mcp://models/echo"}), "error: not_found")
		equal(t, len(plane.Audit(audit.Filter{Node: outsider.ID, Decision: audit.Deny, Service: "models", Tool: "echo"})), 1)
	}
	equal(t, len(service.Log()), 0)
	insider := plane.Join("agent", "site=laptop,team=ml")
	equal(t, insider.Call("mcp://models/echo", hello), "hello")

	// A label counts only while the role permits it.
	plane.Apply(strings.Replace(meshtest.Policy, "team=*", "team=web", 1))
	contains(t, insider.Call("mcp://models/echo", hello), "error: denied", "team=ml")
}

func TestARuleCanGrantASingleTool(t *testing.T) {
	plane, service, _, agent := pair(t)
	plane.Apply(`roles: [{name: agent, allowed_services: [mcp://tools/echo]}, {name: service, allowed_publish: [mcp://tools]}]`)
	equal(t, agent.Call("mcp://tools/echo", hello), "hello")
	contains(t, agent.Call("mcp://tools/whoami", nil), "error: denied", "role agent may not call mcp://tools/whoami")
	equal(t, len(service.Log()), 1)
	equal(t, strings.Count(agent.Use("find_remote_tools", nil), "tool_name"), 1)
	contains(t, agent.Use("describe_remote_tool", args{"tool_name": "mcp://tools/whoami"}), "error: not_found")
}

func TestANodeCannotPublishWithoutTheGrant(t *testing.T) {
	t.Parallel()
	plane, service := meshtest.Open(t), meshtest.NewService(t)
	impostor, agent := plane.Join("agent", "", service.As("tools", nil)), plane.Join("agent", "")
	meshtest.Eventually(t, "the refusal to be audited", func() bool {
		return len(plane.Audit(audit.Filter{Event: audit.Publish, Decision: audit.Deny, Node: impostor.ID})) == 1
	})
	contains(t, agent.Call("mcp://tools/echo", hello), "error: unavailable")
	equal(t, agent.Use("find_remote_tools", nil), "[]")

	plane.Apply(`roles: [{name: agent, allowed_services: ["*"], allowed_publish: [mcp://tools]}]`)
	plane.AwaitServices(1)
	equal(t, agent.Call("mcp://tools/echo", hello), "hello")
}

func TestLosingAGrantCutsCallsInFlightAndRefusesTheNext(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change       func(plane *meshtest.Plane, provider, agent *meshtest.Node)
		cut, refused string
	}{
		"caller revoked":   {func(p *meshtest.Plane, _, agent *meshtest.Node) { p.Revoke(agent.ID) }, "revoked", "revoked"},
		"provider revoked": {func(p *meshtest.Plane, provider, _ *meshtest.Node) { p.Revoke(provider.ID) }, "denied", "unavailable"},
		"call withdrawn": {func(p *meshtest.Plane, _, _ *meshtest.Node) {
			p.Apply(`roles: [{name: service, allowed_publish: ["*"]}]`)
		}, "denied", "denied"},
		"publish withdrawn": {func(p *meshtest.Plane, _, _ *meshtest.Node) {
			p.Apply(`roles: [{name: agent, allowed_services: ["*"]}]`)
		}, "denied", "unavailable"},
	} {
		t.Run(name, func(t *testing.T) {
			plane, service, provider, agent := pair(t)
			result := make(chan string)
			go func() { result <- agent.Call("mcp://tools/hang", nil) }()
			meshtest.Receive(t, service.Hanging)
			plane.Apply(meshtest.Policy) // changes that do not concern the call do not cut it
			plane.Revoke(plane.Join("agent", "").ID)
			equal(t, len(plane.Audit(audit.Filter{Event: audit.Cut})), 0)

			c.change(plane, provider, agent)
			contains(t, agent.Call("mcp://tools/echo", hello), "error: "+c.refused)
			contains(t, meshtest.Receive(t, result), "error: "+c.cut, "was cut")
			meshtest.Receive(t, service.Cancelled)
			equal(t, len(service.Log()), 1)
			equal(t, len(plane.Audit(audit.Filter{Event: audit.Cut, Node: agent.ID, Tool: "hang"})), 1)
			equal(t, len(plane.Audit(audit.Filter{Decision: audit.Deny, Node: agent.ID, Tool: "echo"})), 1)
		})
	}
}

func TestACallThatCannotBeAuditedIsRefused(t *testing.T) {
	plane, service, _, agent := pair(t)
	db, err := sqldb.Open(t.Context(), filepath.Join(plane.Config.Dir, "mesh.db"))
	meshtest.Check(t, err)
	defer db.Close()
	_, err = db.Exec(`CREATE TRIGGER broken BEFORE INSERT ON mesh_audit BEGIN SELECT RAISE(FAIL, 'disk full'); END`)
	meshtest.Check(t, err)
	contains(t, agent.Call("mcp://tools/echo", hello), "error: unavailable", "could not audit")
	equal(t, len(service.Log()), 0)

	_, err = db.Exec(`DROP TRIGGER broken`)
	meshtest.Check(t, err)
	equal(t, agent.Call("mcp://tools/echo", hello), "hello")
	report, err := plane.Admin.VerifyAudit(t.Context(), audit.Link{})
	meshtest.Check(t, err)
	equal(t, report.Problem, "")
}

func TestTheEndpointNeedsItsTokenAndKeepsItsAddress(t *testing.T) {
	t.Parallel()
	first := meshtest.Open(t).Join("agent", "")
	for _, path := range []string{"/mcp", "/mesh/any/http/web/"} {
		resp, err := http.Post(first.Endpoint.Base()+path, "application/json", nil)
		meshtest.Check(t, err)
		resp.Body.Close()
		equal(t, resp.StatusCode, http.StatusUnauthorized)
	}
	_, err := node.Open(node.Config{Dir: first.Dir})
	contains(t, err.Error(), "already running")
	_, err = node.Open(node.Config{Dir: t.TempDir(), Listen: ":0"})
	contains(t, err.Error(), "only a loopback address")

	first.Stop()
	again := meshtest.StartNode(t, node.Config{Dir: first.Dir}) // no token, no address
	equal(t, again.ID, first.ID)
	equal(t, again.Endpoint, first.Endpoint)
}
