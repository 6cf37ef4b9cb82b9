package server_test

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/client"
	"github.com/agentbox/agentbox/internal/network/gateway"
	"github.com/agentbox/agentbox/internal/network/policy"
	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/service/server/servertest"
	"github.com/agentbox/agentbox/internal/testenv"
)

const rulesKit = `kind: mixin
args:
  host: {default: default.test}
  blocked: {default: blocked.test}
capabilities:
  - type: com.docker.sandbox/network-policy@1
    config:
      runtime:
        allow: [fixed.test, "${{ kit.args.host }}"]
        deny: ["${{ kit.args.blocked }}"]`

func serveKits(t *testing.T, allow string, kits ...string) *server.Server {
	token := servertest.Token("one", server.Leases)
	token.Allow, token.Kits = []string{allow}, kits

	return servertest.Start(t, withTokens(token))
}

func TestAKitsArgsReachNoPrivateAddress(t *testing.T) {
	kit := servertest.Kit(t, rulesKit)
	s := serveKits(t, "**", kit)
	request := must(s.RequestFor(t.Context(), s.Token("one"), server.Order{Kits: []string{kit}, KitArgs: []string{"host=chosen.test"}}))(t)
	n := request.Network
	rules := must(gateway.Settings{Allow: n.Allow, Grants: n.Grants, Ceiling: n.Ceiling}.Policy(nil, false))(t)
	for reach, want := range map[string]bool{"chosen.test 93.184.215.14": true, "chosen.test 10.0.0.1": false, "fixed.test 10.0.0.1": true} {
		name, address, _ := strings.Cut(reach, " ")
		if got := rules.CheckAddress(must(policy.ParseTarget(name, 443))(t), netip.MustParseAddr(address), false); got.Allowed != want {
			t.Errorf("%s: got %+v", reach, got)
		}
	}
}

func TestAKitsRulesAreThoseListedOrWithinTheToken(t *testing.T) {
	kit := servertest.Kit(t, rulesKit)
	byVariable := servertest.Kit(t, `kind: mixin
build: |
  FROM scratch
  ENV HOST=a.mine.test BLOCKED=blocked.test
capabilities:
  - type: com.docker.sandbox/network-policy@1
    config:
      runtime: {allow: ["${{ kit.env.HOST }}"], deny: ["${{ kit.env.BLOCKED }}"]}`)
	s := serveKits(t, "*.mine.test", kit, byVariable)
	for _, c := range []struct{ kit, arg, env, refusal string }{
		{kit: kit},
		{kit: kit, arg: "host=default.test"},
		{kit: kit, arg: "host=a.mine.test"},
		{kit: kit, arg: "host=other.test", refusal: "the network rule other.test"},
		{kit: kit, arg: "host=*", refusal: "the network rule **"},
		{kit: kit, arg: "host=10.0.0.1", refusal: "the network rule 10.0.0.1"},
		{kit: kit, arg: "blocked=other.test", refusal: "denial of blocked.test"},
		{kit: byVariable},
		{kit: byVariable, env: "HOST=other.test", refusal: "the network rule other.test"},
		{kit: byVariable, env: "BLOCKED=other.test", refusal: "lift a kit's denial"},
	} {
		_, err := s.RequestFor(t.Context(), s.Token("one"), server.Order{Kits: []string{c.kit}, KitArgs: strings.Fields(c.arg), Env: strings.Fields(c.env)})
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestACallerChangesNothingOfABuild(t *testing.T) {
	// The folder's name keeps an earlier run's layer from being used.
	kit := servertest.Kit(t, fmt.Sprintf(`kind: mixin
args:
  from: {default: agentbox/base, buildArg: FROM}
  flags: {buildArg: FLAGS}
build: |
  ARG FROM
  FROM $FROM
  RUN : %s; getent hosts source.test >/built || true`, t.TempDir()))
	one := connect(t, serveKits(t, "**", kit), "one")
	for _, arg := range []string{"from=127.0.0.1:1/private", "flags=-x"} {
		is(t, failure(one.Create(t.Context(), client.Order{Kits: []string{kit}, KitArgs: []string{arg}})), client.ErrForbidden)
	}
	order := client.Order{Kits: []string{kit}, KitArgs: []string{"from=agentbox/base"}}
	order.Network.Deny = []string{"source.test"}
	lease := must(one.Open(t.Context(), must(one.Create(t.Context(), order))(t).ID))(t)
	testenv.Sh(t, lease.Runner(), "grep source.test /built; ! getent hosts source.test")
}

func TestALeaseCannotBeUsedBeforeItsKitsAreSetUp(t *testing.T) {
	kit := servertest.Kit(t, `kind: mixin
capabilities:
  - type: com.docker.sandbox/lifecycle@1
    config:
      install: [{command: sleep 600}]`)
	one := connect(t, serveKits(t, "**", kit), "one")
	ctx, leave := context.WithCancel(t.Context())
	created := make(chan error)
	go func() { created <- failure(one.Create(ctx, client.Order{Kits: []string{kit}})) }()
	var records []client.Record
	eventually(t, "the sandbox runs", func() bool {
		records = must(one.List(t.Context()))(t)
		return len(records) == 1 && records[0].State == agentbox.Active
	})
	_, err := one.Open(t.Context(), records[0].ID)
	leave()
	is(t, <-created, context.Canceled)
	is(t, err, client.ErrNoLease)
	eventually(t, "the lease has ended with its request", func() bool { return len(must(one.List(t.Context()))(t)) == 0 })
}

func TestDockerInsideTakesItsOwnScope(t *testing.T) {
	kit := servertest.Kit(t, "kind: mixin\ncapabilities: [{type: com.docker.sandbox/dockerd@1}]")
	admin, allowed := servertest.Token("admin", server.Admin), servertest.Token("allowed", server.Leases, server.Docker)
	admin.Kits = []string{kit}
	s := servertest.Start(t, withTokens(admin, allowed))
	asked := server.Order{Request: agentbox.Request{Docker: true}}
	is(t, s.Token("allowed").Permit(asked), nil)
	for _, order := range []server.Order{asked, {Kits: []string{kit}}} {
		_, err := connect(t, s, "admin").Create(t.Context(), order)
		if is(t, err, client.ErrForbidden); !strings.Contains(err.Error(), "Docker inside") {
			t.Errorf("the refusal does not name Docker: %v", err)
		}
	}
}
