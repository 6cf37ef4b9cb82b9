package replay

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// stored is a kept run, with its settings, calibration and a report, as version 1 wrote them.
func stored() *trace.Trace { return must(trace.Open("../testdata/v1")) }

func TestRunOfVersion1CanStillBeReplayed(t *testing.T) {
	run := stored()
	settings := must(LoadSettings(run))
	checkedSteps, sensitivity, err := must(New(run, Options{Settings: settings})).checkedSteps(false)
	if err != nil || len(checkedSteps) != 9 || sensitivity.Verdict != trace.Same {
		t.Fatalf("%d steps, %+v, %v", len(checkedSteps), sensitivity, err)
	}
	if clock, withMask := checkedSteps[5].masked, checkedSteps[3].masked; clock == 0 || withMask < clock+0.008 || len(settings.ExpectFile) != 1 {
		t.Errorf("%v and %v are masked, with the settings %+v", clock, withMask, settings)
	}
	if got := must(run.LastReplay()).Failure(); !strings.HasPrefix(got, "step 5 (click (280, 245)): ") {
		t.Errorf("the last replay failed at %q", got)
	}
}

func TestWhatTheRecordedBuildDoesLateDoesNotFailARunOfVersion1(t *testing.T) {
	for _, recorded := range []bool{true, false} {
		r := must(New(stored(), Options{}))
		if r.drift, r.run.Digest = nil, "another build"; recorded {
			r.run.Digest = r.app.Digest(nil)
		}
		if watch := r.unrecordedWatch(false); watch.compared() == recorded || watch.action.MS != 3000 {
			t.Errorf("with the recorded build %v, the watch is %+v", recorded, watch)
		}
	}
}

func TestOnlyARunOfVersion1MayHaveLostAFile(t *testing.T) {
	run := stored()
	run.Files = append(run.Files, "ignored.log")
	if files, lost, err := storedFiles(run); err != nil || len(files) != 1 || !slices.Equal(lost, []string{"ignored.log"}) {
		t.Errorf("%d files, %q lost, %v", len(files), lost, err)
	}
	run.SchemaVersion = trace.RunVersion
	if _, _, err := storedFiles(run); fault.Status(err) != fault.StatusInput {
		t.Errorf("in a newer run, the error is %v", err)
	}
}

func TestReplayOfNoScreenIsBlind(t *testing.T) {
	for _, text := range []string{`{"masks": ["0,0,640,480"]}`, `{"tolerance": "100%"}`, `{"regions": ["0,0,20,20"]}`, `{"color_tolerance": 254, "steps": "6"}`} {
		_, sensitivity, err := must(New(stored(), Options{Settings: must(parseSettings("f", []byte(text)))})).checkedSteps(false)
		if err != nil || sensitivity.Verdict != trace.Blind {
			t.Errorf("%s: %+v, %v", text, sensitivity, err)
		}
	}
}

func TestDamagedScreenshotIsBadInput(t *testing.T) {
	run := must(stored().Keep(filepath.Join(t.TempDir(), "copy"), func(*trace.Trace) error { return nil }))
	if err := os.WriteFile(filepath.Join(run.Dir, "screenshots/0004.png"), []byte("version https://git-lfs"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := must(New(run, Options{})).Run(t.Context()); fault.Status(err) != fault.StatusInput || !strings.Contains(err.Error(), "0004.png") {
		t.Errorf("error is %v", err)
	}
}

func TestDriftNamesEachPackage(t *testing.T) {
	result := &trace.Trace{Dir: t.TempDir()}
	if err := result.WriteFile(trace.PackagesFile, []byte(`{"schema_version": "1", "packages": {"tk": "9.0", "new": "1"}}`)); err != nil {
		t.Fatal(err)
	}
	was := must(stored().Packages())
	want := []string{"package new was absent and is 1", "package tk was " + was["tk"] + " and is 9.0", "package xvfb was " + was["xvfb"] + " and is absent"}
	if got := must(must(New(stored(), Options{})).driftOf(result)); !slices.Equal(got, want) {
		t.Errorf("drift is %q, want %q", got, want)
	}
}

func TestJUnitKeepsTextAsText(t *testing.T) {
	const reason = "</failure>]]> & \x1b[2J"
	report := &trace.Report{Frames: []trace.Frame{{Name: `type "<b>"`, Verdict: trace.Crashed, Reason: reason}}}
	var read struct {
		Suite junitSuite `xml:"testsuite"`
	}
	if err := xml.Unmarshal(must(JUnit(JUnitRun{Name: "run", Report: report})), &read); err != nil {
		t.Fatal(err)
	}
	if c := read.Suite.Cases[0]; read.Suite.Failures != 1 || c.Name != `step 0: type "<b>"` || !strings.HasPrefix(c.Failure.Text, "</failure>]]> & ") {
		t.Errorf("read back as %+v", read.Suite)
	}
}

func TestRunOfVersion2KeepsItsConditionsAndInstants(t *testing.T) {
	run := must(trace.Open("../testdata/v2"))
	if c := run.Conditions; !c.Virtual() || c.Scheduler != 1 || c.Seed != 1 || c.Desktop != 1 || c.Release != "bookworm" || c.Date.Year() != 2026 {
		t.Errorf("the conditions are %+v", c)
	}
	planned := must(New(run, Options{})).planned
	if click := planned[5]; len(planned) != 9 || len(click.inputs) != 1 || click.inputs[0].Instant != planned[4].screen.Instant || click.screen.Film == "" {
		t.Errorf("%d steps, with the click %+v", len(planned), click)
	}
	run.Conditions.Scheduler++
	if _, err := New(run, Options{}); fault.Status(err) != fault.StatusInput || !strings.Contains(err.Error(), "scheduler 2") {
		t.Errorf("a later scheduler gives %v", err)
	}
}

func TestStoredRunsReplayOnTheirOwnRelease(t *testing.T) {
	for _, run := range []*trace.Trace{stored(), must(trace.Open("../testdata/v2"))} {
		if got := must(New(run, Options{})).conditions; got.Release != "bookworm" || got.Time != run.Conditions.Time {
			t.Errorf("run %s replays under %+v", run.ID, got)
		}
	}
}
