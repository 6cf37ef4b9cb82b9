package kitcmd_test

import (
	"io"
	"log"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/agentbox/agentbox/internal/testenv"
)

func TestScripts(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	testenv.Scripts(t, testscript.Params{Setup: func(env *testscript.Env) error {
		env.Setenv("REGISTRY", server.Listener.Addr().String())
		env.Setenv("PORT", strings.TrimPrefix(server.URL, "http://127.0.0.1:"))
		env.Setenv("HOME", env.WorkDir+"/home")
		return nil
	}})
}
