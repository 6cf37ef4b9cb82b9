package server_test

import (
	"encoding/json"
	"io/fs"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/client"
	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/service/server/servertest"
	"github.com/agentbox/agentbox/internal/sys/sqldb/sqldbtest"
	"github.com/agentbox/agentbox/internal/testenv"
	"github.com/agentbox/agentbox/internal/wire"
)

func TestEveryRouteNeedsItsTokenAndALeaseItsOwn(t *testing.T) {
	s := servertest.Start(t, withTokens(servertest.Token("admin", server.Admin), servertest.Token("one", server.Leases),
		servertest.Token("two", server.Leases), servertest.Token("tasks", server.Tasks)))
	lease := acquire(t, connect(t, s, "one"), agentbox.Request{})
	var description struct{ Paths map[string]map[string]any }
	text := expect(t, s, "", "GET /openapi.json", "", 200, `"metadata"`)
	is(t, json.Unmarshal([]byte(text), &description), nil)
	if len(description.Paths) < 20 || strings.Contains(text, "For[") {
		t.Fatalf("the description is incomplete: %s", text)
	}
	for path, methods := range description.Paths {
		for method := range methods {
			route := strings.ToUpper(method) + " " + strings.Replace(path, "{id}", lease.ID(), 1)
			if path == "/healthz" || path == "/readyz" || path == "/openapi.json" {
				expect(t, s, "", route, "", 200, "")
				continue
			}
			expect(t, s, "", route, "", 401, "unauthorized")
			expect(t, s, "nobody", route, "", 401, "unauthorized")
			expect(t, s, "tasks", route, "", 403, "lacks the scope")
			if strings.HasPrefix(path, "/v1/checkpoints/") {
				expect(t, s, "two", route, "", 404, "not_found")
			} else if strings.Contains(path, "{id}") {
				expect(t, s, "two", route, "", 404, "no_lease")
			}
		}
	}
	expect(t, s, "two", "GET /v1/leases", "", 200, "[]")
	for _, token := range []string{"one", "admin"} {
		expect(t, s, token, "GET /v1/leases", "", 200, lease.ID())
		expect(t, s, token, "GET /v1/leases/"+lease.ID(), "", 200, `"token":"one"`)
	}
	for _, line := range []string{"agentbox_leases 1\n", `agentbox_lease_start_seconds_bucket{le="300"} 1`, "go_goroutines ", "process_open_fds "} {
		expect(t, s, "admin", "GET /metrics", "", 200, "\n"+line)
	}
	expect(t, s, "admin", "GET /metrics", "", 200, `agentbox_requests_total{route="POST /v1/leases",status="401"} 2`)
	is(t, failure(connect(t, s, "two").Open(t.Context(), lease.ID())), client.ErrNoLease)
	is(t, failure(connect(t, s, "nobody").List(t.Context())), client.ErrUnauthorized)
	expect(t, s, "admin", "POST /v1/leases", `{"network": {"inherit": true}}`, 403, "network.inherit takes the scope host")
}

func TestATokenAsksOnlyForWhatItWasGiven(t *testing.T) {
	token := server.Token{
		Name: "ci", Allow: []string{"**:443", "*.example.com", "10.1.0.0/16", "GET api.test /v1/**"}, Secrets: []string{"npm"},
		Repositories: []string{"https://git.test/team/"}, Images: []string{"registry.test/app:1"}, Kits: []string{"tools"},
	}
	host := server.Token{Scopes: []server.Scope{server.Host}}
	for text, permitted := range map[string]bool{
		`{"image": {"desktop": true, "packages": ["jq"]}}`: true,
		`{"image": {"base": "registry.test/app:1"}}`:       true,
		`{"image": {"base": "registry.test/app:12"}}`:      false,
		`{"image": {"layers": [{"path": "/x"}]}}`:          false,
		`{"workload": "shell", "kits": ["tools"]}`:         true,
		`{"workload": "claude"}`:                           false,
		`{"kits": ["/srv/kit"]}`:                           false,
		`{"kits": ["registry.test/app:1"]}`:                false,
		`{"command": {"prompt": "hi"}, "env": ["A=1"]}`:    true,
		`{"mounts": [], "network": {"ports": []}}`:         true,
		`{"network": {"ceiling": ["10.0.0.0/8"]}}`:         false,
		`{"docker": true}`:                                 false,
		`{"mounts": [{"source": "/srv"}]}`:                 false,
		`{"repository": "https://git.test/team/a.git"}`:    true,
		`{"repository": "https://git.test/team/../b/a"}`:   false,
		`{"repository": "https://git.test/teams/a"}`:       false,
		`{"repository": "/srv/a"}`:                         false,
		`{"network": {"secrets": ["npm"]}}`:                true,
		`{"network": {"secrets": ["aws"]}}`:                false,
		`{"network": {"inherit": true}}`:                   false,
		`{"network": {"ports": ["80"]}}`:                   false,
		`{"network": {"grants": [{}]}}`:                    false,
		`{"network": {"hosts": ["a.test=10.1.0.1"]}}`:      false,
		`{"network": {"mode": "full"}}`:                    false,
		`{"network": {"allow": ["any.test:443"]}}`:         true,
		`{"network": {"allow": ["any.test"]}}`:             false,
		`{"network": {"allow": ["POST a.example.com"]}}`:   true,
		`{"network": {"allow": ["**.example.com"]}}`:       false,
		`{"network": {"allow": ["10.1.2.0/24"]}}`:          true,
		`{"network": {"allow": ["10.0.0.0/8"]}}`:           false,
		`{"network": {"allow": ["127.0.0.1:443"]}}`:        false,
		`{"network": {"allow": ["GET api.test /v1/**"]}}`:  true,
		`{"network": {"allow": ["PUT api.test /v1/**"]}}`:  false,
		`{"network": {"allow": ["GET api.test"]}}`:         false,
	} {
		var request server.Order
		is(t, json.Unmarshal([]byte(text), &request), nil)
		if err := token.Permit(request); (err == nil) != permitted {
			t.Errorf("%s: got %v", text, err)
		}
		is(t, host.Permit(request), nil)
	}
}

