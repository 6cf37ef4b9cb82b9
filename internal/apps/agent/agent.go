// Package agent is what decides, step by step, what to do at a desktop: the
// Agent contract, the loop that runs one, and the two agents that need no model.
// An agent sees pictures and text, never the sandbox or its provider.
package agent

import (
	"context"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/trace"
)

// Agent chooses the next action. One Agent serves one run, one call at a time.
type Agent interface {
	// Next returns the next step; a done action ends the run. An error ends it as failed, and
	// the Usage returned beside the error is still recorded.
	//
	// Each decision appears as a step in the next call's History. If it was invalid, or a person
	// took over meanwhile, that step has an Error and its action was not sent. A wait of 0 ms
	// just looks again.
	Next(ctx context.Context, in Input) (Decision, error)
}

// Input is what an agent knows when it decides.
type Input struct {
	Task string
	// Screenshot is the screen as PNG, and Observation describes it.
	Screenshot  []byte
	Observation trace.Observation
	// History has every earlier step, a person's included. Secret text is left out.
	History []trace.Step
	// Logs is the end of the application's output, a few kilobytes at most.
	Logs string
	// StepsLeft counts the decisions that the agent may still make, this one included.
	StepsLeft int
}

// Actions returns the earlier actions that were performed.
func (in Input) Actions() []action.Action {
	var actions []action.Action
	for _, step := range in.History {
		if step.Performed() {
			actions = append(actions, *step.Action)
		}
	}
	return actions
}

// Decision is an agent's next step.
type Decision struct {
	Message string
	Action  action.Action
	// Invalid, if set, says why the agent's reply was no usable action. The
	// decision is then recorded as refused, and Action is ignored.
	Invalid string
	Usage   trace.Usage
}
