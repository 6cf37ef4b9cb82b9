//go:build integration

// Package corpus proves on real programs, through the real command line, that a
// kept run passes every time and catches a regression at its step. `make corpus`
// runs the long form, and keeps the replays that went wrong in .build/corpus.
package corpus

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/agentbox/agentbox/internal/apps/suite"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/testenv"
)

var (
	long    = flag.Bool("long", false, "run every program, not only the light ones")
	only    = flag.String("only", "", "run the programs whose names match this regular expression")
	replays = flag.Int("replays", 2, "how many replays of each program must pass")
	busy    = flag.Bool("busy", true, "keep every core busy during half of the replays")
)

const keptRun = "tests/it"

func TestCorpus(t *testing.T) {
	chosen, err := regexp.Compile(*only)
	must(t, err)
	if *replays < 1 {
		t.Fatal("-replays must be at least 1")
	}
	var rows []*row
	for _, p := range programs {
		if (p.short || *long) && chosen.MatchString(p.name) {
			r := &row{program: p, regression: "not tried"}
			t.Run(p.name, func(t *testing.T) { prove(t, r) })
			rows = append(rows, r)
		}
	}
	if len(rows) == 0 {
		t.Fatalf("no program matches %q", *only)
	}
	fmt.Print("\n", table(rows), "\n")
}

// A trial is one program's test, in a fresh clone of the project that recorded it.
type trial struct {
	folder
	agentbox string
	// evidence is where each replay is written, and stays if it went wrong.
	evidence string
}

func prove(t *testing.T, r *row) {
	testenv.Program(t, "cmd/agentbox-guest")
	c := trial{
		folder:   folder{t.TempDir(), []string{"AGENTBOX_HOME=" + testenv.Home(t), "GIT_CONFIG_GLOBAL=" + os.DevNull}},
		agentbox: testenv.Program(t, "cmd/agentbox"),
		evidence: filepath.Join(testenv.Root(), ".build", "corpus", r.name),
	}
	must(t, os.RemoveAll(c.evidence))
	r.copyTo(t, c.dir)
	r.virtual = c.record(t)
	c.folder = c.clone(t)

	if *busy {
		r.busy.replays = *replays / 2
	}
	r.idle.replays = *replays - r.busy.replays
	c.repeat(t, "idle", &r.idle)
	r.regression = c.replayChanged(t, r.step)
	if exists(filepath.Join(c.dir, "harmless")) {
		r.regression += c.replayRebuilds(t)
	}
	if r.busy.replays > 0 {
		defer occupyCores()()
		c.repeat(t, "busy", &r.busy)
	}
}

// record runs the script and keeps the run. It returns the run's virtual time.
func (c trial) record(t *testing.T) time.Duration {
	c.mustRun(t, c.agentbox, "run", "./app", "--script", "script.jsonl")
	if _, err := c.run(t, c.agentbox, "runs", "keep", "latest", keptRun); err != nil {
		must(t, os.CopyFS(c.evidence, os.DirFS(filepath.Join(c.dir, trace.Root))))
		t.Fatalf("%v\nsee %s", err, c.evidence)
	}
	run, err := trace.Open(filepath.Join(c.dir, keptRun))
	must(t, err)
	if !run.Conditions.Virtual() || run.Final == nil {
		t.Fatalf("the run did not end in virtual time: %+v", run.Conditions)
	}
	return run.Final.Instant.Duration()
}

// clone commits the project and returns a clone, whose files have other times
// and whose user lives in another time zone.
func (c trial) clone(t *testing.T) folder {
	git, clone := testenv.Need(t, "git"), t.TempDir()
	c.mustRun(t, git, "init")
	c.mustRun(t, git, "add", ".")
	c.mustRun(t, git, "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-m", "Add a test")
	c.mustRun(t, git, "clone", ".", clone)
	return folder{clone, append(c.env, "TZ=Asia/Tokyo")}
}

