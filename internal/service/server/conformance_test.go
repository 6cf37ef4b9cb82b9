package server_test

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/client"
	"github.com/agentbox/agentbox/conformance"
	"github.com/agentbox/agentbox/conformance/providertest"
	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/service/server/servertest"
	"github.com/agentbox/agentbox/internal/testenv"
)

// A remote is a pool that is reached through a server of its own. Those with one
// home are replicas on one database.
type remote struct {
	*client.Client
	server *server.Server
	stop   func() error
}

func (r remote) Sweep(ctx context.Context) error { return r.server.Sweep(ctx) }
func (r remote) Close() error                    { return errors.Join(r.Client.Close(), r.stop()) }

func (r remote) Leases(ctx context.Context) (leases []agentbox.LeaseInfo, _ error) {
	records, err := r.List(ctx)
	for _, record := range records {
		leases = append(leases, record.LeaseInfo)
	}
	return leases, err
}

func openRemote(c agentbox.Config) (conformance.Pool, error) {
	s, err := server.Open(context.Background(), server.Options{
		Home: c.Home, Redact: c.Redact, Provider: func(string) (agentbox.Provider, error) { return c.Provider, nil },
		Config: server.Config{
			Listen: "127.0.0.1:0", Tokens: []server.Token{servertest.Token("proofs", server.Leases, server.Host)},
			Quota: server.Quota{Leases: c.Quota.Active, PerRepository: c.Quota.PerRepository, Lease: c.Quota.Lease, Memory: 1 << 40},
		},
	})
	if err != nil {
		return nil, err
	}
	remoteClient, err := client.New(client.Config{URL: s.URL, Token: servertest.Secret("proofs")})
	return remote{remoteClient, s, servertest.Serve(s)}, err
}

func TestTheClientPassesTheProofsThroughTheNetwork(t *testing.T) {
	if !providertest.Rerun() {
		t.Setenv("AGENTBOX_HOME", testenv.Home(t))
	}
	providertest.Proofs(t, conformance.Subject{Provider: testenv.Local(t, os.Getenv("AGENTBOX_HOME")), Open: openRemote})
}
