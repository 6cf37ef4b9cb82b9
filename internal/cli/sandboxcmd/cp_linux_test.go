package sandboxcmd_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/agentbox/agentbox/internal/testenv"
)

func TestACopyInThatIsInterruptedLeavesTheOldFile(t *testing.T) {
	home := testenv.Home(t)
	agentbox := func(args ...string) *exec.Cmd {
		cmd := exec.Command(testenv.Program(t, "cmd/agentbox"), args...)
		cmd.Dir, cmd.Env = filepath.Dir(home), append(os.Environ(), "AGENTBOX_HOME="+home)
		return cmd
	}
	run := func(args ...string) string {
		t.Helper()
		out, err := agentbox(args...).Output()
		if err != nil {
			t.Fatalf("%s: %v", args, err)
		}
		return string(out)
	}
	run("create", "shell", "--name", "dev")
	defer run("rm", "--force", "dev")
	run("exec", "dev", "sh", "-c", "echo old >/tmp/file")
	for _, signal := range []os.Signal{syscall.SIGINT, syscall.SIGKILL} {
		cp := agentbox("cp", "/dev/stdin", "dev:/tmp/file")
		source, _ := cp.StdinPipe()
		if err := cp.Start(); err != nil {
			t.Fatal(err)
		}
		_, _ = source.Write(make([]byte, 24<<20)) // more than the buffers on the way hold
		_ = cp.Process.Signal(signal)
		if err := cp.Wait(); err == nil {
			t.Errorf("%v: cp succeeded", signal)
		}
		if got := run("exec", "dev", "sh", "-c", "ls -A /tmp; head -c 9 /tmp/file"); got != "file\nold\n" {
			t.Errorf("%v: the sandbox has %q", signal, got)
		}
	}
}
