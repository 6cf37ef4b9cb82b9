package session

import (
	"bytes"
	"context"
	"errors"
	"image"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/imagediff"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err, agentbox.Hints(err))
	}
}

// start runs a folder that has mover and the given files in a real sandbox.
func start(t *testing.T, files map[string]string, env ...string) *Session {
	t.Helper()
	return startIn(t, Sandbox{Pool: testenv.Pool(t, agentbox.Config{}), Env: env}, files)
}

func startIn(t *testing.T, box Sandbox, files map[string]string) *Session {
	t.Helper()
	mover, err := os.ReadFile(testenv.Program(t, "examples/mover"))
	must(t, err)
	files["mover"] = string(mover)
	a, err := Load(folder(t, files))
	must(t, err)
	box.WindowTimeout = 2 * time.Minute
	s, err := Start(t.Context(), Options{Sandbox: box, App: a, Root: t.TempDir()})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close(trace.Failed, "")) })
	return s
}

func do(t *testing.T, s *Session, a action.Action) trace.Step {
	t.Helper()
	step, err := s.Do(t.Context(), trace.Step{Action: &a})
	must(t, err)
	return step
}

func finish(t *testing.T, s *Session, err error) *trace.Trace {
	t.Helper()
	must(t, s.Close(s.Outcome(err)))
	run, err := trace.Open(s.Trace.Dir)
	must(t, err)
	return run
}

const plainMover = `{"command": "mover", "gl": false}`

// TestPhase1 is the bare proof of the environment, which `make phase1` runs.
func TestPhase1(t *testing.T) {
	t.Parallel()
	s := start(t, map[string]string{ManifestFile: plainMover})
	character := func(when string) image.Point {
		_, png := s.Screen()
		screen, err := imagediff.Decode(png)
		must(t, err)
		centre, pixels := imagediff.Centroid(screen, screen.Rect, 0xff8800)
		if t.Logf("%s, the character's centroid is at %v", when, centre); pixels == 0 {
			t.Fatal("the character is not on the screen")
		}
		return centre
	}
	first := character("at the start")
	do(t, s, action.Action{Type: action.Wait, MS: 500})
	idle := character("after 500 ms without input")
	do(t, s, action.Action{Type: action.Hold, Keys: []string{"Right"}, MS: 500})
	moved := character("after 500 ms of Right")
	if idle != first || moved.X <= idle.X || moved.Y != idle.Y {
		t.Error("it must stay put without input, and move right under it")
	}
}

func TestApplicationWritesInItsFolderAndLeavesTheOriginal(t *testing.T) {
	t.Parallel()
	s := start(t, map[string]string{
		ManifestFile: `{"command": "run", "args": ["two words"], "env": {"A": "manifest", "B": "manifest"}, "screen": "320x200", "gl": false,
			"files": {".game/save": "saves/one"}, "collect": ["level", "~/.game", "logs/**/*.txt", "absent"]}`,
		"run":       "#!/bin/sh\necho \"$1 $A $B $TOKEN\"; echo 2 >level; echo more >>~/.game/save; mkdir -p logs/a; : >'logs/a/b c.txt'; exec ./mover",
		"level":     "1\n",
		"saves/one": "saved\n",
	}, "B=flag", "TOKEN=open-sesame")
	do(t, s, action.Action{Type: action.TypeText, Text: "swordfish", Secret: "PASSWORD"})
	if step := do(t, s, action.Action{Type: action.TypeText, Text: "open-sesame"}); step.Action.Secret != "TOKEN" {
		t.Errorf("typing the value of TOKEN is stored as %v", step.Action)
	}
	do(t, s, action.Action{Type: action.Done, Success: true, Message: "I typed swordfish"})
	run := finish(t, s, nil)

	for name, want := range map[string]string{
		trace.StdoutFile: "two words manifest flag [redacted]\n", "files/level": "2\n", "files/.game/save": "saved\nmore\n", "files/logs/a/b c.txt": "",
	} {
		if got, err := run.ReadFile(name); err != nil || string(got) != want {
			t.Errorf("%s is %q, want %q: %v", name, got, want, err)
		}
	}
	if level, _ := os.ReadFile(filepath.Join(s.options.App.source, "level")); string(level) != "1\n" {
		t.Errorf("the original became %q", level)
	}
	if packages, _ := run.Packages(); run.Status != trace.Succeeded || run.Steps[1].After.Width != 320 || packages["xvfb"] == "" {
		t.Errorf("the run is %+v", run.Run)
	}
	must(t, filepath.WalkDir(run.Dir, func(name string, _ fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(name); bytes.Contains(data, []byte("open-sesame")) || bytes.Contains(data, []byte("swordfish")) {
			t.Errorf("%s has a secret", name)
		}
		return err
	}))
}

