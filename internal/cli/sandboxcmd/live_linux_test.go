package sandboxcmd_test

import (
	"bufio"
	"io"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/agentbox/agentbox/internal/testenv"
)

// startOnRepository starts a sandbox that is not kept on a new repository. Its script is given a line of input by proceed.
func startOnRepository(t *testing.T, home, script string) (cmd *exec.Cmd, output *bufio.Reader, proceed func()) {
	testenv.Need(t, "git")
	cmd = agentboxIn(t, home, "run", "shell", "--rm", "--", "sh", "-ec", script)
	hostShell(t, cmd.Dir, `git init -q; git config user.name Test; git config user.email test@localhost; git commit -q --allow-empty -m first`)
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	cmd.Stderr, cmd.SysProcAttr = cmd.Stdout, &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	return cmd, bufio.NewReader(stdout), func() { _, _ = io.WriteString(stdin, "\n") }
}

func hostShell(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func TestTheNextCommandFinishesForARunThatWasKilled(t *testing.T) {
	t.Parallel()
	home := testenv.Home(t)
	cmd, output, _ := startOnRepository(t, home, `echo ready; until [ -e stopped ]; do sleep 0.02; done
		git commit -q --allow-empty -m last; git init -q new; git -C new config core.fsmonitor evil; touch done; sleep 1000`)
	expect(t, output, "ready")
	_ = cmd.Process.Signal(syscall.SIGSTOP) // so that it sees nothing of what follows
	hostShell(t, cmd.Dir, `touch stopped; timeout 60 sh -c 'until [ -e done ]; do sleep 0.02; done'`)
	_ = cmd.Process.Kill()
	_ = cmd.Wait()

	next := agentboxIn(t, home, "history")
	next.Dir = cmd.Dir
	if out, err := next.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if got := hostShell(t, cmd.Dir, `git log -1 --format=%s; git -C new config core.fsmonitor || true`); got != "last\n" {
		t.Errorf("the user has %q", got)
	}
	if left, _ := filepath.Glob(home + "/state/live/*"); len(left) > 0 {
		t.Errorf("left %q", left)
	}
}

func TestCtrlZDoesNotLeaveAFolderUnwatched(t *testing.T) {
	t.Parallel()
	cmd, output, proceed := startOnRepository(t, testenv.Home(t), `echo ready; read _; echo went on`)
	defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	expect(t, output, "ready")
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGTSTP)
	expect(t, output, "not suspended")
	proceed()
	expect(t, output, "went on")
	if err := cmd.Wait(); err != nil {
		t.Error(err)
	}
}
