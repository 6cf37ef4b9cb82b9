//go:build integration

package viewer_test

import (
	"fmt"
	"image/color"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/agentbox/agentbox/internal/apps/viewer"
	"github.com/agentbox/agentbox/internal/apps/viewer/viewertest"
	"github.com/agentbox/agentbox/internal/web"
)

const (
	selected = `[role=option][aria-selected=true]`
	press    = `{"type":"press","keys":["ctrl","s"]}`
)

var (
	marker = color.RGBA{0xff, 0x3d, 0x81, 0xff}
	red    = color.RGBA{0xff, 0, 0, 0xff}
)

func serve(t *testing.T, dir string) string {
	server := httptest.NewServer(web.Guard("token", viewer.New(dir, nil)))
	t.Cleanup(server.Close)
	return server.URL + "/token/"
}

func TestExportedFileShowsTheWholeRun(t *testing.T) {
	run := viewertest.Start(t, viewertest.Markup)
	run.Step("I click "+viewertest.Markup, `{"type":"click","x":500,"y":100,"count":2}`)
	run.Step("I save.", press)
	run.Step("I drag.", `{"type":"drag","path":[{"x":100,"y":200},{"x":300,"y":200}]}`)
	_, _ = run.Stdout.Write([]byte("saved to " + viewertest.Markup))
	run.Network(map[string]any{"time": run.Run.StartedAt, "kind": "dns", "host": "telemetry.example", "reason": "no rule allows it"})
	run.Differs(2, red)
	url := export(t, run.End())
	if err := os.RemoveAll(run.Dir); err != nil {
		t.Fatal(err)
	}
	page := open(t, url)
	sees := func(x, y int, c color.RGBA) { t.Helper(); page.sees(x, y, viewertest.Width, c) }

	// It opens at what broke the replay.
	page.shows("header", "Replay fails at step 2")
	page.shows(".callout", "77 pixels differ")
	sees(50, 50, red)
	page.press("f")
	page.shows(".keys", "CtrlS")
	sees(50, 50, viewertest.Shade(1))

	page.press(kb.ArrowLeft)
	page.shows(".label", "Double-click")
	sees(500, 100, marker)
	page.press("m")
	sees(500, 100, viewertest.Shade(0))
	page.press("m")
	page.click("button", "After")
	sees(50, 50, viewertest.Shade(1))
	page.click("button", "Before")
	page.shows(".message", viewertest.Markup)
	page.shows("h1", viewertest.Markup)

	page.click("[role=option]", "I drag.")
	sees(150, 200, marker)
	page.press("2")
	page.click("button", "Of the recording")
	page.shows("pre", "saved to "+viewertest.Markup)
	page.click("[role=tab]", "Network")
	page.shows("tr", "denieddns telemetry.example")
	page.click("[role=tab]", "Replay")
	page.shows(".callout", "libfoo 1 is now 2")
	page.shows("tr", "25%")
	page.press("?")
	page.shows("dialog", "Next step")
	page.until(`document.title.endsWith("agentbox") && performance.getEntriesByType("resource").length === 0`)
}

func TestThousandStepsCostNoMoreThanTheRowsInSight(t *testing.T) {
	run := viewertest.Start(t, "A long run")
	for i := 1; i <= 1000; i++ {
		run.Step(fmt.Sprintf("Thought number %d.", i), press)
	}
	run.Differs(900, red)
	run.End()
	page := open(t, serve(t, run.Dir)+"#500")
	page.shows(selected, "number 500.")
	page.until(`document.querySelectorAll("*").length < 800 && performance.getEntriesByType("resource").length < 5`)

	for _, move := range [][2]string{
		{"j", "number 501."}, {kb.PageUp, "number 491."}, {"n", "number 900."}, {kb.End, "number 1000."}, {kb.Home, "Start"},
		{" ", "number 2."}, {"/number 77" + kb.Enter, "number 77."}, {kb.ArrowDown, "number 177."},
	} {
		page.press(move[0])
		page.shows(selected, move[1])
	}
	page.until(`location.hash === "#177"`)

	page.press("/" + kb.Escape)
	track := page.box(finder("[role=slider]", ""))
	page.do(chromedp.MouseClickXY(track.X+track.Width*0.755, track.Y+track.Height/2))
	page.shows(selected, "number 75")
	row := page.box(finder(selected, ""))
	if row.Y < 0 || row.Y > 900 {
		t.Errorf("the selected row is out of sight, at %v", row.Y)
	}
}

func TestPageFollowsARunThatGoesOn(t *testing.T) {
	run := viewertest.Start(t, "Going on")
	page := open(t, serve(t, run.Dir))
	page.shows("header", "Running")
	page.shows(".empty", "Waiting")
	run.Step("The first.", press)
	page.shows(selected, "The first.")
	run.Step("The second.", press)
	run.End()
	page.shows("header", "Succeeded")
	page.shows(selected, "The second.")
	page.sees(50, 50, viewertest.Width, viewertest.Shade(2))
}
