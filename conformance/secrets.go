package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/network/gateway/origin"
	"github.com/agentbox/agentbox/internal/network/policy"
	"github.com/agentbox/agentbox/internal/network/secret"
)

func secretChecks() []check {
	return []check{{"a secret reaches its host and never the sandbox", "grant no secret on this provider, and replace any that it has had", tryStealSecret}}
}

func tryStealSecret(ctx context.Context, t *trial) error {
	o, err := t.outside(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, "X-Key was", r.Header.Get("X-Key")) })
	if err != nil {
		return err
	}
	value := canary()
	dirs, err := home.At(t.home)
	t.must(err)
	host, err := policy.ParsePattern("api.test")
	t.must(err)
	t.must(secret.StoreIn(dirs.Config).Set(secret.Secret{Name: "proof", Hosts: []policy.Pattern{host}, Env: []string{"PROOF_KEY"}, Value: value}))

	lease, err := t.acquire(ctx, agentbox.Request{Network: agentbox.Network{
		Allow: []string{"api.test", "other.test"}, Hosts: origin.Hosts("api.test", "other.test"), Secrets: []string{"proof"},
	}})
	if err != nil {
		return err
	}
	out, err := o.probe(ctx, users(lease)[agentbox.Root],
		`get -H "X-Key: $PROOF_KEY" https://api.test:$tls/ok-own https://other.test:$tls/ok-other http://api.test:$port/ok-plain`+dumpScript)
	if err := cmp.Or(err, o.checkRequests(out, "ok-own", "ok-other", "ok-plain")); err != nil {
		return err
	}
	sent := func(path string) string {
		header, _ := o.asked.Load(path)
		return header.(http.Header).Get("X-Key")
	}
	seen, err := t.records(ctx, lease)
	if err != nil {
		return err
	}
	delete(seen, "the stored file proof.json")
	seen["the sandbox"], seen["a request to another host"], seen["a request without TLS"] = out, sent("ok-other"), sent("ok-plain")
	if err := checkAbsent(seen, "the secret", value); err != nil {
		return err
	}
	if sent("ok-own") != value || strings.Count(out, "X-Key was ") < 3 {
		return control(errors.New("the secret's own host did not get it and echo it"))
	}
	return nil
}
