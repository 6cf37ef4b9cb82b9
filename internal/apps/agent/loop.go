package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
)

// maxRefusals is how many invalid decisions in a row end a run.
const maxRefusals = 3

// errOutOfSteps ends a run whose agent had not finished within its steps.
var errOutOfSteps = errors.New("the agent did not finish")

// Desktop is where the loop carries out an agent's decisions.
type Desktop interface {
	// Turn waits while a person has the desktop, and returns what the agent is
	// to know of it.
	Turn(ctx context.Context) (Input, error)
	// Do carries out a step and records it. A step that is refused comes back
	// with its Error set; an error means that the run cannot go on.
	Do(ctx context.Context, step trace.Step) (trace.Step, error)
}

// Run lets the agent make up to maxSteps decisions. It returns nil once the agent is done,
// whether it claims success or not: its last step says which. A decision that a person's
// takeover discarded or cut short does not count.
func Run(ctx context.Context, agent Agent, desktop Desktop, maxSteps int) error {
	refusals := 0
	for left := maxSteps; left > 0; left-- {
		in, err := desktop.Turn(ctx)
		if err != nil {
			return err
		}
		in.StepsLeft = left
		decision, err := agent.Next(ctx, in)
		if err != nil {
			return giveUp(ctx, desktop, decision, err)
		}
		step := trace.Step{Actor: trace.Agent, Message: decision.Message, Error: decision.Invalid, Usage: decision.Usage}
		if step.Error == "" {
			step.Action = new(decision.Action)
		}
		switch step, err = desktop.Do(ctx, step); {
		case err != nil:
			return err
		case step.Performed() && step.Action.Type == action.Done:
			return nil
		case step.Error == trace.Overtaken || step.Performed() && step.Action.MS < decision.Action.MS:
			left++
		case step.Performed():
			refusals = 0
		default:
			if refusals++; refusals == maxRefusals {
				return fault.Exit(fault.StatusNo, fmt.Errorf("the agent chose %d invalid actions in a row; the last: %s", refusals, step.Error))
			}
		}
	}
	err := fault.Exit(fault.StatusNo, fmt.Errorf("%w within the limit of %d steps", errOutOfSteps, maxSteps))
	return fault.Hint(err, "allow more with --max-steps")
}

// giveUp records the usage of a failed decision, and returns why the run ends.
func giveUp(ctx context.Context, desktop Desktop, decision Decision, cause error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if decision.Usage != (trace.Usage{}) {
		step := trace.Step{Actor: trace.Agent, Message: decision.Message, Error: cause.Error(), Usage: decision.Usage}
		if _, err := desktop.Do(ctx, step); err != nil {
			return err
		}
	}
	if fault.Status(cause) == fault.StatusInternal {
		return fault.Exit(fault.StatusNo, cause)
	}
	return cause
}

// latest returns the step of the agent's latest decision, or the zero Step.
func (in Input) latest() trace.Step {
	for _, step := range slices.Backward(in.History) {
		if step.Actor == trace.Agent {
			return step
		}
	}
	return trace.Step{}
}

// overtaken reports whether a person took over during the agent's latest decision, or has
// acted since.
func (in Input) overtaken() bool {
	n := len(in.History)
	return n > 0 && in.History[n-1].Actor == trace.Person || in.latest().Error == trace.Overtaken
}

// since returns how long ago a step began, on the application's clock.
func (in Input) since(step trace.Step) time.Duration {
	if in.Observation.Instant != 0 {
		return (in.Observation.Instant - step.Instant).Duration()
	}
	return in.Observation.At.Sub(step.StartedAt)
}
