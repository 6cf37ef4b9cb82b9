package anthropic

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"math"
	"strings"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/agent/model"
)

// A call is one use of a tool by the model.
type call struct {
	id, toolset string
	// verb is the toolset's member, the older tool's action, or an extra tool.
	verb  string
	input json.RawMessage
}

// arguments has the fields of every verb of the computer tool.
type arguments struct {
	Action     string  `json:"action"`
	Text       string  `json:"text"`
	Key        string  `json:"key"` // an older spelling of a click's Text
	Repeat     int     `json:"repeat"`
	Duration   float64 `json:"duration"`
	Coordinate []int   `json:"coordinate"`
	Start      []int   `json:"start_coordinate"`
	Direction  string  `json:"scroll_direction"`
	Amount     int     `json:"scroll_amount"`
	Region     []int   `json:"region"`
}

func newCall(block sdk.ContentBlockUnion) call {
	c := call{id: block.ID, toolset: block.ToolsetName, verb: block.Name, input: json.RawMessage(block.JSON.Input.Raw())}
	if c.verb == "computer" {
		in, _ := c.arguments() // a malformed field is reported when the call is carried out
		c.verb = in.Action
	}
	return c
}

func (c call) arguments() (in arguments, err error) {
	err = json.Unmarshal(c.input, &in)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%q cannot be a %s", wrong.Field, model.Clip(wrong.Value))
	}
	return in, err
}

// readOnly reports whether the call asks about the screen and changes nothing.
func (c call) readOnly() bool {
	return c.verb == "screenshot" || c.verb == "zoom" || c.verb == "cursor_position"
}

// answerReadOnly answers a read-only call.
func (c call) answerReadOnly(screen *model.Screen, pointer action.Point) (text string, picture []byte, err error) {
	switch c.verb {
	case "cursor_position":
		p := screen.Locate(pointer)
		return fmt.Sprintf("X=%d,Y=%d", p.X, p.Y), nil, nil
	case "zoom":
		in, err := c.arguments()
		if err != nil || len(in.Region) != 4 {
			return "", nil, errors.New(`zoom: "region" must be [x0, y0, x1, y1]`)
		}
		picture, err = screen.Zoom(image.Rect(in.Region[0], in.Region[1], in.Region[2], in.Region[3]))
		return "", picture, err
	}
	return "", screen.PNG, nil
}

// action translates a call that is not read-only. Positions stay in the picture's pixels.
func (c call) action() (action.Action, error) {
	if kind := action.Type(c.verb); kind == action.Hold || kind == action.MoveBy {
		fields := map[string]any{}
		if json.Unmarshal(c.input, &fields) != nil || fields == nil {
			return action.Action{}, fmt.Errorf("%s: the input is not an object", kind)
		}
		delete(fields, "action")
		fields["type"] = kind
		whole, _ := json.Marshal(fields)
		return action.Parse(whole)
	}
	in, err := c.arguments()
	var a action.Action
	if err == nil {
		a, err = in.translate(c.verb)
	}
	if err != nil {
		return a, fmt.Errorf("%.40s: %w", c.verb, err)
	}
	return a, nil
}

func (in arguments) translate(verb string) (action.Action, error) {
	keys := chord(cmp.Or(in.Text, in.Key))
	ms := int(math.Round(1000 * min(max(in.Duration, -1), action.MaxMS)))
	switch verb {
	case "left_click":
		return in.place(action.Action{Type: action.Click, Keys: keys})
	case "right_click":
		return in.place(action.Action{Type: action.Click, Keys: keys, Button: action.Right})
	case "middle_click":
		return in.place(action.Action{Type: action.Click, Keys: keys, Button: action.Middle})
	case "double_click":
		return in.place(action.Action{Type: action.Click, Keys: keys, Count: 2})
	case "triple_click":
		return in.place(action.Action{Type: action.Click, Keys: keys, Count: 3})
	case "mouse_move":
		return in.place(action.Action{Type: action.Move})
	case "left_mouse_down":
		return action.Action{Type: action.ButtonDown, Button: action.Left}, nil
	case "left_mouse_up":
		return action.Action{Type: action.ButtonUp, Button: action.Left}, nil
	case "left_click_drag":
		if len(in.Start) != 2 || len(in.Coordinate) != 2 {
			return action.Action{}, errors.New(`"start_coordinate" and "coordinate" must both be [x, y]`)
		}
		path := []action.Point{{X: in.Start[0], Y: in.Start[1]}, {X: in.Coordinate[0], Y: in.Coordinate[1]}}
		return action.Action{Type: action.Drag, Keys: keys, Path: path}, nil
	case "scroll":
		way, ok := map[string]image.Point{"up": {0, -1}, "down": {0, 1}, "left": {-1, 0}, "right": {1, 0}}[in.Direction]
		if !ok {
			return action.Action{}, errors.New(`"scroll_direction" must be up, down, left or right`)
		}
		return in.place(action.Action{Type: action.Scroll, Keys: keys, DX: way.X * in.Amount, DY: way.Y * in.Amount})
	case "type":
		return action.Action{Type: action.TypeText, Text: in.Text}, nil
	case "key":
		return action.Action{Type: action.Press, Keys: keys, Repeat: in.Repeat}, nil
	case "hold_key":
		return action.Action{Type: action.Hold, Keys: keys, MS: ms}, nil
	case "wait":
		return action.Action{Type: action.Wait, MS: ms}, nil
	}
	return action.Action{}, errors.New("no such tool or action")
}

// place returns a with the call's coordinate, if the call has one.
func (in arguments) place(a action.Action) (action.Action, error) {
	switch len(in.Coordinate) {
	case 0:
		return a, nil
	case 2:
		return a.At(in.Coordinate[0], in.Coordinate[1]), nil
	}
	return a, errors.New(`"coordinate" must be [x, y]`)
}

// chord splits "ctrl+s" into its keys. In "ctrl++" the last key is the plus.
func chord(text string) []string {
	var keys []string
	for text != "" {
		// A key has at least one character, so a separator is looked for after that.
		rest, after, _ := strings.Cut(text[1:], "+")
		keys, text = append(keys, text[:1]+rest), after
	}
	return keys
}
