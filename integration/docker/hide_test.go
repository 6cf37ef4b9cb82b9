//go:build integration

package docker_test

import (
	"errors"
	"os"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/sandbox/hide"
	"github.com/agentbox/agentbox/internal/testenv"
	"github.com/agentbox/agentbox/provider/docker"
)

func TestStandInsAreWritableAndCannotBeAddedLater(t *testing.T) {
	useDocker(t)
	top, state := t.TempDir(), t.TempDir()
	if err := errors.Join(os.WriteFile(top+"/.env", []byte("secret"), 0o600), os.Chown(top, 4321, 4321), os.Chown(top+"/.env", 4321, 4321)); err != nil {
		t.Fatal(err)
	}
	standIns := must(hide.OpenStandIns(state+"/stand-ins", false))
	lease := testenv.Acquire(t, pool(t, docker.Config{}), agentbox.Request{Dir: top, Mounts: []agentbox.Mount{
		{Source: top, Target: top, Access: agentbox.ReadWrite}, standIns.Mount(), must(standIns.Empty(top + "/.env")),
	}})
	testenv.Sh(t, lease.Runner(), `test ! -s .env; echo mine >.env; test -d "$1"; ! sudo touch "$1/new"`, standIns.Mount().Target)
	if notes := must(standIns.Written(state + "/kept")); len(notes) != 1 || string(must(os.ReadFile(top+"/.env"))) != "secret" {
		t.Errorf("notes: %q", notes)
	}
	if err := standIns.Cover(t.Context(), lease, top+"/.env", top+"/.env"); !errors.Is(err, errors.ErrUnsupported) {
		t.Error(err)
	}
}
