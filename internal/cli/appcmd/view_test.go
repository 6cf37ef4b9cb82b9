package appcmd

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/apps/viewer/viewertest"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
	"github.com/agentbox/agentbox/internal/testenv"
)

func TestViewScripts(t *testing.T) {
	run := viewertest.Start(t, "Click the lamp")
	run.Step("There it is.", `{"type":"click","x":10,"y":20}`)
	run.End()
	testenv.Scripts(t, testscript.Params{Dir: "testdata/view", Setup: func(env *testscript.Env) error {
		return os.CopyFS(filepath.Join(env.WorkDir, "saved"), os.DirFS(run.Dir))
	}})
}

func TestRunIsNotRecordedWhereTheSandboxCanReachIt(t *testing.T) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil || os.Mkdir(top+"/project", 0o700) != nil || os.Symlink("project", top+"/link") != nil {
		t.Fatal("cannot make the folders")
	}
	t.Chdir(top + "/link")
	for folder, want := range map[string]string{top: "/state/runs", top + "/project": "/state/runs", top + "/pro": trace.Root} {
		if got := runsRoot(home.Dirs{State: "/state"}, []workspace.Folder{{Path: folder}}); got != want {
			t.Errorf("sharing %s: got %s, want %s", folder, got, want)
		}
	}
}
