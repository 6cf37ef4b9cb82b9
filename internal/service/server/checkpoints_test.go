package server_test

import (
	"context"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/client"
	"github.com/agentbox/agentbox/internal/network/policy"
	"github.com/agentbox/agentbox/internal/network/secret"
	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/service/server/servertest"
	"github.com/agentbox/agentbox/internal/sys/sqldb/sqldbtest"
	"github.com/agentbox/agentbox/internal/testenv"
)

func prints(t *testing.T, c *client.Client, lease, script, want string) {
	t.Helper()
	if got := testenv.Sh(t, must(c.Open(t.Context(), lease))(t).Runner(), script); got != want {
		t.Errorf("%s: got %q, want %q", script, got, want)
	}
}

func TestAForkHasItsKitsInstalledOnceAndItsOwnIdentity(t *testing.T) {
	token, ctx := servertest.Token("one", server.Leases), t.Context()
	token.Allow, token.Secrets, token.Kits = []string{"example.com"}, []string{"api"}, []string{servertest.Kit(t, `kind: mixin
capabilities:
  - type: com.docker.sandbox/lifecycle@1
    config:
      install: [{command: "echo installed >>/tmp/log"}]`)}
	s := servertest.Start(t, withTokens(token))
	hosts := []policy.Pattern{must(policy.ParsePattern("example.com"))(t)}
	is(t, secret.StoreIn(s.Dirs.Config).Set(secret.Secret{Name: "api", Value: "hunter2", Hosts: hosts, Env: []string{"KEY"}}), nil)
	c := connect(t, s, "one")
	order := client.Order{Request: agentbox.Request{Network: agentbox.Network{Allow: token.Allow, Secrets: token.Secrets}}}
	withKits := order
	withKits.Kits = token.Kits
	origin := must(c.Create(ctx, withKits))(t)
	prints(t, c, origin.ID, "echo $KEY >key; mkdir ~/.agentmesh", "")
	taken := must(c.Checkpoint(ctx, origin.ID, "ready"))(t)
	must(c.Restore(ctx, origin.ID, taken.ID))(t)
	const show = `cat /tmp/log; test "$(cat key)" = $KEY; ls -d ~/.agentmesh || :`
	prints(t, c, origin.ID, show, "installed\n/home/agent/.agentmesh\n")
	is(t, c.Release(ctx, origin.ID), nil)
	prints(t, c, must(c.Fork(ctx, taken.ID, order))(t).ID, show, "installed\n")
}

// A refusing provider fails to start a sandbox while it is told to.
type refusing struct {
	agentbox.Provider
	next *atomic.Bool
}

func (r refusing) Create(ctx context.Context, spec agentbox.Spec) (agentbox.Sandbox, error) {
	if r.next.Swap(false) {
		return agentbox.Sandbox{}, agentbox.ErrUnavailable
	}
	return r.Provider.Create(ctx, spec)
}

func TestARestoreKeepsTheLeaseAndCanBeUndone(t *testing.T) {
	o, ctx, refuse := withTokens(servertest.Token("one", server.Leases, server.Host)), t.Context(), new(atomic.Bool)
	o.Home = testenv.Home(t)
	o.Provider = func(string) (agentbox.Provider, error) { return refusing{testenv.Local(t, o.Home), refuse}, nil }
	c := connect(t, servertest.Start(t, o), "one")
	order := client.Order{Env: []string{"GIVEN=yes"}, Metadata: map[string]string{"job": "7"}}
	order.Network.Ports = []string{"8080"}
	id := must(c.Create(ctx, order))(t).ID
	is(t, must(c.Open(ctx, id))(t).SetNetwork(ctx, agentbox.Network{}), nil)
	prints(t, c, id, "echo 1 >file", "")
	first := must(c.Checkpoint(ctx, id, ""))(t)
	prints(t, c, id, "echo 2 >file", "")

	refuse.Store(true)
	is(t, failure(c.Restore(ctx, id, first.ID)), agentbox.ErrUnavailable)
	prints(t, c, id, "cat file", "2\n")
	before := must(c.Restore(ctx, id, first.ID))(t)
	prints(t, c, id, "cat file; echo $GIVEN", "1\nyes\n")
	must(c.Restore(ctx, id, before.ID))(t)
	prints(t, c, id, "cat file", "2\n")
	if got := must(c.Describe(ctx, id))(t); got.Metadata["job"] != "7" {
		t.Errorf("got %+v", got)
	}
	if ports := must(must(c.Open(ctx, id))(t).Ports(ctx))(t); len(ports) > 0 {
		t.Errorf("a port that was withdrawn is back: %v", ports)
	}
	if all := must(c.Checkpoints(ctx, id))(t); len(all) != 4 || all[2].BeforeRestore != first.ID {
		t.Errorf("got %+v, want the first and one for each restore", all)
	}
}

