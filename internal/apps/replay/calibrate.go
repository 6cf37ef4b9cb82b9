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

// How many replays a calibration makes.
const (
	DefaultCalibrations = 5
	maxCalibrations     = 100
)

type calibration struct {
	SchemaVersion string `json:"schema_version"`
	Replays       int    `json:"replays"`
	// Frames has each frame by the name of its screenshot.
	Frames map[string]variation `json:"frames"`

	// While a calibration is being made: the frames that it is going to replace.
	surveying    bool
	replacements map[string]ending
}

// patient reports whether the calibration's replays waited for the program to be
// idle. Those of the first version did not.
func (c calibration) patient() bool {
	for _, v := range c.Frames {
		return v.measured()
	}
	return c.surveying
}

// A variation is what differs in one frame from one replay to the next.
type variation struct {
	// Window is around the application's windows. The first version did not store it.
	Window Area `json:"window,omitzero"`
	// Animated is set when the screen changes while nothing is done.
	Animated bool `json:"animated,omitempty"`
	// Swept is set when all that differs from the frame before lies where the
	// animation passes, masked or not, so that it proves nothing of the step.
	Swept bool `json:"swept,omitempty"`
	// Ambient is what goes its own way, like a clock.
	Ambient []Area `json:"ambient,omitempty"`
	// Outcomes come to rest differently each time, like a figure after a timed hold.
	Outcomes []Area `json:"outcomes,omitempty"`
	// Sliding is text that must be as recorded, but may lie further along its line.
	Sliding []Area  `json:"sliding,omitempty"`
	Traffic traffic `json:"traffic,omitzero"`
}

// measured reports whether a calibration has looked at what moves in the frame.
func (v variation) measured() bool { return !v.Window.rect.Empty() }

// masks returns all that the calibration leaves out.
func (v variation) masks(screen image.Rectangle) *imagediff.Mask {
	return imagediff.NewMask(screen).Fill(rectangles(slices.Concat(v.Ambient, v.Outcomes), 0, 0)...)
}

func loadCalibration(run *trace.Trace) (c calibration, err error) {
	if err = run.ReadJSON(calibrationFile, &c); errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	return c, fault.Hint(err, "delete the file and calibrate again")
}

// Calibrate replays a real-time run n times to find what varies by itself, and
// stores that beside the run in the place of an earlier calibration. It replaces
// the frames on which no replay comes to rest, and then starts over. If the
// replays take different courses it fails, and changes nothing.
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
	bare.calibration, bare.Settings = calibration{surveying: true}, Settings{ColorTolerance: r.Settings.ColorTolerance, Timeout: r.Settings.Timeout, Slack: r.Settings.Slack}
	tallies, err := bare.survey(ctx, n)
	if err != nil {
		return err
	}
	// What the user has left out is no reason to replace a frame, or to refuse.
	chosen := bare
	chosen.Settings = r.Settings
	// In another build, what the replays agree on may be a regression.
	if r.recordedBuild() {
		if chosen.calibration.replacements, err = chosen.findReplacements(tallies); err != nil {
			return err
		}
	}
	if bare.calibration = chosen.calibration; len(bare.calibration.replacements) > 0 {
		if tallies, err = bare.survey(ctx, n); err != nil {
			return err
		}
	}
	if err := chosen.checkCourses(tallies); err != nil {
		return err
	}
	frames, err := bare.conclude(tallies)
	if err != nil {
		return err
	}
	if err := r.storeReplacements(bare.calibration.replacements); err != nil {
		return err
	}
	r.findings.FailsWithoutInput = "" // that was with other masks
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
	// What every replay shows alike, but not as recorded, is a sprite that the
	// recording caught if the build is the recorded one. In another build it must stay.
	m := masker{sameBuild: r.recordedBuild()}
	for i := range tallies {
		m.learnClocks(&tallies[i])
	}
	first, err := r.frame(r.beats[0])
	if err != nil {
		return nil, err
	}
	for i, b := range r.beats {
		if tallies[i].changed != nil {
			f, err := r.frame(b)
			if err != nil {
				return nil, err
			}
			m.learnAnswers(first, f, &tallies[i])
		}
	}
	frames := map[string]variation{}
	for i, b := range r.beats {
		t := &tallies[i]
		if m.timed = m.timed || b.holds(); len(t.endings) == 0 {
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

// holds reports whether something is held for a length of time up to the beat.
func (b beat) holds() bool { return b.held || b.action != nil && b.action.Type == action.Hold }
