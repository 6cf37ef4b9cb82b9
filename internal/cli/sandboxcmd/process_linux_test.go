package sandboxcmd_test

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/agentbox/agentbox/internal/testenv"
)

func agentboxIn(t *testing.T, home string, args ...string) *exec.Cmd {
	cmd := exec.Command(testenv.Program(t, "cmd/agentbox"), args...)
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "AGENTBOX_HOME="+home)
	return cmd
}

// expect reads until a line holds want.
func expect(t *testing.T, lines *bufio.Reader, want string) {
	t.Helper()
	for seen := ""; !strings.Contains(seen, want); {
		line, err := lines.ReadString('\n')
		if seen += line; err != nil {
			t.Fatalf("waiting for %q, got %q: %v", want, seen, err)
		}
	}
}

// alive returns the command lines that hold text.
func alive(text string) (found []string) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if line, _ := os.ReadFile(file); bytes.Contains(line, []byte(text)) {
			found = append(found, string(line))
		}
	}
	return found
}

func TestNoSignalLeavesAnythingRunning(t *testing.T) {
	for name, c := range map[string]struct {
		signal syscall.Signal
		mode   string
	}{
		"SIGINT": {syscall.SIGINT, "--rm"}, "SIGTERM": {syscall.SIGTERM, "--rm"}, "SIGKILL": {syscall.SIGKILL, "--rm"},
		"SIGKILL of a kept one": {syscall.SIGKILL, "--name=kept"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			home := testenv.Home(t)
			cmd := agentboxIn(t, home, "run", "shell", c.mode, "--", "sh", "-c",
				`trap 'echo caught; exit' INT TERM; setsid sh -c 'sleep 1000; :' "$0" & echo ready; wait`, home)
			stdout, _ := cmd.StdoutPipe()
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			lines := bufio.NewReader(stdout)
			expect(t, lines, "ready")
			_ = cmd.Process.Signal(c.signal)
			if c.signal != syscall.SIGKILL {
				expect(t, lines, "caught")
			}
			if _ = cmd.Wait(); c.signal != syscall.SIGKILL && cmd.ProcessState.ExitCode() != 130 {
				t.Errorf("ended with %v", cmd.ProcessState)
			}
			for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
				folders, _ := filepath.Glob(home + "/state/local/*")
				if processes := alive(home); len(processes) == 0 && (len(folders) == 0) == (c.mode == "--rm") {
					break
				} else if time.Since(began) > time.Minute {
					t.Fatalf("left %q and %q", processes, folders)
				}
			}
			if out, err := agentboxIn(t, home, "rm", "--all").CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
}

func TestASignalThatComesTwiceStillRemovesTheSandbox(t *testing.T) {
	home := testenv.Home(t)
	cmd := agentboxIn(t, home, "run", "shell", "--rm", "--name", "brief", "--", "sh", "-c", `trap 'echo caught; read _; exit' TERM; echo ready; sleep 1000 & wait`)
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewReader(stdout)
	expect(t, lines, "ready")
	_ = cmd.Process.Signal(syscall.SIGTERM)
	first := time.Now()
	expect(t, lines, "caught")
	if time.Since(first) < 50*time.Millisecond { // or else the machine is too busy to send an echo in time
		_ = cmd.Process.Signal(syscall.SIGTERM)
	}
	stdin.Close()
	_ = cmd.Wait()
	if left, _ := os.ReadDir(home + "/state/sandboxes"); len(left) > 0 {
		t.Errorf("ended with %v, and left %v", cmd.ProcessState, left)
	}
}

func TestAJobInTheBackgroundLeavesTheTerminalAlone(t *testing.T) {
	cmd := agentboxIn(t, testenv.Home(t))
	cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-mc", `"$0" run shell --rm -- sh -c 'exit 7' & wait $!; s=$?; echo "status $s"; [ $s = 7 ] || kill -9 $!`, cmd.Path}
	terminal, err := pty.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	defer cmd.Wait() //nolint:errcheck // it has printed the status
	expect(t, bufio.NewReader(terminal), "status 7")
}

func TestCtrlCAtPrunesQuestionDeletesNothing(t *testing.T) {
	home := testenv.Home(t)
	if out, err := agentboxIn(t, home, "run", "shell", "--name", "old", "--", "true").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	cmd := agentboxIn(t, home, "prune", "--images")
	cmd.Env = append(cmd.Env, "AGENTBOX_IMAGES="+t.TempDir())
	terminal, err := pty.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	output := bufio.NewReader(terminal)
	_, _ = output.ReadString('?')
	_ = cmd.Process.Signal(syscall.SIGINT)
	rest, _ := io.ReadAll(output)
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 130 || bytes.Contains(rest, []byte("Removed")) {
		t.Errorf("ended with %v, after %q", cmd.ProcessState, rest)
	}
}

func TestAShellInATerminalGetsResizesAndCtrlC(t *testing.T) {
	cmd := agentboxIn(t, testenv.Home(t), "run", "shell", "--rm")
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 30, Cols: 100})
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	lines := bufio.NewReader(terminal)
	typed := func(text, want string) {
		t.Helper()
		_, _ = io.WriteString(terminal, text)
		expect(t, lines, want)
	}
	typed("echo $TERM $(stty size)\n", "xterm-256color 30 100")
	_ = pty.Setsize(terminal, &pty.Winsize{Rows: 40, Cols: 120})
	typed("until [ \"$(stty size)\" = '40 120' ]; do sleep 0.01; done; sh -c 'echo re\"\"sized; exec sleep 1000'\n", "resized")
	typed("\x03", "^C")
	typed("echo status $?; exit 7\n", "status 130")
	go io.Copy(io.Discard, lines) //nolint:errcheck // until the terminal closes
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 7 {
		t.Errorf("ended with %v", cmd.ProcessState)
	}
}
