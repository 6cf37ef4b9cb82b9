//go:build integration

// Package virtualtime runs Tk and C programs on the virtual clock, through the real CLI.
package virtualtime

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/agentbox/agentbox/internal/sandboxtest"
)

func TestScripts(t *testing.T) {
	sandboxtest.Scripts(t, testscript.Params{Setup: func(env *testscript.Env) error {
		env.Setenv("ROOT", sandboxtest.Root())
		return nil
	}})
}