// repeat runs `agentbox test` as often as the tally says, and fills in the rest of it.
func (c trial) repeat(t *testing.T, load string, tally *tally) {
	for i := range tally.replays {
		out := filepath.Join(c.evidence, load+"-"+strconv.Itoa(i+1))
		began := time.Now()
		text, err := c.run(t, c.agentbox, "test", "tests", "--json", "--out", out)
		took := time.Since(began)
		var summary suite.Summary
		switch {
		case json.Unmarshal(text, &summary) != nil || len(summary.Tests) != 1:
			t.Errorf("%s replay %d printed %.200q: %v", load, i+1, text, err)
		case err != nil || !summary.Passed:
			t.Errorf("%s replay %d fails: %s; see %s", load, i+1, summary.Tests[0].Reason, out)
		case leftOut(summary.Tests[0].Report) != "":
			t.Errorf("%s replay %d %s; see %s", load, i+1, leftOut(summary.Tests[0].Report), out)
		default:
			tally.passes = append(tally.passes, took)
			must(t, os.RemoveAll(out))
		}
	}
}

// leftOut says what a replay that passed did not compare, and is empty if it compared all.
func leftOut(report *trace.Report) string {
	if report == nil || len(report.Frames) == 0 {
		return "compared no screen"
	}
	for _, f := range report.Frames {
		if f.Masked > 0 || f.Verdict != trace.Same {
			return fmt.Sprintf("has step %d as %s, with %.2f%% masked", f.Step, f.Verdict, 100*f.Masked)
		}
	}
	return ""
}

// replayChanged returns the table's words for where the regression was caught.
func (c trial) replayChanged(t *testing.T, step int) string {
	report := c.replay(t, "changed")
	switch f := report.FirstFailure(); {
	case f == nil || f.Verdict != trace.Differs:
		t.Errorf("no screen shows the regression (%q); see %s", report.Failure(), report.Dir)
		return "**missed**"
	case f.Step != step:
		t.Errorf("the regression of step %d is caught at %s; see %s", step, report.Failure(), report.Dir)
		return fmt.Sprintf("**step %d, not %d**", f.Step, step)
	}
	return fmt.Sprint("step ", step)
}

// replayRebuilds returns the table's words for the harmless rebuilds that fail.
// One more thread changes the numbers that Go's runtime draws, since each thread
// has its own. Only Tab shows those, so a difference there is a miss and no error.
func (c trial) replayRebuilds(t *testing.T) (misses string) {
	for _, build := range []string{"harmless", "threaded"} {
		report := c.replay(t, build)
		if report.Passed {
			continue
		}
		misses += fmt.Sprintf("; **the %s rebuild fails** at %s", build, report.Failure())
		if f := report.FirstFailure(); build != "threaded" || f == nil || f.Name != "press Tab" || f.Verdict != trace.Differs {
			t.Errorf("the %s rebuild fails at %s; see %s", build, report.Failure(), report.Dir)
		}
	}
	return misses
}

func (c trial) replay(t *testing.T, build string) *trace.Report {
	text, err := c.run(t, c.agentbox, "replay", keptRun, "./"+build, "--json", "--out", filepath.Join(c.evidence, build))
	var report trace.Report
	if json.Unmarshal(text, &report) != nil {
		t.Fatalf("the replay of %s printed %.200q: %v", build, text, err)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); report.Passed != (err == nil) || ok && exit.ExitCode() != 1 {
		t.Errorf("the replay of %s has passed=%v, but ended with %v", build, report.Passed, err)
	}
	return &report
}

// occupyCores gives every core work until the function that it returns is called.
func occupyCores() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	for range runtime.NumCPU() {
		workers.Go(func() {
			for ctx.Err() == nil {
				continue
			}
		})
	}
	return func() { cancel(); workers.Wait() }
}

// A folder is where commands run, with some more variables.
type folder struct {
	dir string
	env []string
}

// run returns a command's stdout. Its error has the command's stderr.
func (f folder) run(t *testing.T, program string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = f.dir, append(os.Environ(), f.env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %q: %w\n%s", filepath.Base(program), args, err, &stderr)
	}
	return out, err
}

func (f folder) mustRun(t *testing.T, program string, args ...string) {
	t.Helper()
	_, err := f.run(t, program, args...)
	must(t, err)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
