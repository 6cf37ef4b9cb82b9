//go:build linux

package local_test

import (
	"os"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/conformance"
	"github.com/agentbox/agentbox/conformance/providertest"
	"github.com/agentbox/agentbox/internal/testenv"
)

// inNewHome returns the provider of a home that child processes find too.
func inNewHome(t *testing.T) agentbox.Provider {
	if !providertest.Rerun() {
		t.Setenv("AGENTBOX_HOME", testenv.Home(t))
	}
	return testenv.Local(t, os.Getenv("AGENTBOX_HOME"))
}

func TestProofs(t *testing.T) { providertest.Proofs(t, conformance.Subject{Provider: inNewHome(t)}) }

func TestContract(t *testing.T) { providertest.Contract(t, inNewHome(t)) }
