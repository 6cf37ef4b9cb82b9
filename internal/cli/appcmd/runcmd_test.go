package appcmd_test

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/testenv"
)

func TestScripts(t *testing.T) {
	t.Parallel()
	mover, caret := testenv.Program(t, "examples/mover"), testenv.Program(t, "internal/cli/appcmd/testdata/caret")
	testenv.Scripts(t, testscript.Params{Setup: func(env *testscript.Env) error {
		env.Setenv("CARET", caret)
		env.Setenv("MOVER", mover)
		return nil
	}})
}

// The verdicts must be the same on either clock.
func TestScriptsOnBothClocks(t *testing.T) {
	t.Parallel()
	mover := testenv.Program(t, "examples/mover")
	for _, clock := range []trace.TimeMode{trace.VirtualTime, trace.RealTime} {
		t.Run(string(clock), func(t *testing.T) {
			t.Parallel()
			isClock := func(name string) (bool, error) { return name == string(clock), nil }
			testenv.Scripts(t, testscript.Params{Dir: "testdata/clocks", Condition: isClock, Setup: func(env *testscript.Env) error {
				env.Setenv("MOVER", mover)
				env.Setenv("TIME", string(clock))
				return nil
			}})
		})
	}
}

func TestSignalLeavesNothingButAnInterruptedRun(t *testing.T) {
	t.Parallel()
	for signal, status := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGTERM: 130, syscall.SIGKILL: -1} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			dir, home := t.TempDir(), testenv.Home(t)
			marker := fmt.Sprintf("marker-%d-%d", os.Getpid(), signal)
			mover, err := os.ReadFile(testenv.Program(t, "examples/mover"))
			must(t, err)
			for name, content := range map[string]string{
				"mover":         string(mover),
				"run":           "#!/bin/bash\n(exec -a " + marker + " sleep 999) &\nexec ./mover",
				"agentbox.json": `{"command": "run", "gl": false, "screen": "320x200"}`,
				"script":        `{"type":"key_down","key":"Right"}` + "\n" + `{"type":"wait","ms":600000}`,
			} {
				must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o755))
			}
			cmd := exec.CommandContext(t.Context(), testenv.Program(t, "cmd/agentbox"), "run", ".", "--script", "script")
			cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, append(os.Environ(), "AGENTBOX_HOME="+home), &syscall.SysProcAttr{Setpgid: true}
			stderr, err := cmd.StderrPipe()
			must(t, err)
			must(t, cmd.Start())
			for lines := bufio.NewScanner(stderr); lines.Scan() && !strings.Contains(lines.Text(), "key_down"); {
				t.Log(lines.Text())
			}
			scratch := func() bool {
				found, _ := filepath.Glob(filepath.Join(home, "state", "*", "*", "*"))
				return len(found) > 0
			}
			eventually(t, "the application runs in a sandbox", func() bool { return running(marker) && scratch() })

			target := cmd.Process.Pid
			if signal == syscall.SIGINT {
				target = -target // as a terminal sends it
			}
			must(t, syscall.Kill(target, signal))
			if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != status {
				t.Errorf("it ended with %v", cmd.ProcessState)
			}
			eventually(t, "the application is gone", func() bool { return !running(marker) })
			eventually(t, "the sandbox's folder is gone", func() bool { return !scratch() })
			if mounts, _ := os.ReadFile("/proc/self/mountinfo"); bytes.Contains(mounts, []byte(home)) || bytes.Contains(mounts, []byte(dir)) {
				t.Errorf("a mount is left:\n%s", mounts)
			}
			run, err := trace.Find(filepath.Join(dir, trace.Root), "latest")
			must(t, err)
			final := run.Steps[len(run.Steps)-1].After
			if run.Status != trace.Interrupted || final == nil || signal != syscall.SIGKILL && len(final.HeldKeys) > 0 {
				t.Errorf("the run is %s, and ends with %+v", run.Status, final)
			}
		})
	}
}

// running reports whether a process of this machine has the given name.
func running(name string) bool {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if args, _ := os.ReadFile(file); bytes.HasPrefix(args, []byte(name+"\x00")) {
			return true
		}
	}
	return false
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never saw that ", what)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
