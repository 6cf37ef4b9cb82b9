//go:build integration

package viewer_test

import (
	"image/color"
	"io"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/apps/viewer"
	"github.com/agentbox/agentbox/internal/apps/viewer/viewertest"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/testenv"
)

var green = color.RGBA{0, 0xc0, 0, 0xff}

func export(t *testing.T, run *trace.Trace) string {
	file := filepath.Join(t.TempDir(), "run.html")
	if err := atomicfile.Stream(file, 0o600, func(w io.Writer) error { return viewer.WriteHTML(w, run) }); err != nil {
		t.Fatal(err)
	}
	return "file://" + file
}

// seesIn waits until a pixel of one of the two pictures is painted in a colour.
func (p *tab) seesIn(name string, x, y int, want color.RGBA) {
	p.t.Helper()
	picture := finder(".pair [aria-label="+name+"]", "")
	p.until(picture)
	p.eventually(name+" has its colour", func() bool {
		b := p.box(picture)
		scale := b.Width / viewertest.Width
		return color.RGBAModel.Convert(p.look().At(int(b.X+float64(x)*scale), int(b.Y+float64(y)*scale))) == want
	})
}

func TestFailedFrameIsShownSideBySideWithItsChangeBoxed(t *testing.T) {
	run := viewertest.Start(t, "Save")
	run.Step("I save.", press)
	final, _ := run.Screenshot(viewertest.Picture(green))
	run.Run.Final = &trace.Observation{Screenshot: final}
	run.Replayed(trace.Report{Frames: []trace.Frame{
		{Step: 0, Verdict: trace.Blind}, {Step: 1, Verdict: trace.Same},
		{
			Step: 1, Name: "after the last step", Verdict: trace.Differs, Reason: "a dialog came", Screenshot: final,
			Expected: "e.png", Actual: "a.png", Diff: "a.png", Boxes: []trace.Box{{X: 205, Y: 105, Width: 90, Height: 50}},
		},
	}}, map[string][]byte{"e.png": viewertest.Picture(green), "a.png": viewertest.Picture(red)})
	page := open(t, export(t, run.End()))

	page.shows("header", "Replay fails at step 1")
	page.shows(".callout", "after the last step: a dialog came")
	page.shows(".legend", "Where the replay differs")
	for name, c := range map[string]color.RGBA{"Expected": green, "Actual": red} {
		page.seesIn(name, 250, 130, c)
		page.seesIn(name, 250, 100, marker)
	}
	page.click("button", "Zoom in")
	page.seesIn("Actual", 320, 108, marker) // the box is now in the middle, three times as large
	page.click("button", "Difference")
	page.shows(".legend", "Masked")
	page.click("button", "Seconds later")
	page.sees(50, 50, viewertest.Width, green)
}

func TestFailedLogCheckOpensWithTheReplaysOwnLog(t *testing.T) {
	run := viewertest.Start(t, "Order")
	run.Step("I order.", press)
	run.Step("I confirm.", press)
	_, _ = run.Stdout.Write([]byte("ordered 3\n"))
	run.Replayed(trace.Report{
		Frames: []trace.Frame{{Step: 0, Verdict: trace.Same}, {Step: 1, Verdict: trace.Same}, {Step: 2, Verdict: trace.Same}},
		Checks: []trace.Check{{Name: "the log matches `ordered 3`", Verdict: trace.Differs, Reason: "nothing in it does"}},
	}, map[string][]byte{trace.StdoutFile: []byte("ordered 4 " + viewertest.Markup)})
	run.End()
	page := open(t, serve(t, run.Dir))

	page.shows("header", "Replay fails 1 check")
	page.shows("[role=tab][aria-selected=true]", "Replay")
	page.shows(".callout", "Expected that the log matches `ordered 3`, but nothing in it does.")
	page.click(".callout button", "The replay's output")
	page.shows("[aria-pressed=true]", "Of the replay")
	page.shows("pre", "ordered 4 "+viewertest.Markup)
	page.click("button", "Of the recording")
	page.shows("pre", "ordered 3")
	page.click("[role=tab]", "Step")
	page.shows(".callout", "Expected that the log matches")
}

func TestRunTabHasTheConditionsAndNotices(t *testing.T) {
	for want, conditions := range map[string]trace.Conditions{
		"TimevirtualDate2031-05-06 07:08:00 UTCSeed18446744073709551615": {
			Time: trace.VirtualTime, Date: time.Date(2031, 5, 6, 7, 8, 0, 0, time.UTC), Seed: 1<<64 - 1,
		},
		"Timereal: the sandbox has a network": {Time: trace.RealTime, Reason: "the sandbox has a network"},
	} {
		run := viewertest.Start(t, "Play")
		run.Run.Conditions, run.Run.Notices = conditions, []string{"It never blocks. " + viewertest.Markup}
		page := open(t, export(t, run.End()))
		page.shows("header", string(conditions.Time)+" time")
		page.click("header button", "1 notice")
		page.shows(".callout", "It never blocks. "+viewertest.Markup)
		page.shows(".facts", want)
	}
}

func TestRunOfTheFirstFormatOpens(t *testing.T) {
	page := open(t, serve(t, filepath.Join(testenv.Root(), "internal/apps/testdata/v1"))+"#1")
	page.shows("header", "Succeeded")
	page.until(`document.querySelector(".frame img").naturalWidth > 0`)
	page.click("[role=tab]", "Run")
	page.shows(".facts", "Timereal")
}

func TestLogPaneCanBeEnlarged(t *testing.T) {
	run := viewertest.Start(t, "Log")
	run.Step("", press)
	page := open(t, export(t, run.End()))
	page.click("[role=tab]", "Output")
	height := `document.querySelector(".pane").clientHeight`
	page.until(height + " < 250")

	edge := page.box(finder("[role=separator]", ""))
	page.do(
		chromedp.MouseEvent(input.DispatchMouseEventTypeMousePressed, edge.X+200, edge.Y+4, chromedp.ButtonLeft),
		chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, edge.X+200, 400, chromedp.ButtonLeft),
		chromedp.MouseEvent(input.DispatchMouseEventTypeMouseReleased, edge.X+200, 400, chromedp.ButtonLeft))
	page.until(height + " > 400")
	page.click(`[aria-label="Enlarge the tabs"]`, "")
	page.until(height + " > 750")
	page.press("l")
	page.sees(50, 50, viewertest.Width, viewertest.Shade(0))
}

func TestFilterFindsTheWordsThatTheListShows(t *testing.T) {
	run := viewertest.Start(t, "Filter")
	run.Step("one", `{"type":"press","keys":["Return"]}`)
	run.Step("two", `{"type":"hold","keys":["Left"],"ms":1500}`)
	run.Step("three", `{"type":"drag","path":[{"x":1,"y":2},{"x":333,"y":222}]}`)
	run.Differs(3, red)
	page := open(t, export(t, run.End()))
	for _, c := range [][2]string{{"enter", "one"}, {"1.5 s", "two"}, {"to 333, 222", "three"}, {"start", "Start"}, {"replay differs", "three"}, {"return", "one"}} {
		page.press("/" + kb.Escape + "/" + c[0])
		page.until(`document.querySelectorAll("[role=option]").length === 1 && ` + finder("[role=option]", c[1]))
		page.press(kb.Enter)
	}
}
