package mcpcmd_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/agentbox/agentbox/internal/apps/trace"
)

func TestCrashJustAfterReleaseFailsTheRun(t *testing.T) {
	c := newClient(t)
	check(t, os.WriteFile(filepath.Join(c.dir, "game/run"), []byte("#!/bin/sh\n./mover; sleep 2; exit 3"), 0o755))
	check(t, os.WriteFile(filepath.Join(c.dir, "game/agentbox.json"), []byte(`{"command": "run", "gl": false, "time": "virtual"}`), 0o644))
	c.overStdio("game:ro")
	c.succeeds("launch", `{"path":"."}`, "Mover")
	c.succeeds("act", `{"actions":[{"type":"press","keys":["q"]}]}`, "")
	c.fails("release", `{}`, "after the last step")
	if run, _ := c.recorded(); run.Status != trace.Failed || run.Final == nil {
		t.Errorf("the run is %+v", run)
	}
}
