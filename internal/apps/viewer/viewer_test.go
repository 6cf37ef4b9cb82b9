package viewer_test

import (
	"bytes"
	"image"
	"image/color"
	"image/draw"
	"image/gif"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/apps/viewer"
	"github.com/agentbox/agentbox/internal/apps/viewer/viewertest"
)

const press = `{"type":"press","keys":["Return"]}`

func export(t *testing.T, run *trace.Trace) string {
	t.Helper()
	var page strings.Builder
	if err := viewer.WriteHTML(&page, run); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

func TestExportKeepsTextAsTextAndEachPictureOnce(t *testing.T) {
	run := viewertest.Start(t, viewertest.Markup)
	for range 12 {
		run.Step(viewertest.Markup, press)
	}
	_, _ = run.Stderr.Write([]byte("\x1b[31mred\x1b[0m\r\nbell\a\xff"))
	run.Run.Manifest = []byte(`{"env":{"LICENCE":"hunter2"}}`)
	run.Differs(3, viewertest.Shade(1))
	page := export(t, run.End())

	if got := strings.Count(page, `<script type="text/plain"`); got != 5 {
		t.Errorf("the page holds %d pictures, want the 5 that differ", got)
	}
	for _, unwanted := range []string{"<img src=x", run.Dir, "hunter2"} {
		if strings.Contains(page, unwanted) {
			t.Errorf("the page has %q", unwanted)
		}
	}
	if want := `"stderr":"red\nbell\\a�"`; !strings.Contains(page, want) {
		t.Errorf("the page lacks %s", want)
	}
}

func TestOnlyPicturesInsideTheRunAreGivenOut(t *testing.T) {
	run := viewertest.Start(t, "task")
	run.Step("", press)
	saved := run.End()
	inside := filepath.Join(run.Dir, "screenshots", "0002.png")
	outside := filepath.Join(run.Dir, "..", "private.png")
	if err := os.Rename(inside, outside); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(outside, inside); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]int{
		"screenshots%2F0001.png": 200, "screenshots%2F0002.png": 404, "..%2Fprivate.png": 404, "run.json": 404,
	} {
		w := httptest.NewRecorder()
		viewer.New(run.Dir, nil).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/image/"+name, nil))
		if w.Code != want {
			t.Errorf("%s: got %d, want %d", name, w.Code, want)
		}
	}
	if got := strings.Count(export(t, saved), `<script type="text/plain"`); got != 1 {
		t.Errorf("the export holds %d pictures, want the one that is inside", got)
	}
}

func TestPageIsSentOnlyTheNewSteps(t *testing.T) {
	run := viewertest.Start(t, "task")
	run.Step("first", press)
	server := httptest.NewServer(viewer.New(run.Dir, nil))
	defer server.Close()
	conn, _, err := websocket.Dial(t.Context(), server.URL+"/updates?known=1", nil) //nolint:bodyclose // Dial does
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.CloseNow() }()
	run.Step("second", press)
	run.End()

	var (
		news struct {
			Run   trace.Run
			Steps []trace.Step
		}
		messages []string
	)
	for news.Run.FinishedAt.IsZero() && wsjson.Read(t.Context(), conn, &news) == nil {
		for _, step := range news.Steps {
			messages = append(messages, step.Message)
		}
	}
	if len(messages) != 1 || messages[0] != "second" || news.Run.Status != trace.Succeeded {
		t.Errorf("got steps %q and status %s", messages, news.Run.Status)
	}
}

func TestGIFShowsEachStepWithItsClick(t *testing.T) {
	run := viewertest.Start(t, "task")
	run.Step("Click it.", `{"type":"click","x":100,"y":50}`)
	run.Step("Confirm.", press)
	var out bytes.Buffer
	if err := viewer.WriteGIF(t.Context(), &out, run.End()); err != nil {
		t.Fatal(err)
	}
	g, err := gif.DecodeAll(&out)
	if err != nil || len(g.Image) != 3 || g.LoopCount != 0 {
		t.Fatalf("want 3 frames that loop: %v", err)
	}
	shown := image.NewRGBA(g.Image[0].Rect)
	for i, frame := range g.Image {
		draw.Draw(shown, shown.Rect, frame, image.Point{}, draw.Over)
		atClick := viewertest.Shade(i)
		if i == 0 {
			atClick = color.RGBA{0xff, 0x3d, 0x81, 0xff}
		}
		if shown.At(300, 300) != viewertest.Shade(i) || shown.At(100, 50) != atClick {
			t.Errorf("frame %d is %v, and %v at the click", i, shown.At(300, 300), shown.At(100, 50))
		}
	}
}
