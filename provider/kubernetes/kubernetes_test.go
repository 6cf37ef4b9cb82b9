package kubernetes

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
)

func TestADefaultThatAPodCannotHaveIsRecordedAsMissing(t *testing.T) {
	made := enforced(agentbox.Spec{Defaults: agentbox.Limits{Processes: 100, Disk: 1 << 30}})
	if len(made.NotApplied) != 2 || made.Limits != (agentbox.Limits{Memory: defaultMemory}) {
		t.Errorf("got %+v", made)
	}
}

func TestARegistryMustBeNamedInFull(t *testing.T) {
	for _, registry := range []string{"", "sandbox", "team/sandbox", "https://example.com/a", "me:canary@example.com/a", "example.com/a:tag"} {
		if _, err := newImages(Config{Registry: registry}); err == nil || !strings.Contains(err.Error(), "registry") || strings.Contains(err.Error(), "canary") {
			t.Errorf("%q gave %v", registry, err)
		}
	}
}

func TestErrorsRepeatNothingOfTheCluster(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"message": "User canary cannot list pods"}`, http.StatusForbidden)
	}))
	defer server.Close()
	path := filepath.Join(t.TempDir(), "config")
	list := func(kubeconfig, want string) {
		t.Helper()
		if err := os.WriteFile(path, []byte(kubeconfig), 0o600); err != nil {
			t.Fatal(err)
		}
		api, err := newAPI(Config{Kubeconfig: path, Namespace: "n"})
		if err == nil {
			_, err = (&provider{api: api}).List(t.Context(), "owner")
		}
		if said := fmt.Sprint(err, agentbox.Hints(err)); !strings.Contains(said, want) || strings.Contains(said, "canary") || strings.Contains(said, "127.0.0.1") {
			t.Errorf("got %s, want %q", said, want)
		}
	}
	valid := "\ufeffcurrent-context: c\r\ncontexts: [{name: c, context: {cluster: c}}]\r\nclusters: [{name: c, cluster: {server: " + server.URL + "}}]\r\n"
	list(valid, "may not do that")
	list("users: canary", "not valid")
	server.Close()
	list(valid, "does not answer")
}
