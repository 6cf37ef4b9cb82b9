package replay

import (
	"fmt"
	"slices"

	"github.com/agentbox/agentbox/internal/apps/imagediff"
	"github.com/agentbox/agentbox/internal/apps/trace"
)

// stale returns the pixels that the recording shows but that no replay shows once the screen
// has settled. They are the sign of a screenshot that was taken too early.
func (t *tally) stale(f *frame) *imagediff.Mask {
	stale := imagediff.NewMask(f.expected.Rect)
	watched := t.watched()
	if len(watched) < 2 {
		return stale
	}
	last, _ := f.compare(watched[0].Observation, nil) // cannot fail: the watch has decoded it before
	varying := t.disputed.Clone().Add(t.repeated)
	stale.Add(last.wrong).Keep(t.missed).Remove(varying)
	if t.continuous {
		// Ignore a sprite that the recording happened to catch, which is smaller than the trail it
		// moves over.
		if stale.Count() <= t.changed.Count() {
			stale.Remove(stale)
		}
		return stale
	}
	// In a number that varies, the replays may agree on some pixels by chance.
	for _, c := range varying.Clusters(nearby) {
		stale.Remove(imagediff.NewMask(f.expected.Rect).Fill(c.Bounds.Inset(-margin)))
		for _, word := range slices.Concat(imagediff.Words(f.expected, imagediff.Line(f.expected, c.Bounds))...) {
			if word.Overlaps(c.Bounds) {
				stale.Remove(imagediff.NewMask(f.expected.Rect).Fill(word))
			}
		}
	}
	return stale
}

// findReplacements returns, for each recorded frame that no replay settled on, the screen that
// they did settle on. The map's keys are the names of the screenshots.
func (r *Replay) findReplacements(tallies []tally) (map[string]ending, error) {
	found := map[string]ending{}
	// drifting is where the replays differed at an earlier step. It depends on the time since
	// the start, like a tip that hides itself, and is ignored until the recording changes there.
	var before *frame
	drifting := imagediff.NewMask(r.screen)
	for i, b := range r.planned {
		t := &tallies[i]
		if t.changed == nil || !r.Settings.Steps.has(b.step, len(r.run.Steps)) {
			continue
		}
		f, err := r.frame(b)
		if err != nil {
			return nil, err
		}
		if before != nil {
			drifting.Remove(imagediff.Diff(before.expected, f.expected, 0))
		}
		stale := t.stale(f).Remove(drifting)
		if before = f; stale.Count() == 0 {
			drifting.Add(t.outcomes())
			continue
		}
		watched := t.watched()
		e := watched[slices.IndexFunc(watched, func(e ending) bool { return !e.idle })]
		// The last screen was recorded after seconds of rest, so it cannot be half painted. Refuse
		// to replace it for a clear difference.
		if seen, _ := f.compare(e.Observation, nil); b.final {
			for _, c := range stale.Clusters(nearby) {
				onClocksLine := t.disputed.Touches(imagediff.Line(f.expected, c.Bounds))
				if !onClocksLine && conspicuous(c, f.expected, seen.actual) {
					return nil, r.refuseAt(b, f, t, c.Bounds, "the replays end unlike the recording")
				}
			}
		}
		found[b.screen.Screenshot] = e
	}
	return found, nil
}

// storeReplacements overwrites the run's recorded frames with the replacements.
func (r *Replay) storeReplacements(replacements map[string]ending) error {
	if len(replacements) == 0 {
		return nil
	}
	for _, b := range r.planned {
		if b.screen == nil || replacements[b.screen.Screenshot].PNG == nil {
			continue
		}
		if err := r.run.WriteFile(b.screen.Screenshot, replacements[b.screen.Screenshot].PNG); err != nil {
			return err
		}
		r.notify(fmt.Sprintf("step %d (%s): no replay came to rest on the recorded screen, so %s is now the one that they did; look at it",
			b.step, b.name, b.screen.Screenshot))
	}
	observations := []*trace.Observation{r.run.Final}
	for i := range r.run.Steps {
		observations = append(observations, &r.run.Steps[i].Observation, r.run.Steps[i].After)
	}
	for _, seen := range observations {
		if seen != nil && replacements[seen.Screenshot].PNG != nil {
			seen.Moving = replacements[seen.Screenshot].Moving
		}
	}
	return r.run.Rewrite()
}
