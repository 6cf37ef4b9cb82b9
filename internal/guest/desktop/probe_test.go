package desktop_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/testenv"
)

// A fixture is a real desktop in a real sandbox.
type fixture struct {
	*agentbox.Desktop
	t      *testing.T
	ctx    context.Context
	runner *agentbox.Runner
}

var small = agentbox.DesktopOptions{Width: 640, Height: 470, NoGL: true}

func newFixture(t *testing.T, options agentbox.DesktopOptions) *fixture {
	probe := agentbox.Mount{Source: testenv.Program(t, "internal/guest/desktop/testdata/probe"), Target: "/opt/probe"}
	runner := testenv.Acquire(t, nil, agentbox.Request{Image: agentbox.Image{Desktop: true}, Mounts: []agentbox.Mount{probe}}).Runner()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return &fixture{must(runner.Desktop(ctx, options))(t), t, ctx, runner}
}

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func (s *fixture) act(actions ...string) {
	s.t.Helper()
	for _, text := range actions {
		if err := s.Act(s.ctx, must(action.Parse([]byte(text)))(s.t)); err != nil {
			s.t.Fatal(err)
		}
	}
}

func (s *fixture) withPixels() agentbox.Observation {
	s.t.Helper()
	return must(s.Screenshot(s.ctx))(s.t)
}

// briefly returns a context for a wait that is expected not to end.
func (s *fixture) briefly() context.Context {
	ctx, cancel := context.WithTimeout(s.ctx, 300*time.Millisecond)
	s.t.Cleanup(cancel)
	return ctx
}

// A probe is a running testdata/probe.
type probe struct {
	t      *testing.T
	stdin  io.Writer
	stdout *bufio.Scanner
	window agentbox.Window
}

// start starts a probe, whose window is still blank.
func (s *fixture) start(title string) *probe {
	input, stdin := io.Pipe()
	stdout, output := io.Pipe()
	context.AfterFunc(s.ctx, func() {
		stdin.Close()
		stdout.Close()
	})
	must(s.runner.Start(s.ctx, agentbox.Command{Args: []string{"/opt/probe"}, Streams: agentbox.Streams{Stdin: input, Stdout: output, Stderr: output}}))(s.t)
	p := &probe{t: s.t, stdin: stdin, stdout: bufio.NewScanner(stdout)}
	p.tell("title " + title)
	return p
}

// show starts a probe and waits until it is ready for input.
func (s *fixture) show(title string) *probe {
	p := s.start(title)
	for seen := s.withPixels(); seen.Title != title; {
		seen = must(s.WaitChange(s.ctx, seen))(s.t)
	}
	p.tell("paint 123456")
	p.window = must(s.WaitWindow(s.ctx, title))(s.t)
	return p
}

func (p *probe) tell(command string) {
	p.t.Helper()
	fmt.Fprintln(p.stdin, command)
	p.expect("ok")
}

// expect checks the probe's next lines, which are given with spaces between.
func (p *probe) expect(want string) {
	p.t.Helper()
	var got []string
	for len(got) < len(strings.Fields(want)) && p.stdout.Scan() {
		got = append(got, strings.Fields(p.stdout.Text())...)
	}
	if strings.Join(got, " ") != want {
		p.t.Fatalf("the probe got %s, want %s", got, want)
	}
}
