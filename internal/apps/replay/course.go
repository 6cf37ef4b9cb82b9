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
	// otherCourseFile lies among the replays, and shows why a calibration was refused.
	otherCourseFile = "other-course.png"
	// forkShare is how much of the window may come to rest differently.
	forkShare = 0.25
	// panelSide is the least width and height of a thing such as a dialog or a menu.
	panelSide = 72
)

// otherCourse is the error for replays that did not all do as the recording did.
func otherCourse(b beat, how error) error {
	err := fmt.Errorf("not calibrated: step %d (%s): %w; a mask there would hide regressions too", b.step, b.name, how)
	return fault.Exit(fault.StatusNo, fault.Hint(err,
		"record the run again, in virtual time if it needs no network; or compare less, with --mask, --region or --steps"))
}

// refuseAt is otherCourse for an area, and stores the screen that is least like the recorded one there.
func (r *Replay) refuseAt(b beat, f *frame, t *tally, area image.Rectangle, how string) error {
	refusal := otherCourse(b, fmt.Errorf("%s, within %s", how, Area{rect: area}))
	var oddest []byte
	most := 0.0
	for i, p := range t.pictures() {
		if unlike := imagediff.Diff(f.expected, p, f.shade).Share(area); unlike > most {
			oddest, most = t.endings[i].PNG, unlike
		}
	}
	dir, err := r.Sandbox.Root, error(nil)
	if dir == "" {
		dir, err = r.run.Subdir(trace.ReplaysDir)
	}
	if err != nil || (&trace.Trace{Dir: dir}).WriteFile(otherCourseFile, oddest) != nil {
		return refusal // which stands without the picture
	}
	return fault.Hint(refusal, fmt.Sprintf("compare %s with %s", filepath.Join(dir, otherCourseFile), filepath.Join(r.run.Dir, b.screen.Screenshot)))
}

// checkCourses fails if the replays parted ways in what the settings compare.
func (r *Replay) checkCourses(tallies []tally) error {
	var before *frame
	timed := false
	for i, b := range r.beats {
		if timed = timed || b.holds(); b.screen == nil || b.timed {
			continue
		}
		f, err := r.frame(b)
		if err != nil {
			return err
		}
		if tallies[i].changed != nil && r.Settings.Steps.has(b.step, len(r.run.Steps)) {
			if area := tallies[i].fork(before, f, timed); !area.Empty() {
				return r.refuseAt(b, f, &tallies[i], area, "the replays took different courses")
			}
		}
		before = f
	}
	return nil
}

// fork returns where the replays show that they took different courses, if they do.
//
// That is so if much of the window differs. It is also so if a panel, or what
// the step changed, is as recorded in some replays and one other way in the rest,
// as after a lost key. A random number or a time is different every time, and
// so is whatever follows a hold, which timed says there has been.
func (t *tally) fork(before, f *frame, timed bool) image.Rectangle {
	clusters := t.outcomes().Remove(f.hidden).Clusters(nearby)
	covered := imagediff.NewMask(f.expected.Rect)
	for _, c := range clusters {
		covered.Fill(c.Bounds)
	}
	if covered.Share(t.window) >= forkShare {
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

// splitsInTwo reports whether a cluster has just one look besides the recorded
// one. The idle replay alone, in which more time passes, does not make a split.
func (t *tally) splitsInTwo(c imagediff.Cluster, recorded *image.RGBA, pictures []*image.RGBA) bool {
	alike := func(a, b *image.RGBA) bool {
		return !slices.ContainsFunc(c.Pixels, func(p image.Point) bool { return imagediff.At(a, p.X, p.Y) != imagediff.At(b, p.X, p.Y) })
	}
	var other *image.RGBA
	var some, rest bool
	for i, p := range pictures {
		switch prompt := !t.endings[i].idle; {
		case alike(p, recorded):
			some = some || prompt
		case other == nil || alike(p, other):
			other, rest = p, rest || prompt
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