func TestCheckpointsAreTheirTokensAloneAndWithinItsQuota(t *testing.T) {
	one, ctx := servertest.Token("one", server.Leases), t.Context()
	one.Checkpoints, one.CheckpointSize = 2, 3<<20
	s := servertest.Start(t, withTokens(one, servertest.Token("two", server.Leases, server.Host), servertest.Token("admin", server.Admin)))
	c, two := connect(t, s, "one"), connect(t, s, "two")
	lease, theirs := acquire(t, c, agentbox.Request{}), acquire(t, two, agentbox.Request{})
	testenv.Sh(t, lease.Runner(), "head -c 2M /dev/zero >file")
	id := must(c.Checkpoint(ctx, lease.ID(), ""))(t).ID
	is(t, failure(c.Checkpoint(ctx, lease.ID(), "too large")), agentbox.ErrQuota)
	testenv.Sh(t, lease.Runner(), "rm file")
	must(c.Checkpoint(ctx, lease.ID(), ""))(t)
	is(t, failure(c.Checkpoint(ctx, lease.ID(), "too many")), agentbox.ErrQuota)
	if kept := must(must(s.Pool(""))(t).Checkpoints(ctx, ""))(t); len(kept) != 2 {
		t.Errorf("the pool has %+v", kept)
	}

	fork := "POST /v1/checkpoints/" + id + "/fork"
	expect(t, s, "two", "GET /v1/checkpoints", "", 200, "[]")
	expect(t, s, "two", fork, "", 404, "not_found")
	expect(t, s, "two", "DELETE /v1/checkpoints/"+id, "", 404, "not_found")
	expect(t, s, "two", "POST /v1/leases", `{"from": "`+id+`"}`, 400, "names no checkpoint")
	expect(t, s, "two", "POST /v1/leases/"+theirs.ID()+"/restore", `{"checkpoint": "`+id+`"}`, 404, "not_found")
	expect(t, s, "admin", fork, "", 403, "own token")
	expect(t, s, "admin", "POST /v1/leases/"+lease.ID()+"/checkpoints", "", 403, "own token")
	expect(t, s, "one", fork, `{"resume": true}`, 400, "names no checkpoint")
	expect(t, s, "one", fork, `{"network": {"allow": ["example.com"]}}`, 403, "may not ask")
	expect(t, s, "one", fork, `{"image": {"desktop": true}}`, 400, "the checkpoint decides")
	expect(t, s, "", "GET /openapi.json", "", 200, "/v1/checkpoints/{id}/fork")

	forked := acquire(t, c, agentbox.Request{From: id})
	expect(t, s, "one", "POST /v1/leases/"+forked.ID()+"/restore", `{"checkpoint": "`+id+`"}`, 400, "another lease's")
	is(t, connect(t, s, "admin").RemoveCheckpoint(ctx, id), nil)
	is(t, failure(c.Fork(ctx, id, client.Order{})), client.ErrNotFound)
	testenv.Sh(t, forked.Runner(), "test -s file")
	must(c.Checkpoint(ctx, forked.ID(), "there is room again"))(t)
}

func TestACheckpointIsReachedThroughAnyReplicaAndOutlastsARestart(t *testing.T) {
	o, ctx := withTokens(servertest.Token("one", server.Leases)), t.Context()
	o.Listen, o.Database, o.Home = "127.0.0.1:0", sqldbtest.Location(t), testenv.Home(t)
	o.Drain = time.Millisecond
	elsewhere := o
	elsewhere.Home = testenv.Home(t)
	is(t, os.MkdirAll(o.Home+"/state/server/replicas", 0o700), nil)
	is(t, os.MkdirAll(elsewhere.Home+"/state", 0o700), nil)
	is(t, os.Symlink(o.Home+"/state/server", elsewhere.Home+"/state/server"), nil) // where replicas on SQLite find each other
	other := connect(t, servertest.Start(t, elsewhere), "one")
	o.Provider = func(string) (agentbox.Provider, error) { return testenv.Local(t, o.Home), nil }
	first := must(server.Open(ctx, o))(t)
	stop := servertest.Serve(first)
	defer stop() //nolint:errcheck // it is checked below

	id := must(connect(t, first, "one").Create(ctx, client.Order{}))(t).ID
	prints(t, other, id, "echo kept >file", "")
	taken := must(other.Checkpoint(ctx, id, ""))(t)
	prints(t, other, must(other.Fork(ctx, taken.ID, client.Order{}))(t).ID, "cat file", "kept\n")
	is(t, other.Close(), nil)
	is(t, stop(), nil)
	is(t, failure(other.Fork(ctx, taken.ID, client.Order{})), client.ErrBusy)

	is(t, servertest.Start(t, o).Sweep(ctx), nil)
	prints(t, other, must(other.Fork(ctx, taken.ID, client.Order{}))(t).ID, "cat file", "kept\n")
	is(t, other.RemoveCheckpoint(ctx, taken.ID), nil)
	if all := must(other.Checkpoints(ctx, ""))(t); len(all) > 0 {
		t.Errorf("got %+v", all)
	}
}
