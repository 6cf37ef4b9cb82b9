//go:build integration

// Package input proves the desktop's input by what real programs receive.
package input

import (
	"bufio"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/testenv"
)

// packages make one layer for all the tests.
var packages = []string{
	"alsa-utils", "chromium", "gir1.2-gtk-3.0", "godot3-runner", "libopenal1", "libsdl2-2.0-0", "python3-gi", "tk", "xterm",
}

// A probe is a program from testdata, on a desktop of its own. It reports what
// it receives, a line at a time.
type probe struct {
	t       *testing.T
	ctx     context.Context
	runner  *agentbox.Runner
	desktop *agentbox.Desktop
	window  agentbox.Window
	lines   chan string
}

func newDesktop(t *testing.T) *probe {
	p := &probe{t: t, lines: make(chan string, 10_000)}
	p.runner = testenv.Acquire(t, nil, agentbox.Request{
		Image:  agentbox.Image{Desktop: true, Packages: packages},
		Mounts: []agentbox.Mount{{Source: "testdata", Target: agentbox.DefaultDir, Access: agentbox.CopyOnWrite}},
	}).Runner()
	var cancel context.CancelFunc
	p.ctx, cancel = context.WithTimeout(t.Context(), 4*time.Minute)
	t.Cleanup(cancel)
	var err error
	p.desktop, err = p.runner.Desktop(p.ctx, agentbox.DesktopOptions{})
	p.check(err)
	return p
}

func start(t *testing.T, script string) *probe {
	p := newDesktop(t)
	output, w := io.Pipe()
	t.Cleanup(func() { w.Close() })
	go func() {
		lines := bufio.NewScanner(output)
		for lines.Buffer(nil, 1<<20); lines.Scan(); {
			p.lines <- strings.TrimSpace(lines.Text())
		}
	}()
	_, err := p.runner.Start(p.ctx, agentbox.Command{Args: []string{"sh", "-c", script}, Streams: agentbox.Streams{Stdout: w, Stderr: w}})
	p.check(err)
	p.window, err = p.desktop.WaitWindow(p.ctx, "Probe")
	p.check(err)
	p.observe()
	return p
}

func (p *probe) check(err error) {
	p.t.Helper()
	if err != nil {
		for len(p.lines) > 0 {
			p.t.Logf("%.200s", <-p.lines)
		}
		p.t.Fatal(err)
	}
}

func (p *probe) observe() agentbox.Observation {
	p.t.Helper()
	seen, err := p.desktop.Observe(p.ctx, agentbox.Settle{})
	p.check(err)
	return seen
}

func (p *probe) act(format string, args ...any) {
	p.t.Helper()
	a, err := action.Parse(fmt.Appendf(nil, format, args...))
	p.check(err)
	p.check(p.desktop.Act(p.ctx, a))
}

func (p *probe) press(keys ...string) {
	p.t.Helper()
	p.check(p.desktop.Act(p.ctx, action.Action{Type: action.Press, Keys: keys}))
}

func (p *probe) write(text string) {
	p.t.Helper()
	p.check(p.desktop.Act(p.ctx, action.Action{Type: action.TypeText, Text: text}))
}

// next returns the rest of the next line that starts with prefix.
func (p *probe) next(prefix string) string {
	p.t.Helper()
	var passed []string
	for timeout := time.After(time.Minute); ; {
		select {
		case line := <-p.lines:
			if rest, ok := strings.CutPrefix(line, prefix); ok {
				return strings.TrimSpace(rest)
			}
			passed = append(passed, line)
		case <-timeout:
			p.t.Fatalf("no %q came, only %.200q", prefix, passed)
		}
	}
}

// expect checks the next report of the kind that want's first word names.
func (p *probe) expect(format string, args ...any) {
	p.t.Helper()
	kind, want, _ := strings.Cut(fmt.Sprintf(format, args...), " ")
	if got := p.next(kind); got != want {
		p.t.Errorf("%s: got %q, want %q", kind, got, want)
	}
}

// received checks the text that the program has, which F4 reports and clears.
func (p *probe) received(want string) {
	p.t.Helper()
	p.press("F4")
	data, err := hex.DecodeString(p.next("text"))
	p.check(err)
	got, wanted := []rune(string(data)), []rune(want)
	for i := range max(len(got), len(wanted)) {
		if i >= min(len(got), len(wanted)) || got[i] != wanted[i] {
			p.t.Errorf("%d of %d characters came; from number %d on: got %.20q, want %.20q", len(got), len(wanted), i, string(got[i:]), string(wanted[i:]))
			return
		}
	}
}

const manyScripts = "The quick «brown» fox: ~!@#$%^&*()_+{}|<>?`-=[]\\;',./\" aa LL Grüße, ÉCOLE çà ¿ñ? Привет, мир! Γειά σου שלום مرحبا नमस्ते " +
	"สวัสดี 안녕 こんにちは 你好 €£¥©™→∑≠✓ 😀🚀👍🏽 e\u0301"

// distinct returns n characters that are on no keyboard, and all different.
func distinct(n int) string {
	var text []rune
	for i := range n {
		text = append(text, '一'+rune(i))
	}
	return string(text)
}

// typesAnyText checks typing, in the usual layout and in others.
func (p *probe) typesAnyText() {
	p.t.Helper()
	// More kinds of character than the keyboard has room for at once.
	for _, text := range []string{manyScripts, distinct(1500)} {
		p.write(text)
		p.received(text)
	}
	for _, layout := range []string{"de", "ru", "us"} {
		testenv.Sh(p.t, p.runner, `setxkbmap "$1"`, layout)
		p.write(manyScripts)
		p.received(manyScripts)
	}
}
