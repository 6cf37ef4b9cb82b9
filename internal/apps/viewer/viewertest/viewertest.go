// Package viewertest makes runs for the viewer's tests to show.
package viewertest

import (
	"bytes"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
)

// The size of every screenshot.
const Width, Height = 640, 400

// Markup would run a script if it were ever interpreted as HTML.
const Markup = `</script></title><img src=x onerror="document.title='ran'">`

// Shade returns the colour of the whole screen after n steps. It repeats every fifth.
func Shade(n int) color.RGBA { return color.RGBA{uint8(40 * (n % 5)), 0x60, 0x90, 0xff} }

// Run is a run that is being recorded.
type Run struct {
	*trace.Writer
	t       testing.TB
	screens []trace.Observation
}

// Start begins a run in a temporary folder.
func Start(t testing.TB, task string) *Run {
	w, err := trace.Create(t.TempDir(), trace.Run{Task: task, Application: "./game", Agent: "script"})
	r := &Run{Writer: w, t: t}
	r.must(err)
	for n := range 5 {
		name, err := w.Screenshot(Picture(Shade(n)))
		r.must(err)
		r.screens = append(r.screens, trace.Observation{Screenshot: name, Width: Width, Height: Height, Title: task})
	}
	return r
}

// Step records an action, given as JSON.
func (r *Run) Step(message, json string) {
	a, err := action.Parse([]byte(json))
	r.must(err)
	n := r.Run.StepCount
	before, after := r.screens[n%5], r.screens[(n+1)%5]
	after.At = time.Now()
	r.must(r.Append(&trace.Step{Actor: trace.Agent, Message: message, Action: &a, Observation: before, After: &after, StartedAt: after.At}))
}

// End finishes the run and returns it as it is read back.
func (r *Run) End() *trace.Trace {
	r.must(r.Finish(trace.Succeeded, "All done."))
	t, err := trace.Open(r.Dir)
	r.must(err)
	return t
}

// Differs stores a replay that failed at a step, with a difference image of colour c.
func (r *Run) Differs(step int, c color.RGBA) {
	r.Replayed(trace.Report{
		Drift:  []string{"libfoo 1 is now 2"},
		Frames: []trace.Frame{{Step: 0, Verdict: trace.Same}, {Step: step, Verdict: trace.Differs, Pixels: 77, Masked: 0.25, Diff: "diff.png"}},
	}, map[string][]byte{"diff.png": Picture(c)})
}

// Replayed stores a replay's report, and other files in its folder.
func (r *Run) Replayed(report trace.Report, files map[string][]byte) {
	dir := filepath.Join(r.Dir, trace.ReplaysDir, "1")
	r.must(os.MkdirAll(dir, 0o700))
	for name, content := range files {
		r.must(os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	report.SchemaVersion, report.Application = trace.Version, "./game-2"
	r.must(atomicfile.WriteJSON(filepath.Join(dir, trace.RunFile), r.Run, 0o600))
	r.must(atomicfile.WriteJSON(filepath.Join(dir, trace.ReportFile), report, 0o600))
}

func (r *Run) must(err error) {
	if r.t.Helper(); err != nil {
		r.t.Fatal(err)
	}
}

// Picture returns a screenshot of one colour.
func Picture(c color.RGBA) []byte {
	screen := image.NewRGBA(image.Rect(0, 0, Width, Height))
	draw.Draw(screen, screen.Rect, image.NewUniform(c), image.Point{}, draw.Src)
	var out bytes.Buffer
	_ = png.Encode(&out, screen) // into memory
	return out.Bytes()
}
