//go:build integration

// Package viewer_test drives the viewer's page in a real Chromium.
package viewer_test

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"os"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/agentbox/agentbox/internal/testenv"
)

const waitLimit = time.Minute

// A tab is a page in a browser of its own. An exception in it, or a breach of
// its content security policy, fails the test.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func open(t *testing.T, url string) *tab {
	t.Helper()
	program := testenv.Need(t, "chromium")
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, stop := chromedp.NewContext(context.Background(), chromedp.WithAllocatorOptions(options...))
	messages, read := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(read)
		for m, err := range messages {
			if err == nil && (m.IsException() || m.Source == "security") {
				t.Errorf("the page says: %s", m)
			}
		}
	}()
	t.Cleanup(func() { stop(); <-read })
	page := &tab{t, ctx}
	page.do(chromedp.EmulateViewport(1440, 900), chromedp.Navigate(url))
	return page
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	get(p, chromedp.Steps(steps...))
}

func get[T any](p *tab, action chromedp.Action[T]) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, waitLimit)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	if err != nil {
		p.t.Fatal(err)
	}
	return value
}

// press taps each key. Unlike chromedp.KeyEvent, and like a keyboard, it sends no
// character for a key that the page has handled.
func (p *tab) press(keys string) {
	p.t.Helper()
	for _, r := range keys {
		p.key(input.DispatchKeyEventTypeKeyDown, r)
		p.key(input.DispatchKeyEventTypeKeyUp, r)
	}
}

func (p *tab) key(event input.DispatchKeyEventType, r rune) {
	p.t.Helper()
	params := input.DispatchKeyEventParams{Type: event, Key: string(r), Text: string(r)}
	if key, ok := kb.Keys[r]; ok {
		params.Key, params.Code, params.Text, params.WindowsVirtualKeyCode = key.Key, key.Code, key.Text, key.Windows
		if key.Shift {
			params.Modifiers = int64(kb.ModifierShift)
		}
	}
	if _, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, params); err != nil {
		p.t.Fatal(err)
	}
}

// until waits for a JavaScript condition, looking once a frame.
func (p *tab) until(condition string) {
	p.t.Helper()
	script := fmt.Sprintf(`new Promise((done) => {
		const end = Date.now() + %d, look = () => (%s) ? done("") : Date.now() > end ? done("page: " + document.body.innerText) : requestAnimationFrame(look);
		look();
	})`, waitLimit.Milliseconds()/2, condition)
	if text := get(p, chromedp.Evaluate[string](script, chromedp.EvalAwaitPromise)); text != "" {
		p.t.Fatalf("never true: %s\n%.2000s", condition, text)
	}
}

// shows waits until a visible element that matches selector has text in it.
func (p *tab) shows(selector, text string) {
	p.t.Helper()
	p.until(finder(selector, text))
}

func finder(selector, text string) string {
	return fmt.Sprintf(`[...document.querySelectorAll(%q)].find((e) => e.checkVisibility() && e.textContent.includes(%q))`, selector, text)
}

// click clicks the middle of what shows finds.
func (p *tab) click(selector, text string) {
	p.t.Helper()
	p.shows(selector, text)
	box := p.box(finder(selector, text))
	p.do(chromedp.MouseClickXY(box.X+box.Width/2, box.Y+box.Height/2))
}

type box struct{ X, Y, Width, Height float64 }

func (p *tab) box(element string) box {
	p.t.Helper()
	return get(p, chromedp.Evaluate[box](`(({x, y, width, height}) => ({X: x, Y: y, Width: width, Height: height}))(`+element+`.getBoundingClientRect())`))
}

// at returns where a pixel of a screen of the given width is in the window.
func (p *tab) at(x, y, width int) (float64, float64) {
	p.t.Helper()
	frame := p.box(finder(".frame", ""))
	scale := frame.Width / float64(width)
	return frame.X + (float64(x)+0.5)*scale, frame.Y + (float64(y)+0.5)*scale
}

// look returns the window as a person would see it.
func (p *tab) look() image.Image {
	p.t.Helper()
	shot, err := png.Decode(bytes.NewReader(get(p, chromedp.CaptureScreenshot())))
	if err != nil {
		p.t.Fatal(err)
	}
	return shot
}

// sees waits until a pixel of the screen is painted in a colour.
func (p *tab) sees(x, y, width int, want color.RGBA) {
	p.t.Helper()
	p.shows(".frame", "")
	p.eventually(fmt.Sprintf("(%d, %d) is %v", x, y, want), func() bool {
		wx, wy := p.at(x, y, width)
		return color.RGBAModel.Convert(p.look().At(int(wx), int(wy))) == want
	})
}

// eventually waits for a condition on the picture. Each look waits for a frame.
func (p *tab) eventually(what string, condition func() bool) {
	p.t.Helper()
	for end := time.Now().Add(waitLimit); !condition(); {
		if time.Now().After(end) {
			p.t.Fatalf("never true: %s", what)
		}
	}
}
