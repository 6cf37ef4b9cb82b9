package e2b_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/service/e2b"
	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/service/server/servertest"
	"github.com/agentbox/agentbox/internal/testenv"
)

// serve starts a server whose template "kit" has a mixin with a hook, a rule and a port.
func serve(t *testing.T) *server.Server {
	kit := servertest.Kit(t, `kind: mixin
capabilities:
  - type: com.docker.sandbox/network-policy@1
    config: {runtime: {allow: [kit.test]}}
  - type: com.docker.sandbox/port@1
    config: {container: 8080}
  - type: com.docker.sandbox/lifecycle@1
    config:
      install: [{command: echo $LISTED $OTHER >/tmp/hook, env: [LISTED]}]`)
	config := e2b.Config{Templates: map[string]e2b.Template{"kit": {Workload: "shell", Kits: []string{kit}}}}
	o := server.Options{Home: testenv.Home(t)}
	servertest.SetGitIdentity(t)
	return servertest.Start(t, o, func(s *server.Server) error { return e2b.Mount(t.Context(), s, config) })
}

// call sends a request such as "POST /sandboxes", and returns the sandbox that the answer names, if any.
func call(t *testing.T, s *server.Server, route, body string, status int) *server.Lease {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, _ := http.NewRequestWithContext(t.Context(), method, s.URL+path, strings.NewReader(body))
	request.Header.Set("X-API-Key", servertest.Secret("one"))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	var answer struct{ SandboxID, Message string }
	if _ = json.NewDecoder(response.Body).Decode(&answer); response.StatusCode != status {
		t.Fatalf("%s %s: got %d %s", route, body, response.StatusCode, answer.Message)
	}
	lease, _ := s.Find(t.Context(), s.Token("one"), answer.SandboxID)
	return lease
}

func TestATenantGetsItsTemplateAndNothingOfTheOperators(t *testing.T) {
	s := serve(t)
	lease := call(t, s, "POST /sandboxes", `{"templateID": "kit", "envVars": {"LISTED": "1", "OTHER": "2"}}`, http.StatusCreated)
	if got := testenv.Sh(t, lease.Runner(), "cat /tmp/hook; echo $LISTED $OTHER; git config --get-regexp '^user' || true"); got != "1\n1 2\n" {
		t.Errorf("got %q", got)
	}
	if ports, err := lease.Ports(t.Context()); err != nil || len(ports) > 0 {
		t.Errorf("it publishes %v: %v", ports, err)
	}
	call(t, s, "POST /sandboxes", `{"mounts": [{"source": "/srv"}]}`, http.StatusNotImplemented)
	call(t, s, "POST /sandboxes", `{"network": {"inherit": true}}`, http.StatusNotImplemented)
	call(t, s, "POST /sandboxes", `{"network": {"allowOut": ["other.test"]}}`, http.StatusForbidden)
}

func TestAClosedNetworkIsStoredForATakeover(t *testing.T) {
	s := serve(t)
	lease := call(t, s, "POST /sandboxes", `{"templateID": "kit"}`, http.StatusCreated)
	stored := func() bool {
		var record string
		if err := s.DB.QueryRow(`SELECT record FROM server_leases`).Scan(&record); err != nil {
			t.Fatal(err)
		}
		return strings.Contains(record, "kit.test")
	}
	before := stored()
	call(t, s, "PUT /sandboxes/"+lease.ID()+"/network", `{"allow_internet_access": false}`, http.StatusNoContent)
	call(t, s, "POST /sandboxes/"+lease.ID()+"/timeout", `{"timeout": 600}`, http.StatusNoContent)
	testenv.Sh(t, lease.Runner(), "! getent hosts kit.test")
	if after := stored(); !before || after {
		t.Errorf("the kit's rule was stored: %v before and %v after", before, after)
	}
}
