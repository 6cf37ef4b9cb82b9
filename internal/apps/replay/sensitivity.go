package replay

import (
	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/imagediff"
	"github.com/agentbox/agentbox/internal/apps/trace"
)

// canFail names the first check of a report.
const canFail = "the replay can fail"

// A checkedStep is a plannedStep with what is known in advance about its comparison.
type checkedStep struct {
	plannedStep
	// skip says why the screen is not compared, and blind why comparing it
	// could not catch a regression.
	skip, blind string
	masked      float64
	// awaited is set for a wait whose end shows on the screen, so that the replay can wait for
	// the screen instead of sleeping.
	awaited bool
	effect
}

// An effect is what a step changed on the recorded screen.
type effect struct {
	any     bool // something differs
	own     bool // it is in the chosen region, and not among what moves by itself
	visible bool // enough differs that the previous screen would fail this step's comparison
}

func (c checkedStep) compared() bool { return c.screen != nil && c.skip == "" }

// checkedSteps works out, from the recording alone, what the replay will be able to detect.
// The check that it returns fails if that is nothing.
func (r *Replay) checkedSteps(accept bool) ([]checkedStep, trace.Check, error) {
	checkedSteps := make([]checkedStep, len(r.planned))
	for i, b := range r.planned {
		checkedSteps[i].plannedStep = b
	}
	if r.run.Final == nil {
		checkedSteps = append(checkedSteps, r.unrecordedWatch(accept))
	}
	var before *frame
	for i := range checkedSteps {
		c, b := &checkedSteps[i], checkedSteps[i].plannedStep
		if b.screen == nil || c.skip != "" {
			continue
		}
		if b.timed {
			c.skip = "caught in passing while a key or button was down"
			continue
		}
		f, err := r.frame(b)
		if err != nil {
			return nil, trace.Check{}, err
		}
		if !r.Settings.Steps.has(b.step, len(r.run.Steps)) {
			c.skip = "not among the chosen steps"
		} else if c.masked = f.hidden.Share(f.window); f.compared() <= f.allowed {
			c.blind = "the masks and the tolerance leave nothing to compare"
		} else if before != nil && b.final {
			c.visible = effectOf(before, f).visible // a change during the final watch is not the effect of any step
		} else if before != nil {
			c.effect = effectOf(before, f)
			c.awaited = c.visible && !f.moving && b.action != nil && b.action.Type == action.Wait
		}
		before = f
	}
	return checkedSteps, judgeSensitivity(checkedSteps), nil
}

func effectOf(before, after *frame) effect {
	changed := imagediff.Diff(before.expected, after.expected, 0)
	e := effect{any: changed.Count() > 0}
	changed.Keep(after.region)
	background := before.ambient()
	if before.moving {
		background.Add(after.ambient())
	}
	// If half of the screen moves by itself, that is the subject of the test and not background.
	subject := max(before.ambient().Share(before.window), after.ambient().Share(after.window)) >= 0.5
	if !subject {
		changed.Remove(background)
	}
	e.own = changed.Count() > 0 && (subject || !after.Swept)
	e.visible = !after.Swept && changed.Keep(imagediff.Diff(before.expected, after.expected, after.shade)).Remove(after.hidden).Count() > after.allowed
	return e
}

func (f *frame) ambient() *imagediff.Mask {
	return imagediff.NewMask(f.expected.Rect).Fill(rectangles(f.Ambient, 0, 0)...)
}

// judgeSensitivity marks as blind each input whose whole effect, up to the next input, is
// hidden. It returns the check of whether the replay as a whole can fail.
func judgeSensitivity(checkedSteps []checkedStep) trace.Check {
	var (
		compared, changed, visible bool
		input, seen                bool // since the latest input
		hidden                     *checkedStep
	)
	endInput := func() {
		if input && !seen && hidden != nil {
			hidden.blind = "the masks and the tolerance hide all that this step changed"
		}
	}
	for i := range checkedSteps {
		c := &checkedSteps[i]
		if c.input() {
			endInput()
			input, seen, hidden = true, false, nil
		}
		if c.own && hidden == nil {
			hidden = c
		}
		seen, visible = seen || c.visible, visible || c.visible
		compared, changed = compared || c.compared() && c.blind == "", changed || c.any && input
	}
	endInput()

	check := trace.Check{Name: canFail, Verdict: trace.Blind}
	switch {
	case !compared:
		check.Reason = "nothing was compared"
	case changed && !visible:
		check.Reason = "none of what the steps changed is compared"
	default:
		check.Verdict = trace.Same
	}
	return check
}
