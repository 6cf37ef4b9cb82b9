//go:build integration

// Package devcontainer tests a dev container whose other services run in Docker inside.
package devcontainer

import (
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/agentbox/agentbox/internal/testenv"
)

func TestScripts(t *testing.T) {
	if os.Geteuid() != 0 {
		testenv.Lacks(t, "it needs root")
	}
	testenv.Scripts(t, testscript.Params{})
}