func TestTheServerEnforcesWhatAClientDoesNot(t *testing.T) {
	o := withTokens(servertest.Token("one", server.Leases), servertest.Token("host", server.Admin, server.Host))
	o.Limits = server.Limits{Command: 200 * time.Millisecond, Output: 1 << 20}
	s := servertest.Start(t, o)
	ctx, one := t.Context(), connect(t, s, "one")
	is(t, failure(one.Acquire(ctx, agentbox.Request{Limits: agentbox.Limits{Command: time.Hour}})), client.ErrForbidden)
	is(t, failure(one.Acquire(ctx, agentbox.Request{Limits: agentbox.Limits{Output: 2 << 20}})), client.ErrForbidden)
	lease := must(one.Open(ctx, must(one.Create(ctx, client.Order{}))(t).ID))(t)

	is(t, lease.SetNetwork(ctx, agentbox.Network{Allow: []string{"a.test"}}), fs.ErrPermission)
	is(t, failure(lease.Ports(ctx)), fs.ErrPermission)
	is(t, must(connect(t, s, "host").Open(ctx, lease.ID()))(t).SetNetwork(ctx, agentbox.Network{}), nil)

	// This client speaks the protocol itself, and names no time-out.
	socket, _, err := websocket.Dial(ctx, s.URL+"/v1/leases/"+lease.ID()+"/stream", //nolint:bodyclose // Dial has closed it
		&websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + servertest.Secret("one")}}})
	is(t, err, nil)
	session := wire.Client(websocket.NetConn(ctx, socket, websocket.MessageBinary))
	defer session.Close()
	call := must(session.Open(ctx, wire.OpStart, wire.Command{Args: []string{"sleep", "30"}}))(t)
	var exit wire.Exit
	if is(t, call.Receive(nil), nil); call.Receive(&exit) != nil || !exit.TimedOut {
		t.Errorf("the command ended with %+v", exit)
	}
}

func TestOutputIsRedactedForWhoeverAttaches(t *testing.T) {
	s := servertest.Start(t, server.Options{Redact: []string{"hunter2"}})
	runner := acquire(t, connect(t, s, "one"), agentbox.Request{}).Runner()
	id := must(runner.Spawn(t.Context(), agentbox.Command{Args: []string{"printf", "hunter2 hunt"}}))(t)
	if result := must(must(runner.Attach(t.Context(), id, agentbox.Streams{}))(t).Wait())(t); string(result.Stdout) != "[redacted] hunt" {
		t.Errorf("got %q", result.Stdout)
	}
}

func TestDenialsAreShownToTheirToken(t *testing.T) {
	s := servertest.Start(t, server.Options{Config: server.Config{Database: sqldbtest.Location(t)}})
	testenv.Sh(t, acquire(t, connect(t, s, "one"), agentbox.Request{}).Runner(), "! getent hosts refused.test")
	eventually(t, "the denial is listed", func() bool {
		return strings.Contains(expect(t, s, "one", "GET /v1/denials", "", 200, ""), "refused.test")
	})
	expect(t, s, "admin", "GET /v1/denials", "", 200, "refused.test")
	expect(t, s, "two", "GET /v1/denials", "", 200, "[]")
}
