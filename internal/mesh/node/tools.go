package node

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/protocol"
)

// The parameters that several tools have.
const (
	typeParameter   = `"type":{"type":"string","enum":["mcp","inference","a2a","http"]}`
	peerParameter   = `"peer_id":{"type":"string","description":"One node's id. Leave it out for any."}`
	toolParameter   = `"tool_name":{"type":"string","description":"mcp://service/tool"}`
	offsetParameter = `"offset":{"type":"integer"}`
)

// addTools adds Agent Mesh's six tools, with the same names and fields.
func (n *Node) addTools(server *mcp.Server) {
	add := func(name, description string, handler mcp.ToolHandler, required string, parameters ...string) {
		server.AddTool(&mcp.Tool{
			Name: name, Description: description,
			InputSchema: json.RawMessage(`{"type":"object","properties":{` + strings.Join(parameters, ",") + `},"required":[` + required + `]}`),
			Annotations: &mcp.ToolAnnotations{ReadOnlyHint: name != "call_remote_tool"},
			// Claude Code hides MCP tools behind a search of its own. These two already are a way to
			// search, so they are always loaded.
			Meta: mcp.Meta{"anthropic/alwaysLoad": name == "call_remote_tool" || name == "find_remote_tools"},
		}, handler)
	}
	add("get_mesh_info", "Shows this node's id, role and labels, and whether it is connected, or why not.", tool(n.info), "")
	add("list_local_services", "Lists the services that this node itself publishes.", tool(n.localServices), "", typeParameter)
	add("discover_remote_services", "Lists the services that you may use. One that is not mcp is plain HTTP, at its local_proxy_url.",
		tool(n.discover), "", typeParameter, `"name":{"type":"string"}`, `"limit":{"type":"integer","description":"20 by default"}`, offsetParameter)
	add("find_remote_tools", "Lists the remote tools that you may call.", tool(n.findTools), "",
		peerParameter, `"service_name":{"type":"string"}`, `"tool_name":{"type":"string"}`, `"intent":{"type":"string","description":"Ignored."}`,
		`"limit":{"type":"integer","description":"200 by default"}`, offsetParameter)
	add("describe_remote_tool", "Shows a remote tool's description and schemas.", tool(n.describe), `"tool_name"`, toolParameter, peerParameter)
	add("call_remote_tool", "Calls a remote tool and returns its result.", tool(n.call), `"tool_name"`,
		toolParameter, `"arguments":{"type":"object","description":"The remote tool's arguments.","additionalProperties":true}`, peerParameter,
		`"required_labels":{"type":"string","description":"Labels that the provider must have, as key=value,key=value."}`)
}

func (n *Node) find(ctx context.Context, query protocol.Query) (offers []protocol.Offer, err error) {
	session, err := n.Link.Session(ctx)
	if err != nil {
		return nil, err
	}
	if err := session.Do(ctx, protocol.Request{Op: protocol.OpFind, Query: query}, nil, &offers); err != nil {
		return nil, mesh.AsError(err, mesh.Unavailable)
	}
	return offers, nil
}

func (n *Node) info(ctx context.Context, _ *mcp.CallToolRequest, _ struct{}) (any, error) {
	offers, err := n.find(ctx, protocol.Query{})
	peers := []string{}
	for _, offer := range offers {
		peers = append(peers, offer.Node)
	}
	slices.Sort(peers)
	status, _ := n.Link.Status()
	info := map[string]any{
		"peer_id": status.ID, "control_plane": status.ControlPlane, "role": status.Role, "labels": status.Labels,
		"connected": err == nil, "connected_peers": slices.Compact(peers),
	}
	if err != nil {
		info["error"] = mesh.AsError(err, mesh.Unavailable)
	}
	return info, nil
}

type serviceRow struct {
	Peer        string      `json:"peer_id,omitempty"`
	Type        string      `json:"type"`
	Name        string      `json:"srv_name"`
	Description string      `json:"srv_description"`
	Labels      mesh.Labels `json:"labels,omitzero"`
	ProxyURL    string      `json:"local_proxy_url,omitempty"`
	Error       string      `json:"error,omitempty"`
}

