package replay

import (
	"slices"
	"strings"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/session"
	"github.com/agentbox/agentbox/internal/apps/trace"
)

// addedFinal is the screenshot that an update adds to a run that had no final screen.
const addedFinal = trace.ScreenshotsDir + "/final.png"

// finalStep returns the final watch: the wait after a run's last step, at whose end screen is
// expected.
func finalStep(run *trace.Trace, screen *trace.Observation) plannedStep {
	wait := action.Action{Type: action.Wait, MS: int(session.FinalWatch.Milliseconds())}
	return plannedStep{step: len(run.Steps), name: "after the last step", action: &wait, screen: screen, final: true}
}

// unrecordedWatch returns the final watch for a run that has no final screen. It always
// catches a crash, and it expects the last screen to stay as it had settled.
//
// In two cases only an update compares that screen. What the recorded build itself does late,
// such as showing a tooltip, is no regression. And in virtual time the single screenshot may
// catch a caret in its other phase.
func (r *Replay) unrecordedWatch(accept bool) checkedStep {
	last := r.planned[len(r.planned)-1]
	c := checkedStep{plannedStep: finalStep(r.run, last.screen)}
	if r.run.Conditions.Virtual() {
		end := r.run.Steps[len(r.run.Steps)-1]
		c.inputs = []trace.Input{{Instant: max(end.Instant, end.Last().Instant) + trace.InstantOf(session.FinalWatch), Action: *c.action}}
		if last.screen != nil {
			later := *last.screen
			later.Instant, later.Film = c.inputs[0].Instant, ""
			c.screen = &later
		}
	}
	switch {
	case last.screen == nil:
	case last.screen.Moving || len(last.screen.HeldKeys)+len(last.screen.HeldButtons) > 0:
		c.skip = "not recorded, and the last screen was not at rest"
	case !accept && (r.recordedBuild() || r.run.Conditions.Virtual()):
		c.skip = "not recorded; watched only for a crash"
	}
	return c
}

// recordedBuild reports whether the application's files, its manifest, its kits and the
// names of its variables are the recorded ones.
func (r *Replay) recordedBuild() bool {
	recorded := Variables(r.run)
	added := slices.ContainsFunc(r.Sandbox.Env, func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return !slices.Contains(recorded, name)
	})
	return !added && len(r.drift) == 0 && r.run.Digest == r.app.Digest(r.Sandbox.Hidden)
}

// Variables returns the names that a replay of the run must be given with -e.
func Variables(run *trace.Trace) []string {
	names := slices.Clone(run.Env)
	for _, step := range run.Steps {
		if step.Performed() && step.Action.Secret != "" {
			names = append(names, step.Action.Secret)
		}
	}
	return names
}
