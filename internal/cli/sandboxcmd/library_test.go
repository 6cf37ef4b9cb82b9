package sandboxcmd_test

import (
	"os"
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
)

func TestNoCommandDeletesAGoProgramsKeptSandbox(t *testing.T) {
	home := testenv.Home(t)
	pool := testenv.Pool(t, agentbox.Config{Home: home})
	t.Cleanup(func() { _ = pool.Remove(t.Context(), "dev") })
	request := agentbox.Request{Keep: "dev"}
	lease := testenv.Acquire(t, pool, request)
	testenv.Sh(t, lease.Runner(), "echo mine >note")
	for range 2 { // leased, and then released
		for _, command := range []string{"create shell --name dev", "run shell --name dev -- true", "run shell --rm --name dev -- true"} {
			cmd := agentboxIn(t, home, strings.Fields(command)...)
			if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 2 || !strings.Contains(string(out), "Go package") {
				t.Errorf("%s: %v: %s", command, cmd.ProcessState, out)
			}
		}
		for _, command := range []string{"rm --force dev", "prune --force"} {
			// This is all that a create leaves if it is killed at once.
			if err := os.MkdirAll(home+"/state/sandboxes/dev", 0o700); err != nil {
				t.Fatal(err)
			}
			if out, err := agentboxIn(t, home, strings.Fields(command)...).CombinedOutput(); err != nil {
				t.Errorf("%s: %v: %s", command, err, out)
			}
		}
		if err := lease.Release(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if got := testenv.Sh(t, testenv.Acquire(t, pool, request).Runner(), "cat note"); strings.TrimSpace(got) != "mine" {
		t.Errorf("its file holds %q", got)
	}
}
