package replay

import (
	"context"
	"fmt"
	"image"
	"slices"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/apps/imagediff"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/backoff"
)

const (
	// pollInterval is the pause between two screenshots of a screen that keeps changing.
	pollInterval = 50 * time.Millisecond
	// movingLimit is how long to let a screen settle that was recorded moving.
	movingLimit = 400 * time.Millisecond
	// minLooks is how many screenshots of a changing screen are taken before giving up, however
	// slow the machine.
	minLooks = 8
)

// A screen is the part of a desktop that a replay takes screenshots from.
type screen interface {
	Screenshot(context.Context) (agentbox.Observation, error)
	Observe(context.Context, agentbox.Settle) (agentbox.Observation, error)
	WaitChange(context.Context, agentbox.Observation) (agentbox.Observation, error)
}

// A frame is a recorded screenshot, with the rules for when another counts as equal.
type frame struct {
	png      []byte
	expected *image.RGBA
	region   *imagediff.Mask // what the user chose to compare
	hidden   *imagediff.Mask // all that is excluded from comparison
	window   image.Rectangle // the area that the masked share is measured against
	shade    int
	allowed  int  // how many pixels may differ
	moving   bool // it was recorded before the screen came to rest
	animated bool // something on it changes by itself
	holding  bool // a key or a button is down
	// lenient is set where it is enough for each pixel to be right at some moment.
	lenient bool
	// final is set for the run's last screen. pixelsOnly is set for a run whose recording did
	// not wait for its program to be idle.
	final, pixelsOnly bool
	variation
}

func (r *Replay) frame(b plannedStep) (*frame, error) {
	name, last := b.screen.Screenshot, len(r.run.Steps)
	f := &frame{shade: r.Settings.ColorTolerance, moving: b.screen.Moving, variation: r.calibration.Frames[name]}
	f.holding, f.final = len(b.screen.HeldKeys)+len(b.screen.HeldButtons) > 0, b.final
	f.pixelsOnly = r.run.SchemaVersion == trace.Version && !r.calibration.waitedForIdle()
	f.lenient = f.pixelsOnly || f.holding || r.nextInputIsSoon(b)
	var err error
	if e, replaced := r.calibration.replacements[name]; replaced {
		f.png, f.moving = e.PNG, e.Moving
	} else if f.png, err = r.run.ReadFile(name); err != nil {
		return nil, err
	}
	f.animated = f.moving || f.Animated
	if f.expected, err = imagediff.Decode(f.png); err == nil && f.expected.Rect != r.screen {
		err = fmt.Errorf("it is not of the run's %dx%d screen", r.screen.Dx(), r.screen.Dy())
	}
	if err != nil {
		return nil, fault.Hint(fault.Inputf("read %s of %s: %w", name, r.run.Dir, err), "if the run is kept in Git LFS, fetch its files")
	}
	regions := rectangles(r.Settings.Regions, b.step, last)
	if f.window = f.Window.rect.Intersect(r.screen); f.window.Empty() {
		f.window = r.screen
	}
	for _, region := range regions {
		f.window = f.window.Union(region.Intersect(r.screen))
	}
	if regions == nil {
		regions = append(regions, r.screen)
	}
	f.region = imagediff.NewMask(r.screen).Fill(regions...)
	f.hidden = imagediff.NewMask(r.screen).Fill(r.screen).Remove(f.region)
	byUser := f.hidden.Fill(rectangles(r.Settings.Masks, b.step, last)...).Count()
	f.hidden.Add(f.masks(r.screen))
	f.allowed = r.Settings.Tolerance.pixels(r.screen.Dx()*r.screen.Dy() - f.hidden.Count())
	if byUser > 0 || f.allowed > 0 {
		f.Traffic.Least = 0 // what seems to be missing may only be masked or tolerated
	}
	return f, nil
}

// nextInputIsSoon reports whether the input after a step is due too soon to watch the step's
// screen.
func (r *Replay) nextInputIsSoon(b plannedStep) bool {
	later := r.planned[slices.IndexFunc(r.planned, func(other plannedStep) bool { return other.screen == b.screen })+1:]
	next := slices.IndexFunc(later, plannedStep.input)
	return next >= 0 && later[next].gap > 0 && later[next].gap < 2*restTime
}

// compared returns the number of the window's pixels that are compared.
func (f *frame) compared() int {
	return imagediff.NewMask(f.expected.Rect).Fill(f.window).Remove(f.hidden).Count()
}

