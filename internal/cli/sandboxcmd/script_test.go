package sandboxcmd_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/agentbox/agentbox/internal/testenv"
)

func TestScripts(t *testing.T) { testenv.Scripts(t, testscript.Params{}) }

// These check with the host's git what the user would see.
func TestWorkspaceScripts(t *testing.T) {
	testenv.Need(t, "git")
	testenv.Scripts(t, testscript.Params{Dir: "testdata/workspace", Setup: func(env *testscript.Env) error {
		home := filepath.Join(env.WorkDir, "home")
		env.Setenv("HOME", home)
		if err := os.MkdirAll(home, 0o755); err != nil {
			return err
		}
		return os.WriteFile(home+"/.gitconfig", []byte(`[user]
			name = Test
			email = test@localhost
			[init]
			defaultBranch = main
			[protocol "file"]
			allow = always
			[core]
			excludesFile = ~/ignored
		`), 0o644)
	}})
}
