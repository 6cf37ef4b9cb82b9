//go:build integration

package replay

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/apps/replay"
	"github.com/agentbox/agentbox/internal/apps/trace"
)

const till = "testdata/till"

func TestTotalOnAClocksLineInAHalfPaintedRecording(t *testing.T) {
	t.Parallel()
	sandbox := newSandbox(t)
	run := record(t, till, sandbox)
	// As if the screenshot had been taken before the program answered.
	early, err := run.ReadFile(run.Steps[0].Observation.Screenshot)
	must(t, err)
	must(t, run.WriteFile(run.Steps[0].After.Screenshot, early))

	var notices []string
	r, err := replay.New(run, replay.Options{Sandbox: sandbox, OnNotice: func(text string) { notices = append(notices, text) }})
	must(t, err)
	must(t, r.Calibrate(t.Context(), 3))
	now, err := run.ReadFile(run.Steps[0].After.Screenshot)
	must(t, err)
	if bytes.Equal(now, early) || len(notices) == 0 || !strings.HasPrefix(notices[0], "step 1 ") {
		t.Errorf("the early frame was not replaced, or not openly: %q", notices)
	}

	for _, seeded := range []regression{
		{"the same build", "set total 0", "set total 0", 0, ""},
		{"a wrong price", "incr total 7", "incr total 9", 1, trace.Differs},
	} {
		r, err := replay.New(run, replay.Options{Path: seed(t, till, "till.tcl", seeded), Sandbox: sandbox})
		must(t, err)
		report, err := r.Run(t.Context())
		must(t, err)
		if f := report.FirstFailure(); report.Passed != (seeded.verdict == "") || f != nil && (f.Step != seeded.step || f.Verdict != seeded.verdict) {
			t.Errorf("%s: want %q at step %d, got %q", seeded.name, seeded.verdict, seeded.step, report.Failure())
		}
	}
}

func TestReplaysThatTakeDifferentCoursesAreRefused(t *testing.T) {
	t.Parallel()
	sandbox := newSandbox(t)
	random := regression{old: "incr total 7", new: ". configure -background [format #%%06x [expr {int(rand() * 0xffffff)}]]"}
	run := record(t, seed(t, till, "till.tcl", random), sandbox)
	r, err := replay.New(run, replay.Options{Sandbox: sandbox, Root: t.TempDir()})
	must(t, err)
	if err := r.Calibrate(t.Context(), 3); err == nil || !strings.Contains(err.Error(), "step 1 (press space): the replays took different courses") {
		t.Errorf("error is %v", err)
	}
	_, err = os.Stat(filepath.Join(r.Root, "other-course.png"))
	must(t, err)
	if _, err := run.ReadFile("calibration.json"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a calibration was stored: %v", err)
	}
}
