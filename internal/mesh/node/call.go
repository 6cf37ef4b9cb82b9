package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/protocol"
)

type callArgs struct {
	Peer           string          `json:"peer_id"`
	Tool           string          `json:"tool_name"`
	Arguments      json.RawMessage `json:"arguments"`
	RequiredLabels eitherLabels    `json:"required_labels"`
}

// eitherLabels are labels given as text or as an object.
type eitherLabels mesh.Labels

func (l *eitherLabels) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) != nil {
		return json.Unmarshal(data, (*mesh.Labels)(l))
	}
	labels, err := mesh.ParseLabels(text)
	*l = eitherLabels(labels)
	return err
}

// call implements call_remote_tool. It never retries.
func (n *Node) call(ctx context.Context, request *mcp.CallToolRequest, args callArgs) (any, error) {
	target, err := parseTool(args.Tool)
	switch {
	case err != nil:
		return nil, err
	case len(args.Arguments) == 0 || string(args.Arguments) == "null":
		args.Arguments = json.RawMessage("{}")
	case args.Arguments[0] != '{':
		return nil, errors.New("arguments must be a JSON object")
	case len(args.Arguments) >= protocol.MaxArguments:
		return nil, fmt.Errorf("the arguments are over the limit of %d bytes", protocol.MaxArguments)
	}
	token := request.Params.GetProgressToken()
	stream, err := n.open(ctx, protocol.Call{Target: target.String(), Node: args.Peer, RequiredLabels: mesh.Labels(args.RequiredLabels), Progress: token != nil})
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	defer protocol.CutWhenDone(ctx, stream)()
	// A refusal arrives without the arguments being read, so sending must not block receiving.
	// If sending fails, so does the read below.
	go func() { _ = protocol.Send(stream, args.Arguments) }()
	for {
		var reply protocol.Reply
		if err := protocol.Receive(stream, protocol.MaxReply, &reply); mesh.CodeOf(err) != "" {
			return nil, err
		} else if err != nil {
			return nil, mesh.Errorf(mesh.Interrupted, "the connection was lost during the call, which may have run and was not repeated")
		}
		if reply.Result != nil {
			result := new(mcp.CallToolResult)
			if err := json.Unmarshal(reply.Result, result); err != nil {
				return nil, mesh.Errorf(mesh.Interrupted, "the call ran, but its result is malformed: %v", err)
			}
			return result, nil
		}
		var progress mcp.ProgressNotificationParams
		if token != nil && json.Unmarshal(reply.Progress, &progress) == nil {
			progress.ProgressToken = token
			_ = request.Session.NotifyProgress(ctx, &progress) // lost progress must not fail the call
		}
	}
}

func (n *Node) open(ctx context.Context, call protocol.Call) (*protocol.Stream, error) {
	if err := call.RequiredLabels.Check(); err != nil {
		return nil, mesh.AsError(err, mesh.Invalid)
	}
	session, err := n.Link.Session(ctx)
	if err != nil {
		return nil, err
	}
	stream, err := session.Open(ctx, protocol.Request{Op: protocol.OpCall, Call: call})
	if err != nil {
		return nil, mesh.Errorf(mesh.Unavailable, "the connection was lost before the call, which did not run")
	}
	return stream, nil
}
