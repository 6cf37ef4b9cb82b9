package agent

import (
	"context"
	"fmt"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/imagediff"
)

const notAttempted = `The task was not attempted: the default agent can only check one such as "Move to the right". ` +
	"Choose an agent that reads the task with --agent."

// Deterministic is the agent that needs no model. It holds the arrow key that the task names
// and measures what moved, compared with two periods without input that show what moves
// anyway. For any other task it does that with Right, and fails.
type Deterministic struct {
	looks []look // the screen before each decision
}

// Next returns the next step of the experiment, and last its result.
func (d *Deterministic) Next(_ context.Context, in Input) (Decision, error) {
	way, understood := askedDirection(in.Task)
	idle := action.Action{Type: action.Wait, MS: 500}
	experiment := []Decision{
		{Message: "Watching what moves without input.", Action: idle},
		{Message: "Pressing " + way.key + ".", Action: action.Action{Type: action.KeyDown, Key: way.key}},
		{Message: "Keeping it down.", Action: action.Action{Type: action.Wait, MS: 400}},
		{Message: "Releasing " + way.key + ".", Action: action.Action{Type: action.KeyUp, Key: way.key}},
		{Message: "Watching whether it comes to rest.", Action: idle},
	}
	if in.overtaken() {
		d.looks = nil // start again, or the person's input would count as the key's effect
	}
	screen, err := imagediff.Decode(in.Screenshot)
	if err != nil {
		return Decision{}, fmt.Errorf("read the screenshot: %w", err)
	}
	if d.looks = append(d.looks, look{screen, in.Observation}); len(d.looks) <= len(experiment) {
		return experiment[len(d.looks)-1], nil
	}
	finding, moved := measure(way, d.looks[0], d.looks[1], d.looks[4], d.looks[5])
	if in.Observation.Exited {
		finding, moved = "The application ended before anything could be measured.", false
	}
	done := action.Action{Type: action.Done, Success: moved, Message: finding}
	if !understood {
		done.Success, done.Message = false, notAttempted+" "+finding
	}
	return Decision{Message: done.Message, Action: done}, nil
}
