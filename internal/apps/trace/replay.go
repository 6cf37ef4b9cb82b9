package trace

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"time"
)

// ReportFile holds a replay's Report, in the replay's own folder.
const ReportFile = "report.json"

// Verdict is the outcome of one check of a replay.
type Verdict string

// The verdicts.
const (
	Same    Verdict = "same"
	Differs Verdict = "differs"
	Crashed Verdict = "crashed" // the application crashed or did not start
	Blind   Verdict = "blind"   // the settings would have let a regression pass
	Skipped Verdict = "skipped" // not compared; Reason says why
	Updated Verdict = "updated" // differed, and was accepted with --update
)

// NotReached is the Reason of what was Skipped because the replay had failed.
const NotReached = "not reached"

// Fails reports whether the verdict fails the replay.
func (v Verdict) Fails() bool { return v == Differs || v == Crashed || v == Blind }

// Report is the result of one replay of a run.
type Report struct {
	SchemaVersion string    `json:"schema_version"`
	Run           string    `json:"run"`
	Application   string    `json:"application"`
	StartedAt     time.Time `json:"started_at"`
	FinishedAt    time.Time `json:"finished_at"`
	Passed        bool      `json:"passed"`
	// Drift describes how the application and its packages differ from the recorded ones.
	Drift []string `json:"drift,omitempty"`
	// Frames has the screens in order. Those after the first failure are Skipped.
	Frames []Frame `json:"frames"`
	// Checks has first whether the replay could fail, then the expectations on logs and files.
	Checks []Check `json:"checks,omitempty"`
	// Dir is the replay's folder. It is a trace too, and holds the frames' images.
	Dir string `json:"dir,omitempty"`
}

// FirstFailure returns the frame that failed the replay, or nil. One that
// differs or crashed comes before any that is only Blind.
func (r *Report) FirstFailure() (first *Frame) {
	for i, f := range r.Frames {
		if f.Verdict.Fails() && (first == nil || first.Verdict == Blind && f.Verdict != Blind) {
			first = &r.Frames[i]
		}
	}
	return first
}

// Updated reports whether anything differed and was accepted.
func (r *Report) Updated() bool {
	return slices.ContainsFunc(r.Frames, func(f Frame) bool { return f.Verdict == Updated }) ||
		slices.ContainsFunc(r.Checks, func(c Check) bool { return c.Verdict == Updated })
}

// Failure says why the replay failed, and is empty if it did not.
func (r *Report) Failure() string {
	if f := r.FirstFailure(); f != nil {
		return fmt.Sprintf("step %d (%s): %s", f.Step, f.Name, f.Reason)
	}
	for _, c := range r.Checks {
		if c.Verdict.Fails() {
			return fmt.Sprintf("expected that %s, but %s", c.Name, c.Reason)
		}
	}
	return ""
}

// Frame is the comparison of one recorded screenshot.
type Frame struct {
	// Step is the step that led to the screen, or 0 for the application's start.
	Step int `json:"step"`
	// Screenshot is the recorded file, named as in the run's steps.
	Screenshot string `json:"screenshot"`
	// Name describes the step's action.
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	Reason  string  `json:"reason,omitempty"`
	// Masked is the share of the screen, from 0 to 1, that was left out.
	Masked float64 `json:"masked"`
	// Pixels counts the compared pixels that differ.
	Pixels int `json:"differing_pixels"`
	// Expected, Actual and Diff name PNG files in Report.Dir, for a frame that is not Same.
	Expected string `json:"expected,omitempty"`
	Actual   string `json:"actual,omitempty"`
	Diff     string `json:"diff,omitempty"`
	// Boxes surround all that differs. There are at most MaxBoxes.
	Boxes []Box `json:"boxes,omitempty"`
}

// MaxBoxes is how many Boxes a Frame may have.
const MaxBoxes = 24

// A Box is a rectangle of the screen, in pixels.
type Box struct {
	X      int `json:"x"`
	Y      int `json:"y"`
	Width  int `json:"width"`
	Height int `json:"height"`
}

// Check is an expectation that is not about one screen.
type Check struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	Reason  string  `json:"reason,omitempty"`
}

// LastReplay returns the report of the run's newest finished replay, or nil if
// it has none. The report's Dir is relative to the run's folder, so an image is
// t.ReadFile(path.Join(report.Dir, frame.Diff)).
func (t *Trace) LastReplay() (*Report, error) {
	names, err := runNames(t.path(ReplaysDir))
	if err != nil {
		return nil, err
	}
	var last *Report
	for _, name := range slices.Backward(names) {
		dir, report := path.Join(ReplaysDir, name), new(Report)
		switch err := t.ReadJSON(path.Join(dir, ReportFile), report); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, err
		case last == nil || report.StartedAt.After(last.StartedAt):
			last, report.Dir = report, dir
		}
	}
	return last, nil
}
