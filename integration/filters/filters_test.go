//go:build integration

// Package filters tests the agentbox program on repositories that use the real Git LFS and git-crypt.
package filters

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/agentbox/agentbox/internal/testenv"
)

const settings = "[user]\nname = a\nemail = a@example.com\n[init]\ndefaultBranch = main\n"

func TestScripts(t *testing.T) {
	testenv.Need(t, "git-crypt")
	lfs := testenv.Need(t, "git-lfs")
	testenv.Scripts(t, testscript.Params{Setup: func(env *testscript.Env) error {
		config := filepath.Join(env.WorkDir, "gitconfig")
		env.Setenv("GIT_CONFIG_GLOBAL", config)
		env.Setenv("GIT_LFS", lfs)
		return os.WriteFile(config, []byte(settings), 0o644)
	}})
}