func TestCrashEndsAWaitAndExitingWithZeroDoesNot(t *testing.T) {
	t.Parallel()
	for code, crashes := range map[string]bool{"0": false, "3": true} {
		s := start(t, map[string]string{
			ManifestFile: `{"command": "run", "gl": false, "screen": "320x200", "time": "real"}`,
			"run":        "#!/bin/sh\nmkfifo quit; ./mover & read code <quit; echo last words >&2; kill $!; exit $code",
		})
		wait := action.Action{Type: action.Wait}
		if crashes {
			wait.MS = action.MaxMS
		}
		go func() { _, _ = s.Runner.Output(t.Context(), "sh", "-c", "sleep .2; echo "+code+" >quit") }()
		if !crashes {
			<-s.Exited()
		}
		_, err := s.Do(t.Context(), trace.Step{Action: &wait})
		run := finish(t, s, err)
		if errors.Is(err, ErrCrashed) != crashes || (run.Status == trace.Failed) != crashes || run.ExitCode == nil || !run.Steps[len(run.Steps)-1].After.Exited {
			t.Errorf("exit %s: the error is %v, and the run %+v", code, err, run.Run)
		}
		if crashes && !strings.Contains(run.Message, "last words") {
			t.Errorf("the message lacks the end of stderr: %s", run.Message)
		}
	}
}

func TestPersonTakesOverAndHandsBack(t *testing.T) {
	t.Parallel()
	s := start(t, map[string]string{ManifestFile: plainMover})
	down := action.Action{Type: action.KeyDown, Key: "Right"}
	if step := do(t, s, down); !step.Holding || !slices.Equal(step.After.HeldKeys, []string{"Right"}) {
		t.Errorf("after key_down, the step is %+v", step)
	}
	must(t, s.TakeOver(t.Context()))
	if screen, _ := s.Screen(); len(screen.HeldKeys) > 0 {
		t.Errorf("the person finds %v held", screen.HeldKeys)
	}
	short, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := s.Turn(short); err == nil {
		t.Error("the agent had a turn meanwhile")
	}
	must(t, s.Record(t.Context(), []SentStep{{Step: trace.Step{Action: &action.Action{Type: action.Click}}}}))
	must(t, s.HandBack(t.Context()))
	if step := do(t, s, down); step.Error != trace.Overtaken {
		t.Errorf("a decision from before the takeover gives %+v", step)
	}
	if step := do(t, s, action.Action{Type: action.Press, Keys: []string{"no such key"}}); step.Error == "" {
		t.Error("an invalid action was not refused")
	}
	do(t, s, down)

	var got []string
	for _, step := range finish(t, s, context.Canceled).Steps {
		if step.Performed() {
			got = append(got, string(step.Actor)+" "+step.Action.String())
		}
	}
	if want := []string{"agent key_down Right", "person key_up Right", "person click", "agent key_down Right"}; !slices.Equal(got, want) {
		t.Errorf("performed %q, want %q", got, want)
	}
}
