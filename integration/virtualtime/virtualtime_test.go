//go:build integration

// Package virtualtime runs Tk and C programs on the virtual clock, through the real CLI.
package virtualtime

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/agentbox/agentbox/internal/testenv"
)

func TestScripts(t *testing.T) {
	testenv.Scripts(t, testscript.Params{Setup: func(env *testscript.Env) error {
		env.Setenv("ROOT", testenv.Root())
		return nil
	}})
}