func (n *Node) localServices(_ context.Context, _ *mcp.CallToolRequest, args struct{ Type string }) (any, error) {
	rows := []serviceRow{}
	for _, b := range n.backends {
		service, down := b.offer()
		row := serviceRow{Type: service.Type, Name: service.Name, Description: service.Description}
		if down != nil {
			row.Error = down.Error()
		}
		if args.Type == "" || args.Type == service.Type {
			rows = append(rows, row)
		}
	}
	return rows, nil
}

type discoverArgs struct {
	Type, Name    string
	Limit, Offset uint16
}

func (n *Node) discover(ctx context.Context, _ *mcp.CallToolRequest, args discoverArgs) (any, error) {
	if err := mesh.CheckType(cmp.Or(args.Type, mesh.MCP)); err != nil {
		return nil, err
	}
	offers, err := n.find(ctx, protocol.Query{Type: args.Type, Name: args.Name, Limit: cmp.Or(int(args.Limit), 20), Offset: int(args.Offset)})
	rows := make([]serviceRow, len(offers))
	for i, o := range offers {
		rows[i] = serviceRow{Peer: o.Node, Type: o.Type, Name: o.Name, Description: o.Description, Labels: o.Labels}
		if o.Type != mesh.MCP { // through any provider, so that it fails over
			rows[i].ProxyURL = n.Endpoint.Base() + "/mesh/" + anyPeer + "/" + o.Type + "/" + o.Name
		}
	}
	return rows, err
}

type findArgs struct {
	Peer          string `json:"peer_id"`
	Service       string `json:"service_name"`
	Tool          string `json:"tool_name"`
	Intent        string
	Limit, Offset uint16
}

type toolRow struct {
	Peer string `json:"peer_id"`
	Name string `json:"tool_name"`

	Description  string          `json:"description"`
	Labels       mesh.Labels     `json:"labels"`
	InputSchema  json.RawMessage `json:"input_schema,omitempty"`
	OutputSchema json.RawMessage `json:"output_schema,omitempty"`
}

func toolRows(offers []protocol.Offer) []toolRow {
	rows := []toolRow{}
	for _, o := range offers {
		for _, t := range o.Tools {
			rows = append(rows, toolRow{o.Node, o.Target().Service() + "/" + t.Name, t.Description, o.Labels, t.InputSchema, t.OutputSchema})
		}
	}
	return rows
}

func (n *Node) findTools(ctx context.Context, _ *mcp.CallToolRequest, args findArgs) (any, error) {
	query := protocol.Query{Type: mesh.MCP, Name: strings.TrimPrefix(args.Service, "mcp://"), Node: args.Peer, Tool: args.Tool, Tools: true}
	if target, err := mesh.ParseTarget(args.Tool); err == nil {
		query.Name, query.Tool = target.Name, target.Tool
	}
	offers, err := n.find(ctx, query)
	if err != nil {
		return nil, err
	}
	rows := toolRows(offers)
	from := min(int(args.Offset), len(rows))
	to := min(from+cmp.Or(int(args.Limit), 200), len(rows))
	result, err := asJSON(rows[from:to])
	if to < len(rows) {
		result.Content = append(result.Content, &mcp.TextContent{Text: fmt.Sprintf("There are %d more, from offset %d.", len(rows)-to, to)})
	}
	return result, err
}

type describeArgs struct {
	Peer string `json:"peer_id"`
	Tool string `json:"tool_name"`
}

func (n *Node) describe(ctx context.Context, _ *mcp.CallToolRequest, args describeArgs) (any, error) {
	target, err := parseTool(args.Tool)
	if err != nil {
		return nil, err
	}
	offers, err := n.find(ctx, protocol.Query{Type: mesh.MCP, Name: target.Name, Tool: target.Tool, Node: args.Peer, Tools: true, Schemas: true, Limit: 1})
	if err != nil {
		return nil, err
	}
	if rows := toolRows(offers); len(rows) > 0 {
		return rows[0], nil
	}
	return nil, mesh.Errorf(mesh.NotFound, "%s is not among the tools that this node may call", target)
}

func parseTool(name string) (mesh.Target, error) {
	target, err := mesh.ParseTarget(name)
	if err == nil && target.Tool == "" {
		err = fmt.Errorf("%s names no tool; the form is mcp://service/tool", target)
	}
	return target, err
}
