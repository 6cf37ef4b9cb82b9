package replay

import (
	"fmt"
	"image"
	"path/filepath"
	"slices"

	"github.com/agentbox/agentbox/internal/apps/imagediff"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
)

const (
	// divergedFile is stored with the replays, and shows why a calibration was refused.
	divergedFile = "other-course.png"
	// divergedShare is the share of the window that counts as divergence if it settles
	// differently.
	divergedShare = 0.25
	// panelSide is the smallest width and height of a panel, such as a dialog or a menu.
	panelSide = 72
)

// divergedError is the error for replays that did not all do what the recording did.
func divergedError(b plannedStep, how error) error {
	err := fmt.Errorf("not calibrated: step %d (%s): %w; a mask there would hide regressions too", b.step, b.name, how)
	return fault.Exit(fault.StatusNo, fault.Hint(err,
		"record the run again, in virtual time if it needs no network; or compare less, with --mask, --region or --steps"))
}

// refuseAt returns divergedError for an area, and stores the screen that is least like the
// recorded one there.
func (r *Replay) refuseAt(b plannedStep, f *frame, t *tally, area image.Rectangle, how string) error {
	refusal := divergedError(b, fmt.Errorf("%s, within %s", how, Area{rect: area}))
	var oddest []byte
	most := 0.0
	for i, p := range t.pictures() {
		if unlike := imagediff.Diff(f.expected, p, f.shade).Share(area); unlike > most {
			oddest, most = t.endings[i].PNG, unlike
		}
	}
	dir, err := r.Root, error(nil)
	if dir == "" {
		dir, err = r.run.Subdir(trace.ReplaysDir)
	}
	if err != nil || (&trace.Trace{Dir: dir}).WriteFile(divergedFile, oddest) != nil {
		return refusal // the refusal stands without the picture
	}
	return fault.Hint(refusal, fmt.Sprintf("compare %s with %s", filepath.Join(dir, divergedFile), filepath.Join(r.run.Dir, b.screen.Screenshot)))
}

// checkDivergence fails if the replays diverged in anything that the settings compare.
func (r *Replay) checkDivergence(tallies []tally) error {
	var before *frame
	timed := false
	for i, b := range r.planned {
		if timed = timed || b.involvesHold(); b.screen == nil || b.timed {
			continue
		}
		f, err := r.frame(b)
		if err != nil {
			return err
		}
		if tallies[i].changed != nil && r.Settings.Steps.has(b.step, len(r.run.Steps)) {
			if area := tallies[i].divergence(before, f, timed); !area.Empty() {
				return r.refuseAt(b, f, &tallies[i], area, "the replays took different courses")
			}
		}
		before = f
	}
	return nil
}

// divergence returns the area in which the replays diverged, or an empty one.
//
// They diverged if much of the window differs. They also did if a panel, or what the step
// changed, is as recorded in some replays and has one other look in the rest, as after a lost
// key. That rule does not catch a random number or a time, which is different every time. It
// is not applied if timed is set, since whatever follows a hold differs too.
func (t *tally) divergence(before, f *frame, timed bool) image.Rectangle {
	clusters := t.outcomes().Remove(f.hidden).Clusters(nearby)
	covered := imagediff.NewMask(f.expected.Rect)
	for _, c := range clusters {
		covered.Fill(c.Bounds)
	}
	if covered.Share(t.window) >= divergedShare {
		return covered.Bounds()
	}
	if !timed && len(clusters) > 0 {
		changed := imagediff.NewMask(f.expected.Rect)
		if before != nil {
			changed = imagediff.Diff(before.expected, f.expected, 0)
		}
		pictures := t.pictures()
		for _, c := range clusters {
			matters := min(c.Bounds.Dx(), c.Bounds.Dy()) > panelSide || share(c, changed) > 0
			if matters && t.splitsInTwo(c, f.expected, pictures) {
				return c.Bounds
			}
		}
	}
	return image.Rectangle{}
}

// splitsInTwo reports whether a cluster has exactly one look besides the recorded one. The
// idle replay, in which more time passes, does not count as a side of the split by itself.
func (t *tally) splitsInTwo(c imagediff.Cluster, recorded *image.RGBA, pictures []*image.RGBA) bool {
	alike := func(a, b *image.RGBA) bool {
		return !slices.ContainsFunc(c.Pixels, func(p image.Point) bool { return imagediff.At(a, p.X, p.Y) != imagediff.At(b, p.X, p.Y) })
	}
	var other *image.RGBA
	var some, rest bool
	for i, p := range pictures {
		switch notIdle := !t.endings[i].idle; {
		case alike(p, recorded):
			some = some || notIdle
		case other == nil || alike(p, other):
			other, rest = p, rest || notIdle
		default:
			return false
		}
	}
	return some && rest && conspicuous(c, recorded, other)
}

// conspicuous reports whether two pictures differ at a cluster by more than a
// caret, a focus ring, or the shades at the edge of a shape.
func conspicuous(c imagediff.Cluster, a, b *image.RGBA) bool {
	const shade, pixels, caretWidth, ringWidth = 32, 8, 3, 8
	if inside := c.Bounds.Inset(ringWidth); !inside.Empty() && !slices.ContainsFunc(c.Pixels, func(p image.Point) bool { return p.In(inside) }) {
		return false
	}
	return c.Bounds.Dx() > caretWidth && share(c, imagediff.Diff(a, b, shade))*float64(len(c.Pixels)) >= pixels
}
