package replay

import (
	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/imagediff"
	"github.com/agentbox/agentbox/internal/apps/trace"
)

// canFail names the first check of a report.
const canFail = "the replay can fail"

// A cue is a beat with what can be known of its comparison beforehand.
type cue struct {
	beat
	// skip says why the screen is not compared, and blind why comparing it
	// could not catch a regression.
	skip, blind string
	masked      float64
	// awaited is set for a wait whose end can be seen, and so need not be slept.
	awaited bool
	effect
}

// An effect is what a step changed on the recorded screen.
type effect struct {
	any     bool // something differs
	own     bool // in the chosen region, and not among what moves by itself
	visible bool // enough that the screen before would fail as the screen after
}

func (c cue) compared() bool { return c.screen != nil && c.skip == "" }

// cues works out, from the recording alone, what the replay will be able to
// see. The check fails if that is nothing.
func (r *Replay) cues(accept bool) ([]cue, trace.Check, error) {
	cues := make([]cue, len(r.beats))
	for i, b := range r.beats {
		cues[i].beat = b
	}
	if r.run.Final == nil {
		cues = append(cues, r.unrecordedWatch(accept))
	}
	var before *frame
	for i := range cues {
		c, b := &cues[i], cues[i].beat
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
			c.visible = effectOf(before, f).visible // what else changes in the watch is no step's doing
		} else if before != nil {
			c.effect = effectOf(before, f)
			c.awaited = c.visible && !f.moving && b.action != nil && b.action.Type == action.Wait
		}
		before = f
	}
	return cues, judgePower(cues), nil
}

func effectOf(before, after *frame) effect {
	changed := imagediff.Diff(before.expected, after.expected, 0)
	e := effect{any: changed.Count() > 0}
	changed.Keep(after.region)
	scenery := before.ambient()
	if before.moving {
		scenery.Add(after.ambient())
	}
	// Where half of the screen moves, that is no longer scenery but the subject.
	subject := max(before.ambient().Share(before.window), after.ambient().Share(after.window)) >= 0.5
	if !subject {
		changed.Remove(scenery)
	}
	e.own = changed.Count() > 0 && (subject || !after.Swept)
	e.visible = !after.Swept && changed.Keep(imagediff.Diff(before.expected, after.expected, after.shade)).Remove(after.hidden).Count() > after.allowed
	return e
}

func (f *frame) ambient() *imagediff.Mask {
	return imagediff.NewMask(f.expected.Rect).Fill(rectangles(f.Ambient, 0, 0)...)
}

// judgePower marks each input whose whole effect is hidden, up to the next
// input, and says whether the replay as a whole can fail.
func judgePower(cues []cue) trace.Check {
	var (
		compared, changed, visible bool
		input, seen                bool // since the latest input
		hidden                     *cue
	)
	endInput := func() {
		if input && !seen && hidden != nil {
			hidden.blind = "the masks and the tolerance hide all that this step changed"
		}
	}
	for i := range cues {
		c := &cues[i]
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
