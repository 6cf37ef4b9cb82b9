//go:build linux

package local_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
)

func TestDockerIsRefusedWithoutRealUsers(t *testing.T) {
	t.Setenv("AGENTBOX_USERS", "emulated")
	_, err := testenv.Local(t, testenv.Home(t)).Create(t.Context(), agentbox.Spec{ID: "a", Docker: true})
	if !errors.Is(err, agentbox.ErrUnenforceable) || !strings.Contains(err.Error(), "Docker") || !slices.Contains(agentbox.Hints(err), "unset AGENTBOX_USERS") {
		t.Errorf("got %v, with the hints %q", err, agentbox.Hints(err))
	}
}