// A comparison is one screenshot of the replay, compared with a frame.
type comparison struct {
	agentbox.Observation
	actual *image.RGBA
	wrong  *imagediff.Mask // the pixels that are compared and differ
	// unsteady, if not empty, says why they are wrong although they were right at some moment.
	unsteady string
}

func (s comparison) describe() string {
	text := fmt.Sprintf("%d pixels differ, within %s", s.wrong.Count(), Area{rect: s.wrong.Bounds()})
	if s.unsteady != "" {
		text += ": " + s.unsteady
	}
	return text
}

func (f *frame) compare(o agentbox.Observation, err error) (comparison, error) {
	if err != nil {
		return comparison{}, err
	}
	actual, err := imagediff.Decode(o.PNG)
	if err != nil {
		return comparison{}, fmt.Errorf("read the screenshot: %w", err)
	}
	wrong := imagediff.Diff(f.expected, actual, f.shade).Remove(f.hidden)
	for _, area := range f.Sliding {
		if _, found := imagediff.Shift(f.expected, actual, area.rect, slideReach); found {
			wrong.Remove(imagediff.NewMask(f.expected.Rect).Fill(area.rect))
		}
	}
	return comparison{Observation: o, actual: actual, wrong: wrong}, nil
}

// settled lets the screen settle as the recording did, and compares it.
func (f *frame) settled(ctx context.Context, s screen) (comparison, error) {
	how := agentbox.Settle{PixelsOnly: f.pixelsOnly}
	if f.moving {
		how.Limit = movingLimit
	}
	return f.compare(s.Observe(ctx, how))
}

// await waits up to timeout for the screen to show the frame. It returns the last comparison,
// which has no more wrong pixels than allowed if the frame was shown.
func (f *frame) await(ctx context.Context, s screen, timeout time.Duration) (comparison, error) {
	last, wavered, err := f.match(ctx, s, timeout)
	if err != nil || last.wrong.Count() > f.allowed || f.lenient {
		return last, err
	}
	if wavered || last.Moving || f.moving || f.final || f.Traffic.Most > 0 {
		return f.watchSteady(ctx, s, last, timeout)
	}
	return last, nil
}

// match waits for the screen to be right. wavered reports whether more than a caret was wrong
// before that.
//
// In an animated frame something may always be passing in front of the rest, so its pixels
// need not all be right at once. Each must be right at some moment, and then once more, which
// rules out a mixture of an old and a new state. A pixel's neighbours must be right at the
// same moment, or a passing sprite of the right colour would count.
func (f *frame) match(ctx context.Context, s screen, timeout time.Duration) (last comparison, wavered bool, err error) {
	deadline := time.Now().Add(timeout)
	last, err = f.settled(ctx, s)
	var neverRight *imagediff.Mask
	for looks, rounds := 1, 0; err == nil && last.wrong.Count() > f.allowed; looks++ {
		wavered = wavered || !caret(last.wrong.Bounds())
		if suspect := last.wrong.Grown(); f.animated && neverRight != nil {
			last.wrong.Keep(neverRight.Keep(suspect))
		} else {
			neverRight = suspect
		}
		if last.wrong.Count() <= f.allowed {
			if rounds++; rounds == 2 {
				break
			}
			neverRight = nil
		} else if looks >= minLooks && time.Now().After(deadline) {
			break
		}
		o, changed, waitErr := next(ctx, s, last.Observation, deadline)
		switch {
		case waitErr == nil && !changed:
			last, err = f.compare(last.Observation, nil)
			return last, wavered, err
		case waitErr == nil && !f.animated:
			last, err = f.settled(ctx, s)
		default:
			last, err = f.compare(o, waitErr)
		}
	}
	return last, wavered, err
}

// next waits for the screen to differ from an earlier screenshot, until the deadline.
func next(ctx context.Context, s screen, earlier agentbox.Observation, deadline time.Time) (_ agentbox.Observation, changed bool, _ error) {
	if err := backoff.Sleep(ctx, pollInterval); err != nil {
		return earlier, false, err
	}
	wait, cancel := context.WithTimeout(ctx, max(time.Until(deadline), movingLimit))
	defer cancel()
	o, err := s.WaitChange(wait, earlier)
	if err != nil && wait.Err() != nil && ctx.Err() == nil {
		return earlier, false, nil
	}
	return o, true, err
}
