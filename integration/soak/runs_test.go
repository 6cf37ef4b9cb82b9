//go:build integration && linux

package soak

import (
	"bytes"
	"image/png"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/agentbox/agentbox/internal/apps/trace"
)

const script = `{"type": "key_down", "key": "Right"}
{"type": "wait", "ms": 20}
{"type": "move", "x": 10, "y": 10}
{"type": "wait", "ms": 20}
{"type": "key_up", "key": "Right"}
`

// narration is the line that tells the user of a step.
var narration = regexp.MustCompile(`(?m)^ +\d+  `)

func TestARunKeepsTheStepsThatItToldOf(t *testing.T) {
	w := newWorld(t)
	w.check(os.WriteFile(filepath.Join(w.work, "script"), []byte(script), 0o600))
	w.soak(size(3, 15), []fault{killCLI, killGuest, killX, w.fillDisk(), w.useUpInodes()}, func(f fault) {
		o := w.command("run", f, "", "run", program("mover"), "--script", "script")
		w.freeDisk()
		told := len(narration.FindAllString(o.stderr, -1))
		runs := query[[]trace.Trace](w, "runs")
		if len(runs) == 0 && told == 0 && !o.acknowledged() {
			return
		} else if len(runs) != 1 {
			t.Fatalf("there are %d runs after %+v", len(runs), o)
		}
		run := query[trace.Trace](w, "inspect", "latest")
		run.Dir = filepath.Join(w.work, trace.Root, run.ID)
		if len(run.Steps) < told || run.Status == trace.Running || o.acknowledged() && (run.Status != trace.Succeeded || told < 5) {
			t.Fatalf("the run is %s with %d steps, after %+v", run.Status, len(run.Steps), o)
		}
		for _, step := range run.Steps {
			w.decode(&run, step.Observation.Screenshot)
			if step.After != nil {
				w.decode(&run, step.After.Screenshot)
			}
		}
		w.check(os.RemoveAll(run.Dir))
	}, func() {})
}

func (w *world) decode(run *trace.Trace, screenshot string) {
	w.Helper()
	data, err := run.ReadFile(screenshot)
	w.check(err)
	_, err = png.Decode(bytes.NewReader(data))
	w.check(err)
}
