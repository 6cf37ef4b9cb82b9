package server_test

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/client"
	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/service/server/replica"
	"github.com/agentbox/agentbox/internal/service/server/servertest"
	"github.com/agentbox/agentbox/internal/sys/sqldb/sqldbtest"
	"github.com/agentbox/agentbox/internal/testenv"
	"github.com/agentbox/agentbox/internal/wire"
)

func TestQuotasHoldAcrossReplicasAtTwiceTheirCapacity(t *testing.T) {
	const capacity = 6
	few, small := servertest.Token("few", server.Leases), servertest.Token("small", server.Leases)
	few.Leases, small.Memory = 1, 100<<20
	o := withTokens(servertest.Token("one", server.Leases), few, small)
	o.Home, o.Quota.Memory, o.Defaults.Memory = testenv.Home(t), (capacity+2)*64<<20, 64<<20
	o.Database = sqldbtest.Location(t)
	replicas := []*server.Server{servertest.Start(t, o), servertest.Start(t, o)}
	for _, token := range []string{"few", "small"} {
		acquire(t, connect(t, replicas[0], token), agentbox.Request{})
		is(t, failure(connect(t, replicas[1], token).Acquire(t.Context(), agentbox.Request{})), agentbox.ErrQuota)
	}
	granted := make(chan *agentbox.Lease, 2*capacity)
	var race sync.WaitGroup
	for i := range 2 * capacity {
		c := connect(t, replicas[i%2], "one")
		race.Go(func() {
			if lease, err := c.Acquire(t.Context(), agentbox.Request{}); err == nil {
				granted <- lease
			} else if !errors.Is(err, agentbox.ErrQuota) {
				t.Error(err)
			}
		})
	}
	if race.Wait(); len(granted) != capacity {
		t.Fatalf("%d leases were granted where %d fit", len(granted), capacity)
	}
	expect(t, replicas[0], "", "GET /readyz", "", 200, "ok")
	is(t, (<-granted).Release(t.Context()), nil)
	testenv.Sh(t, acquire(t, connect(t, replicas[1], "one"), agentbox.Request{}).Runner(), ":")
}

func TestAnyReplicaServesALeaseOverTLS(t *testing.T) {
	donor := httptest.NewTLSServer(nil) // of a certificate, and of a client that trusts it
	defer donor.Close()
	o := server.Options{Home: testenv.Home(t)}
	o.TLS = server.TLS{Cert: o.Home + "/cert.pem", Key: o.Home + "/key.pem"}
	key := must(x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey))(t)
	is(t, os.WriteFile(o.TLS.Cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}), 0o600), nil)
	is(t, os.WriteFile(o.TLS.Key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600), nil)
	var clients [2]*client.Client
	for i := range clients {
		clients[i] = must(client.New(client.Config{URL: servertest.Start(t, o).URL, Token: servertest.Secret("one"), HTTP: donor.Client()}))(t)
		defer clients[i].Close()
	}
	held := acquire(t, clients[0], agentbox.Request{})
	testenv.Sh(t, held.Runner(), "echo shared > note")
	if got := testenv.Sh(t, must(clients[1].Open(t.Context(), held.ID()))(t).Runner(), "cat note"); got != "shared\n" {
		t.Errorf("got %q", got)
	}
	is(t, clients[1].Release(t.Context(), held.ID()), nil)
	<-held.Done()
	is(t, held.Err(), agentbox.ErrReleased)
}

// lingering makes local sandboxes outlast their streams, as a cluster's do.
type lingering struct {
	agentbox.Provider
	guests sync.Map
}

func (p *lingering) Create(ctx context.Context, spec agentbox.Spec) (agentbox.Sandbox, error) {
	sandbox, err := p.Provider.Create(ctx, spec)
	if err == nil {
		p.guests.Store(spec.ID, wire.Client(sandbox.Stream))
		sandbox.Linger = time.Hour
		sandbox.Stream, err = p.Connect(ctx, spec.ID)
	}
	return sandbox, err
}

func (p *lingering) Connect(_ context.Context, id string) (io.ReadWriteCloser, error) {
	guest, _ := p.guests.Load(id)
	near, far := net.Pipe()
	go wire.Server(far).Serve(wire.Handlers{"": guest.(*wire.Session).Forward})
	return near, nil
}

func TestAReplicaDeclaredDeadDestroysNothingAndAnotherGoesOn(t *testing.T) {
	o := withTokens(servertest.Token("one", server.Leases))
	o.Home, o.Listen, o.Takeover = testenv.Home(t), "127.0.0.1:0", 2*time.Second
	o.Database = sqldbtest.Location(t)
	provider := &lingering{Provider: testenv.Local(t, o.Home)}
	o.Provider = func(string) (agentbox.Provider, error) { return provider, nil }
	first := must(server.Open(t.Context(), o))(t)
	served := make(chan error)
	go func() { served <- first.Serve(t.Context()) }()
	lease := must(first.Create(t.Context(), first.Token("one"), server.Order{}))(t)
	testenv.Sh(t, lease.Runner(), "echo kept > note")
	must(first.Create(t.Context(), server.Own(), server.Order{}))(t)
	owner := ""
	is(t, first.DB.QueryRow(`SELECT value FROM server_settings`).Scan(&owner), nil)

	must(first.DB.Exec(`DELETE FROM server_replicas`))(t) // as the others do to one that is silent
	is(t, <-served, replica.ErrDeclaredDead)
	if left := must(provider.List(t.Context(), owner))(t); len(left) != 2 {
		t.Fatalf("it left %v", left)
	}

	o.Takeover = time.Minute
	second := servertest.Start(t, o)
	eventually(t, "the server's own lease is swept", func() bool { return len(must(provider.List(t.Context(), owner))(t)) == 1 })
	expect(t, second, "one", "GET /v1/leases/"+lease.ID()+"/file?path=note", "", 200, "kept")
	expect(t, second, "one", "GET /v1/leases", "", 200, second.Replica.ID)
}

func TestAShutdownFinishesCommandsAndLeavesNothing(t *testing.T) {
	o := withTokens(servertest.Token("one", server.Leases))
	o.Home, o.Listen, o.Drain = testenv.Home(t), "127.0.0.1:0", time.Minute
	o.Provider = func(string) (agentbox.Provider, error) { return testenv.Local(t, o.Home), nil }
	s := must(server.Open(t.Context(), o))(t)
	stop, c := servertest.Serve(s), connect(t, s, "one")
	lease := must(c.Open(t.Context(), must(c.Create(t.Context(), client.Order{}))(t).ID))(t)
	go stop() //nolint:errcheck // checked below
	eventually(t, "it takes no new request", func() bool { return failure(c.List(t.Context())) != nil })
	testenv.Sh(t, lease.Runner(), ":")
	is(t, errors.Join(c.Close(), stop()), nil)

	s = must(server.Open(t.Context(), o))(t)
	defer s.Close()
	if left := must(s.List(t.Context(), s.Token("one")))(t); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
	// What a server of the first format left when it was killed is read, and swept.
	must(s.DB.Exec(string(must(os.ReadFile("testdata/v1.sql"))(t))))(t)
	if left := must(s.List(t.Context(), s.Token("one")))(t); len(left) != 1 || left[0].Metadata["job"] != "7" || left[0].Reserved != 1<<30 {
		t.Errorf("got %+v", left)
	}
	if is(t, s.Sweep(t.Context()), nil); len(must(s.List(t.Context(), s.Token("one")))(t)) > 0 {
		t.Error("the sweep left it")
	}
}
