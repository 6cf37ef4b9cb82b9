package taskcmd_test

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/agentbox/agentbox/internal/testenv"
)

func TestScripts(t *testing.T) {
	testenv.Need(t, "git")
	mover := testenv.Program(t, "examples/mover")
	testenv.Scripts(t, testscript.Params{Setup: func(env *testscript.Env) error {
		env.Vars = append(env.Vars, "MOVER="+mover, "GIT_AUTHOR_NAME=t", "GIT_AUTHOR_EMAIL=t@localhost", "GIT_COMMITTER_NAME=t", "GIT_COMMITTER_EMAIL=t@localhost")
		return nil
	}})
}
