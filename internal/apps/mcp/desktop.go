package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/session"
	"github.com/agentbox/agentbox/internal/apps/trace"
)

const maxActions = 100

const actDescription = `Use the keyboard and the pointer, and return a screenshot once the screen has settled.
The actions are done in order. Positions are pixels from the top left; times are milliseconds. By type, with ? for optional:
click: x?, y?, button?, count?, keys?
type: text (any Unicode; \n is Return), secret? (a name such as PASSWORD, which keeps the text out of the record)
press: keys (one chord, such as ["ctrl","s"]), repeat?
hold: keys?, buttons?, ms, dx?, dy? (use this to walk in a game)
drag: path, button?, keys?, ms?
scroll: dx?, dy? (notches, positive right and down), x?, y?, keys?
move: x, y
move_by: dx, dy, ms? (relative motion, as for a game's camera)
key_down, key_up: key (it stays down between calls)
button_down, button_up: button
wait: ms`

// actSchema describes the actions to the client; action.Parse is what checks them.
const actSchema = `{
	"type": "object",
	"required": ["actions"],
	"properties": {
		"message": {"type": "string", "description": "why, for the record"},
		"actions": {"type": "array", "minItems": 1, "maxItems": 100, "items": {
			"type": "object",
			"required": ["type"],
			"properties": {
				"type": {"type": "string", "enum": ["click", "type", "press", "hold", "drag", "scroll", "move", "move_by",
					"key_down", "key_up", "button_down", "button_up", "wait"]},
				"x": {"type": "integer"}, "y": {"type": "integer"}, "dx": {"type": "integer"}, "dy": {"type": "integer"},
				"ms": {"type": "integer"}, "count": {"type": "integer"}, "repeat": {"type": "integer"},
				"text": {"type": "string"}, "secret": {"type": "string"},
				"key": {"type": "string", "description": "a character, or a name such as Return, Left, ctrl or F5"},
				"keys": {"type": "array", "items": {"type": "string"}},
				"button": {"type": "string", "enum": ["left", "middle", "right", "back", "forward"]},
				"buttons": {"type": "array", "items": {"type": "string"}},
				"path": {"type": "array", "items": {"type": "object", "required": ["x", "y"],
					"properties": {"x": {"type": "integer"}, "y": {"type": "integer"}}}}
			}
		}}
	}
}`

func (s *Server) addDesktopTools() {
	addTool(s, &sdk.Tool{
		Name:        "screenshot",
		Description: "Return the screen once it has settled, with the pointer's position, the held keys and the application's latest output.",
		Annotations: &sdk.ToolAnnotations{ReadOnlyHint: true},
	}, inSandbox(s, screenshot))

	serve := inSandbox(s, act)
	s.tools.AddTool(&sdk.Tool{Name: "act", Description: actDescription, InputSchema: json.RawMessage(actSchema)},
		func(ctx context.Context, call *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			r, err := serve(ctx, call.Params.Arguments)
			return r.result(err), nil
		})
}

func screenshot(ctx context.Context, sess *session.Session, _ struct{}) (reply, error) {
	if _, err := sess.Look(ctx); err != nil {
		return nil, err
	}
	return screen(sess), note(ctx, sess, "Took a screenshot.", nil)
}

func act(ctx context.Context, sess *session.Session, arguments json.RawMessage) (reply, error) {
	var in struct {
		Actions []json.RawMessage `json:"actions"`
		Message string            `json:"message"`
	}
	if json.Unmarshal(arguments, &in) != nil || len(in.Actions) == 0 || len(in.Actions) > maxActions {
		return nil, fmt.Errorf(`"actions" must be a list of 1 to %d actions, as in {"actions":[{"type":"press","keys":["Return"]}]}`, maxActions)
	}
	actions := make([]action.Action, len(in.Actions))
	for i, text := range in.Actions {
		var err error
		if actions[i], err = action.Parse(text); err == nil {
			err = actions[i].Within(sess.Desktop.Size())
		}
		if err != nil {
			return nil, note(ctx, sess, in.Message, fmt.Errorf("action %d is not valid, so none was sent: %w", i+1, err))
		}
	}
	for i := range actions {
		if err := perform(ctx, sess, trace.Step{Message: in.Message, Action: &actions[i]}); err != nil {
			return screen(sess), fmt.Errorf("action %d failed, and no later one was sent: %w", i+1, err)
		}
		in.Message = ""
	}
	return screen(sess), nil
}

func perform(ctx context.Context, sess *session.Session, step trace.Step) error {
	step, err := sess.Do(ctx, step)
	if err == nil && step.Error != "" {
		return errors.New(step.Error)
	}
	return err
}

// note records a call that sent no input, and returns its failure. It is
// recorded even if the client has cancelled the call, since the work has begun.
func note(ctx context.Context, sess *session.Session, message string, failure error) error {
	step := trace.Step{Message: message}
	if failure != nil {
		step.Error = failure.Error()
	}
	_, err := sess.Do(context.WithoutCancel(ctx), step)
	return errors.Join(failure, err)
}

// screen returns the latest screenshot and what is known about it.
func screen(sess *session.Session) reply {
	seen, png := sess.Screen()
	details, _ := json.Marshal(struct { // which cannot fail
		trace.Observation
		Output string `json:"output,omitempty"`
	}{seen, sess.Logs()})
	return append(textf("%s", details), &sdk.ImageContent{Data: png, MIMEType: "image/png"})
}
