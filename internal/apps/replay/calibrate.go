package replay

import (
	"context"
	"errors"
	"image"
	"io/fs"
	"slices"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/imagediff"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
)

// calibrationFile holds what a calibration found, in the run's folder.
const calibrationFile = "calibration.json"

// The default and the largest number of replays in a calibration.
const (
	DefaultCalibrations = 5
	maxCalibrations     = 100
)

type calibration struct {
	SchemaVersion string `json:"schema_version"`
	Replays       int    `json:"replays"`
	// Frames has each frame by the name of its screenshot.
	Frames map[string]variation `json:"frames"`

	// These are set only while a calibration is being made. replacements has the frames that it
	// is going to replace.
	inProgress   bool
	replacements map[string]ending
}

// waitedForIdle reports whether the calibration's replays waited for the program to be idle.
// Those of version 1 did not.
func (c calibration) waitedForIdle() bool {
	for _, v := range c.Frames {
		return v.measured()
	}
	return c.inProgress
}

// A variation is what differs in one frame from one replay to the next.
type variation struct {
	// Window is the area around the application's windows. Version 1 did not store it.
	Window Area `json:"window,omitzero"`
	// Animated is set when the screen changes without input.
	Animated bool `json:"animated,omitempty"`
	// Swept is set when everything that differs from the previous frame lies in the path of the
	// animation, masked or not. The difference then proves nothing about the step.
	Swept bool `json:"swept,omitempty"`
	// Ambient are the areas that change by themselves, like a clock.
	Ambient []Area `json:"ambient,omitempty"`
	// Outcomes are the areas that settle differently each time, like a figure after a timed
	// hold.
	Outcomes []Area `json:"outcomes,omitempty"`
	// Sliding is text that must be as recorded, but may be shifted along its line.
	Sliding []Area  `json:"sliding,omitempty"`
	Traffic traffic `json:"traffic,omitzero"`
}

// measured reports whether a calibration has measured what moves in the frame.
func (v variation) measured() bool { return !v.Window.rect.Empty() }

// masks returns the pixels that the calibration excludes from comparison.
func (v variation) masks(screen image.Rectangle) *imagediff.Mask {
	return imagediff.NewMask(screen).Fill(rectangles(slices.Concat(v.Ambient, v.Outcomes), 0, 0)...)
}

func loadCalibration(run *trace.Trace) (c calibration, err error) {
	if err = run.ReadJSON(calibrationFile, &c); errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	return c, fault.Hint(err, "delete the file and calibrate again")
}

// Calibrate replays a real-time run n times to find what varies by itself, and stores that
// beside the run, replacing an earlier calibration. If no replay settles on a recorded frame,
// it replaces that frame and starts over. If the replays diverge it fails, and changes
// nothing.
func (r *Replay) Calibrate(ctx context.Context, n int) error {
	if n < 2 || n > maxCalibrations {
		return fault.Inputf("calibrate: want 2 to %d replays, not %d", maxCalibrations, n)
	}
	if r.run.Conditions.Virtual() {
		r.notify("nothing to calibrate: the run is in virtual time, where nothing varies by itself")
		return nil
	}
	// Nothing is masked meanwhile, so that the result does not depend on the settings.
	bare := *r
	bare.calibration, bare.Settings = calibration{inProgress: true}, Settings{ColorTolerance: r.Settings.ColorTolerance, Timeout: r.Settings.Timeout, Slack: r.Settings.Slack}
	tallies, err := bare.runCalibration(ctx, n)
	if err != nil {
		return err
	}
	// What the user has masked is no reason to replace a frame, or to refuse.
	chosen := bare
	chosen.Settings = r.Settings
	// Replace frames only for the recorded build. In another, what the replays agree on may be a
	// regression.
	if r.recordedBuild() {
		if chosen.calibration.replacements, err = chosen.findReplacements(tallies); err != nil {
			return err
		}
	}
	if bare.calibration = chosen.calibration; len(bare.calibration.replacements) > 0 {
		if tallies, err = bare.runCalibration(ctx, n); err != nil {
			return err
		}
	}
	if err := chosen.checkDivergence(tallies); err != nil {
		return err
	}
	frames, err := bare.conclude(tallies)
	if err != nil {
		return err
	}
	if err := r.storeReplacements(bare.calibration.replacements); err != nil {
		return err
	}
	r.findings.FailsWithoutInput = "" // it was found with other masks
	r.calibration = calibration{SchemaVersion: trace.Version, Replays: n, Frames: frames}
	return r.run.WriteJSON(calibrationFile, r.calibration)
}

func (r *Replay) notify(text string) {
	if r.OnNotice != nil {
		r.OnNotice(text)
	}
}

// conclude turns the tallies into masks.
func (r *Replay) conclude(tallies []tally) (map[string]variation, error) {
	// Something may look the same in every replay, but not as recorded. In the recorded build
	// that is a sprite which the recording happened to catch, and is masked. In another build it
	// may be a regression, and must still be compared.
	m := masker{sameBuild: r.recordedBuild()}
	for i := range tallies {
		m.learnClocks(&tallies[i])
	}
	first, err := r.frame(r.planned[0])
	if err != nil {
		return nil, err
	}
	for i, b := range r.planned {
		if tallies[i].changed != nil {
			f, err := r.frame(b)
			if err != nil {
				return nil, err
			}
			m.learnAnswers(first, f, &tallies[i])
		}
	}
	frames := map[string]variation{}
	for i, b := range r.planned {
		t := &tallies[i]
		if m.timed = m.timed || b.involvesHold(); len(t.endings) == 0 {
			continue
		}
		var v variation
		if t.changed == nil {
			m.before = nil
		} else {
			f, err := r.frame(b)
			if err != nil {
				return nil, err
			}
			f.variation = m.variation(f, t)
			f.hidden = f.masks(r.screen)
			v = f.variation
			v.Traffic = measureTraffic(f, t)
		}
		v.Window = Area{rect: t.window}
		frames[b.screen.Screenshot] = v
	}
	return frames, nil
}

// involvesHold reports whether a key or button is held for a length of time, in this step or
// in the gap before it.
func (b plannedStep) involvesHold() bool {
	return b.held || b.action != nil && b.action.Type == action.Hold
}
