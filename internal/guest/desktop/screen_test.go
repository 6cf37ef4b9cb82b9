package desktop_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/private"
	"github.com/agentbox/agentbox/internal/testenv"
)

func TestScreenshotsFollowThePixels(t *testing.T) {
	s := newFixture(t, small)
	p := s.show("Probe")
	first := must(s.Observe(s.ctx, agentbox.Settle{Limit: time.Minute}))(t)
	if first.Title != "Probe" || first.Moving || first.Width != 640 || first.Height != 470 {
		t.Errorf("title %q, moving %t, %dx%d", first.Title, first.Moving, first.Width, first.Height)
	}

	p.tell("paint 123456")
	if _, err := s.WaitChange(s.briefly(), first); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("drawing the same again counts as a change: %v", err)
	}
	go fmt.Fprintln(p.stdin, "paint fa8001")
	second := must(s.WaitChange(s.ctx, first))(t)
	p.expect("ok")
	before, after := must(png.Decode(bytes.NewReader(first.PNG)))(t), must(png.Decode(bytes.NewReader(second.PNG)))(t)
	patch := image.Rect(10, 20, 40, 60).Add(image.Pt(p.window.X, p.window.Y))
	for i := range 640 * 470 {
		at, want := image.Pt(i%640, i/640), before.At(i%640, i/640)
		if at.In(patch) {
			want = color.RGBA{0xfa, 0x80, 0x01, 0xff}
		}
		if got := after.At(at.X, at.Y); got != want {
			t.Fatalf("%v is %v, want %v", at, got, want)
		}
	}

	joined := must(s.runner.Desktop(s.ctx, agentbox.DesktopOptions{Existing: true}))(t)
	if whole := must(joined.Screenshot(s.ctx))(t); !bytes.Equal(whole.PNG, second.PNG) {
		t.Error("the picture that was sent in parts differs from one sent whole")
	}
	p.tell("paint 123456")
	if !bytes.Equal(s.withPixels().PNG, first.PNG) {
		t.Error("equal pixels gave other bytes")
	}
}

func TestSettling(t *testing.T) {
	s := newFixture(t, small)
	p := s.show("Probe")
	animate := func(how agentbox.Settle, frame func(int) string) (moving bool) {
		seen := make(chan agentbox.Observation)
		go func() {
			o, err := s.Observe(s.ctx, how)
			if err != nil {
				t.Error(err)
			}
			seen <- o
		}()
		for i := 0; ; i++ {
			select {
			case o := <-seen:
				return o.Moving
			case <-time.After(10 * time.Millisecond):
				p.tell(frame(i))
			}
		}
	}
	if animate(agentbox.Settle{Limit: time.Minute}, func(int) string { return "paint 123456" }) {
		t.Error("a program that draws the same picture for ever never settled")
	}
	if !animate(agentbox.Settle{Quiet: time.Second, Limit: 1500 * time.Millisecond}, func(i int) string { return fmt.Sprint("paint ", i) }) {
		t.Error("an animation settled")
	}
	p.tell("deaf")
	if !must(s.Observe(s.ctx, agentbox.Settle{Quiet: time.Millisecond, Limit: 300 * time.Millisecond}))(t).Moving {
		t.Error("the screen settled before the program had read its input")
	}
}

func TestWaitWindow(t *testing.T) {
	s := newFixture(t, agentbox.DesktopOptions{NoGL: true})
	notYet := func(title, why string) {
		t.Helper()
		if w, err := s.WaitWindow(s.briefly(), title); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("%s, but the wait ended with %+v, %v", why, w, err)
		}
	}
	notYet("", "there is no window")
	game := s.start("Game loader")
	notYet("", "the window is blank")
	must(s.Observe(s.ctx, agentbox.Settle{}))(t)
	game.tell("paint 123456")
	must(s.WaitWindow(s.ctx, ""))(t)
	notYet("Game", "the title is longer")

	s.show("Tips")
	game.tell("title Caf\xe9 \x1b[2J 60 fps")
	if w := must(s.WaitWindow(s.ctx, "Café * fps"))(t); !w.Focused || w.Width != 300 || w.Title != `Café \x1b[2J 60 fps` {
		t.Errorf("%+v", w)
	}
	s.act(`{"type":"type","text":"a"}`)
	game.expect("+k38 -k38")
	if open := must(s.Windows(s.ctx))(t); len(open) != 2 || open[1].Title != "Tips" || open[1].Focused {
		t.Errorf("windows: %+v", open)
	}
	if titles := must(private.Of(s.Desktop).Titles(s.ctx))(t); !slices.Contains(titles, "Game loader") || !slices.Contains(titles, "Tips") {
		t.Errorf("titles: %q", titles)
	}
}

func TestADesktopThatDiesSaysSoAndStartsAgain(t *testing.T) {
	s := newFixture(t, small)
	p := s.show("Probe")
	fmt.Fprintln(p.stdin, "glx")
	p.expect("glx false ok")
	if _, err := s.runner.Desktop(s.ctx, agentbox.DesktopOptions{Width: 800, Height: 600}); err == nil || !strings.Contains(err.Error(), "640x470 is running") {
		t.Errorf("asking for another size: %v", err)
	}

	testenv.Sh(t, s.runner, `for p in /proc/[0-9]*; do [ "$(cat $p/comm)" != Xvfb ] || kill -9 ${p#/proc/}; done`)
	if _, err := s.WaitWindow(s.ctx, "none"); err == nil || !strings.Contains(err.Error(), "the desktop has stopped: Xvfb was ended by SIGKILL") {
		t.Errorf("after the kill: %v", err)
	}
	if _, err := s.runner.Desktop(s.ctx, agentbox.DesktopOptions{Existing: true}); !errors.Is(err, agentbox.ErrNoDesktop) {
		t.Errorf("joining it: %v", err)
	}

	s.Desktop = must(s.runner.Desktop(s.ctx, agentbox.DesktopOptions{}))(t)
	p = s.show("Again")
	fmt.Fprintln(p.stdin, "glx")
	p.expect("glx true ok")
	if seen := s.withPixels(); seen.Width != 1280 || seen.Height != 800 {
		t.Errorf("the default screen is %dx%d", seen.Width, seen.Height)
	}
}

func TestAnImageWithoutADesktopIsNamed(t *testing.T) {
	_, err := testenv.Acquire(t, nil, agentbox.Request{}).Runner().Desktop(t.Context(), agentbox.DesktopOptions{})
	if !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "the image has no desktop") {
		t.Error(err)
	}
}

func TestAServerThatFailsIsQuotedAndASlowOneAwaited(t *testing.T) {
	runner := testenv.Acquire(t, nil, agentbox.Request{Image: agentbox.Image{Desktop: true}}).Runner()
	startWith := func(script string) error {
		testenv.Sh(t, runner.At("/usr/local/bin", agentbox.Root), `printf '#!/bin/sh\n%s\n' "$1" >Xvfb; chmod +x Xvfb`, script)
		_, err := runner.Desktop(t.Context(), small)
		return err
	}
	if err := startWith(`echo no screens found >&2; exit 1`); err == nil || !strings.Contains(err.Error(), "Xvfb exited with status 1\nno screens found") {
		t.Error(err)
	}
	// Openbox logs that it found no display, and the server starts only then.
	if err := startWith(`until grep -qs Failed /tmp/.openbox/openbox/openbox.log; do sleep .02; done; exec /usr/bin/Xvfb "$@"`); err != nil {
		t.Error(err)
	}
}
