package sandboxcmd_test

import (
	"bufio"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agentbox/agentbox/internal/testenv"
)

const shortLease = 3 * time.Second

// unpackImage does the slow part of a first start, which a short lease has no time for.
func unpackImage(t *testing.T) {
	t.Helper()
	if out, err := agentboxIn(t, testenv.Home(t), "run", "shell", "--rm", "--", "true").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

// startWaiting starts a command under a short default lease, and returns once it
// waits for a line of input. It then prints "done".
func startWaiting(t *testing.T, home string, args ...string) (*exec.Cmd, io.Writer, *bufio.Reader) {
	t.Helper()
	unpackImage(t)
	cmd := agentboxIn(t, home, append(args, "--", "sh", "-c", "echo ready; read _; echo done")...)
	cmd.Env, cmd.Stderr = append(cmd.Env, "AGENTBOX_LEASE="+shortLease.String()), t.Output()
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		_ = agentboxIn(t, home, "rm", "--all", "--force").Run()
	})
	lines := bufio.NewReader(stdout)
	expect(t, lines, "ready")
	return cmd, stdin, lines
}

func TestTheDefaultLeaseOutlastsAStoppedCommand(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"--rm", "--name=kept"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			home := testenv.Home(t)
			cmd, stdin, lines := startWaiting(t, home, "run", "shell", mode)
			_ = cmd.Process.Signal(syscall.SIGSTOP)
			time.Sleep(shortLease + 1500*time.Millisecond) // the guest and a sweep allow a second more
			if out, err := agentboxIn(t, home, "run", "shell", "--rm", "--", "true").CombinedOutput(); err != nil {
				t.Fatalf("the command that sweeps: %v: %s", err, out)
			}
			_ = cmd.Process.Signal(syscall.SIGCONT)
			_, _ = io.WriteString(stdin, "\n")
			expect(t, lines, "done")
			if err := cmd.Wait(); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestTheDefaultLeaseExpiresOnceItsExecIsKilled(t *testing.T) {
	t.Parallel()
	home := testenv.Home(t)
	first, stdin, _ := startWaiting(t, home, "run", "shell", "--name=kept")
	second, _, _ := startWaiting(t, home, "exec", "-i", "kept") // which keeps it running until it expires
	_, _ = io.WriteString(stdin, "\n")
	_ = first.Wait()
	leased := func() bool {
		records, _ := filepath.Glob(home + "/state/leases/*.json")
		return len(records) > 0
	}
	if time.Sleep(shortLease + 500*time.Millisecond); !leased() {
		t.Fatal("the lease expired under a running exec")
	}
	_ = second.Process.Kill()
	for began := time.Now(); leased(); time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			t.Fatal("the lease goes on")
		}
	}
}

func TestAnExplicitLeaseEndsABusyCommandAfterSIGTERM(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"--rm", "--name=kept"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			home := testenv.Home(t)
			unpackImage(t)
			cmd := agentboxIn(t, home, "run", "shell", mode, "--lease=6s", "--", "sh", "-c", `trap 'echo saved; exit 0' TERM; sleep 100 & wait`)
			out, _ := cmd.CombinedOutput()
			if cmd.ProcessState.ExitCode() != 124 || !strings.Contains(string(out), "saved\n") || !strings.Contains(string(out), "the lease expired") {
				t.Errorf("%v: %s", cmd.ProcessState, out)
			}
			_ = agentboxIn(t, home, "rm", "--all", "--force").Run()
		})
	}
}
