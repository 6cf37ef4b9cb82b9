package control_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/agentbox/agentbox/internal/mesh/admin"
	"github.com/agentbox/agentbox/internal/mesh/audit"
	"github.com/agentbox/agentbox/internal/mesh/control"
	"github.com/agentbox/agentbox/internal/mesh/meshtest"
	"github.com/agentbox/agentbox/internal/sys/sqldb/sqldbtest"
)

func replicas(t *testing.T) (a, b *meshtest.Plane) {
	t.Parallel()
	a = meshtest.NewPlane(t, control.Config{Database: sqldbtest.Location(t)})
	a.Apply(meshtest.Policy)
	return a, a.Replica()
}

// hang starts a call that lasts until it is cut, and returns its outcome. It starts
// another if a stall of the machine ends one early.
func hang(agent *meshtest.Node) <-chan string {
	outcome := make(chan string, 1)
	go func() {
		text := agent.Call("mcp://tools/hang", nil)
		for strings.HasPrefix(text, "error: interrupted") {
			text = agent.Call("mcp://tools/hang", nil)
		}
		outcome <- text
	}()
	return outcome
}

func TestReplicasRelayAndEnforceTogether(t *testing.T) {
	a, b := replicas(t)
	service := meshtest.NewService(t)
	provider, agent := b.Join("service", "", service.As("tools", nil)), a.Join("agent", "team=ml")
	a.AwaitServices(1)
	expect := func(got, want string) {
		t.Helper()
		if !strings.Contains(got, want) {
			t.Fatalf("got %.200q, want %.200q", got, want)
		}
	}
	long := strings.Repeat("x", 100<<10)
	expect(agent.Call("mcp://tools/echo", map[string]any{"text": long}), long)
	expect(agent.Call("mcp://tools/whoami", nil), agent.ID+" agent team=ml")
	expect(agent.Use("find_remote_tools", nil), provider.ID)
	meshtest.Eventually(t, "both nodes to be online at both", func() bool {
		here, _ := a.Admin.Nodes(t.Context())
		there, _ := b.Admin.Nodes(t.Context())
		return strings.Count(fmt.Sprint(here, there), admin.Online) == 4
	})

	// The very next call is decided by a change that another replica made.
	for range 3 {
		b.Apply(`roles: [{name: service, allowed_publish: ["*"]}]`)
		expect(agent.Call("mcp://tools/whoami", nil), "error: denied")
		b.Apply(meshtest.Policy)
		expect(agent.Call("mcp://tools/whoami", nil), agent.ID)
	}

	// A third, which the call does not touch, cuts it.
	outcome := hang(agent)
	meshtest.Receive(t, service.Hanging)
	a.Replica().Revoke(agent.ID)
	expect(meshtest.Receive(t, outcome), "error: revoked")
	meshtest.Receive(t, service.Cancelled)
	expect(agent.Call("mcp://tools/whoami", nil), "error: revoked")

	other := a.Join("agent", "")
	expect(other.Call("mcp://tools/whoami", nil), other.ID)
	b.Stop()
	a.AwaitServices(0)
	if report, err := a.Admin.VerifyAudit(t.Context(), audit.Link{}); err != nil || !report.OK {
		t.Errorf("got %+v, %v", report, err)
	}
}

func TestReplicasSpendATokenOnce(t *testing.T) {
	a, b := replicas(t)
	token := a.Token("agent")
	var racers sync.WaitGroup
	var winners atomic.Int32
	for i := range 20 {
		racers.Go(func() {
			if _, err := enrol(t, []*meshtest.Plane{a, b}[i%2], signed(newKey(), token, nil)); err == nil {
				winners.Add(1)
			}
		})
	}
	racers.Wait()
	report, err := b.Admin.VerifyAudit(t.Context(), audit.Link{})
	if winners.Load() != 1 || err != nil || !report.OK || report.Entries != 22 {
		t.Errorf("%d won, and the log is %+v, %v", winners.Load(), report, err)
	}
}

func TestReplicasMustHaveTheSameKeys(t *testing.T) {
	a, _ := replicas(t)
	for _, file := range []string{"mesh.key", "ca.pem"} {
		config := a.Config
		config.Dir = meshtest.CopyKeys(t, a.Config.Dir)
		meshtest.Check(t, os.Remove(filepath.Join(config.Dir, file)))
		if _, err := control.Open(t.Context(), config); err == nil || !strings.Contains(err.Error(), file+" is not the one") {
			t.Errorf("with another %s: %v", file, err)
		}
	}

	// The replicas' port refuses every other certificate, even the CA's own.
	var address string
	db := sqldbtest.Open(t, a.Config.Database)
	meshtest.Eventually(t, "a replica's row", func() bool { return db.QueryRow(`SELECT address FROM mesh_replicas`).Scan(&address) == nil })
	ca := filepath.Join(a.Config.Dir, "ca.pem")
	certificate, err := tls.LoadX509KeyPair(ca, ca)
	meshtest.Check(t, err)
	conn, err := tls.Dial("tcp", address, &tls.Config{InsecureSkipVerify: true, Certificates: []tls.Certificate{certificate}})
	meshtest.Check(t, err)
	defer conn.Close()
	if _, err := io.ReadFull(conn, make([]byte, 1)); err == nil || !strings.Contains(err.Error(), "bad certificate") {
		t.Errorf("got %v", err)
	}
}
