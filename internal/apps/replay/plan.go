package replay

import (
	"fmt"
	"time"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
)

// maxPause bounds how long a person's pause between two inputs is kept.
const maxPause = 5 * time.Second

// A plannedStep is one step of a replay: an action to send, a screen to expect, or the one and
// then the other.
type plannedStep struct {
	step int
	name string

	action *action.Action
	// gap, if not zero, is how long after the previous input the action is due.
	gap time.Duration
	// held is set when a key or a button was down during that gap.
	held bool
	// inputs replace the action and its gap, in virtual time.
	inputs []trace.Input

	screen *trace.Observation
	// timed is set when the screen was recorded in motion, while something was held. It depends
	// on timing, and is not compared.
	timed bool
	// final is set for the watch that follows the last step.
	final bool
}

// input reports whether the step sends something to the application.
func (b plannedStep) input() bool {
	return b.action != nil && b.action.Type != action.Wait && b.action.Type != action.Done
}

// plan turns a run's recorded steps into planned ones. It keeps the time between two actions
// where that can affect the application, and drops the time that an agent spent thinking.
func plan(steps []trace.Step, secret func(name string) (string, bool)) ([]plannedStep, error) {
	var (
		planned     []plannedStep
		seen        string    // the latest screenshot
		sent        time.Time // when the previous input was sent
		held, burst bool      // that input left something held, or had no screenshot after it
	)
	for i, step := range steps {
		if step.Observation.Screenshot != seen {
			b := plannedStep{step: i, name: "look again", screen: &steps[i].Observation, timed: held}
			if i == 0 {
				b.name = "start"
			}
			planned, seen = append(planned, b), step.Observation.Screenshot
		}
		if step.After != nil {
			seen = step.After.Screenshot
		}
		if !step.Performed() {
			continue
		}
		a, err := step.Action.Reveal(secret)
		if err != nil {
			return nil, fault.Hint(fault.Inputf("step %d: %w", i+1, err), supplyHint(a.Secret))
		}
		b := plannedStep{step: i + 1, name: step.Action.String(), action: &a, held: held, screen: step.After}
		b.timed = step.Holding && step.After != nil && step.After.Moving
		switch since := step.StartedAt.Sub(sent); {
		case sent.IsZero():
		case held || burst:
			b.gap = min(since, action.MaxMS*time.Millisecond)
		case step.Actor == trace.Person: // a person acted on the live screen, which no screenshot shows
			b.gap = min(since, maxPause)
		}
		if a.Type == action.Wait && b.gap > 0 {
			b.action, b.gap = nil, 0 // the next input's gap includes it
		} else {
			sent = step.StartedAt
		}
		planned, held, burst = append(planned, b), step.Holding, step.After == nil
	}
	return planned, nil
}

func supplyHint(name string) string {
	return fmt.Sprintf("a run stores only the names of secrets: supply it with -e %s=VALUE, or with -e %[1]s from your environment", name)
}
