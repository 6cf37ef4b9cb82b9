package control_test

import (
	"context"
	"crypto/ed25519"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/admin"
	"github.com/agentbox/agentbox/internal/mesh/audit"
	"github.com/agentbox/agentbox/internal/mesh/control"
	"github.com/agentbox/agentbox/internal/mesh/link"
	"github.com/agentbox/agentbox/internal/mesh/meshtest"
	"github.com/agentbox/agentbox/internal/mesh/protocol"
)

func start(t *testing.T, config link.Config) (l *link.Link, stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	l = link.New(config)
	running.Go(func() { _ = l.Run(ctx) }) // its error is in its status
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return l, stop
}

// visit connects once, and returns the node's id or why it could not.
func visit(t *testing.T, config link.Config) (string, error) {
	l, stop := start(t, config)
	defer stop()
	for {
		status, changed := l.Status()
		if status.Session != nil || status.Err != nil {
			return status.ID, status.Err
		}
		meshtest.Receive(t, changed)
	}
}

func TestANodeThatWasOffForAMonthComesBackUnlessRevoked(t *testing.T) {
	plane, advance := clocked(t)
	kept, gone := t.TempDir(), t.TempDir()
	id, err := visit(t, link.Config{ControlPlane: plane.Address, Token: plane.Token("agent"), Dir: kept})
	meshtest.Check(t, err)
	expelled, err := visit(t, link.Config{ControlPlane: plane.Address, Token: plane.Token("agent"), Dir: gone})
	meshtest.Check(t, err)
	plane.Revoke(expelled)
	before, _ := os.ReadFile(filepath.Join(kept, "credential"))

	plane.Stop()
	advance(31 * 24 * time.Hour)
	plane.Start()
	again, err := visit(t, link.Config{Dir: kept})
	if after, _ := os.ReadFile(filepath.Join(kept, "credential")); err != nil || again != id || string(after) == string(before) {
		t.Errorf("came back as %s, %v", again, err)
	}
	_, err = visit(t, link.Config{Dir: gone})
	refused(t, err, mesh.Revoked, "fresh token")
	if len(plane.Audit(audit.Filter{Event: audit.Connect, Decision: audit.Deny, Node: expelled})) != 1 {
		t.Error("the refusal is not audited")
	}

	plane.Stop()
	advance(control.DefaultRetention)
	plane.Start()
	meshtest.Eventually(t, "retention", func() bool {
		nodes, _ := plane.Admin.Nodes(t.Context())
		return len(nodes) == 1 && nodes[0].ID == id
	})
	_, err = visit(t, link.Config{Dir: gone})
	refused(t, err, mesh.NotFound, "does not know the node")
	if reborn, err := visit(t, link.Config{Dir: gone, Token: plane.Token("agent")}); err != nil || reborn == expelled {
		t.Errorf("a fresh token gave %s, %v", reborn, err)
	}
}

func TestCredentialsRefreshWithinOneSession(t *testing.T) {
	var clock sync.Mutex
	now := time.Now()
	plane := meshtest.NewPlane(t, control.Config{CredentialLife: 3 * time.Second, Now: func() time.Time {
		clock.Lock()
		defer clock.Unlock()
		now = now.Add(time.Second) // so that no two credentials are alike
		return now
	}})
	plane.Apply(meshtest.Policy)
	dir := t.TempDir()
	l, _ := start(t, link.Config{ControlPlane: plane.Address, Token: plane.Token("agent"), Dir: dir})
	session := meshtest.AwaitSession(t, l).Session
	first, _ := os.ReadFile(filepath.Join(dir, "credential"))
	meshtest.Eventually(t, "a new credential", func() bool {
		latest, _ := os.ReadFile(filepath.Join(dir, "credential"))
		return string(latest) != string(first)
	})
	if session.Closed() {
		t.Error("it came with a new session")
	}
}

func TestAMembersPublicKeyIsNotEnoughToConnect(t *testing.T) {
	plane := meshtest.Open(t)
	key, token := newKey(), plane.Token("agent")
	_, err := enrol(t, plane, signed(key, token, nil))
	meshtest.Check(t, err)
	connect := func(sign func(protocol.Challenge) []byte) error {
		c := client(plane, token)
		ws, _, err := websocket.Dial(t.Context(), c.URL+protocol.ConnectPath, &websocket.DialOptions{HTTPClient: c.HTTP}) //nolint:bodyclose // Dial does
		meshtest.Check(t, err)
		conn := protocol.Conn(ws)
		defer conn.Close()
		var challenge protocol.Challenge
		meshtest.Check(t, protocol.Receive(conn, protocol.MaxHello, &challenge))
		meshtest.Check(t, protocol.Send(conn, protocol.Hello{Key: key.Public().(ed25519.PublicKey), Signature: sign(challenge)}))
		return protocol.Receive(conn, protocol.MaxReply, new(protocol.Credential))
	}
	var used []byte
	meshtest.Check(t, connect(func(c protocol.Challenge) []byte { used = ed25519.Sign(key, c.Signed()); return used }))
	refused(t, connect(func(protocol.Challenge) []byte { return used }), mesh.Invalid, "not signed")
	refused(t, connect(func(c protocol.Challenge) []byte { return ed25519.Sign(newKey(), c.Signed()) }), mesh.Invalid, "not signed")
}

func TestAProviderThatHangsIsPassedOver(t *testing.T) {
	plane, service := meshtest.Open(t), meshtest.NewService(t)
	offered := make(chan struct{}, 100)
	start(t, link.Config{
		ControlPlane: plane.Address, Token: plane.Token("service"),
		Connected: func(ctx context.Context, s *protocol.Session) {
			services := []protocol.Service{{Type: "mcp", Name: "tools", Tools: []protocol.Tool{{Name: "echo"}}}}
			_ = s.Do(ctx, protocol.Request{Op: protocol.OpAnnounce}, services, new([]string))
		},
		Serve: func(ctx context.Context, _ protocol.Request, _ *protocol.Stream) error {
			offered <- struct{}{}
			<-ctx.Done()
			return nil
		},
	})
	plane.Join("service", "", service.As("tools", nil))
	plane.AwaitServices(2)
	for agent := plane.Join("agent", ""); len(offered) == 0; {
		if got := agent.Call("mcp://tools/echo", map[string]any{"text": "hello"}); got != "hello" {
			t.Fatal(got)
		}
	}
}

func TestItStartsClosedAndTheAdminAPINeedsAnActiveAdminToken(t *testing.T) {
	plane := meshtest.NewPlane(t, control.Config{Dir: filepath.Join(t.TempDir(), strings.Repeat("long", 40))})
	_, err := plane.Admin.CreateToken(t.Context(), admin.TokenRequest{Role: "agent"})
	refused(t, err, mesh.NotFound, "policy apply")
	plane.Apply(meshtest.Policy)
	remote := func(text string) *admin.Client {
		token, err := mesh.ParseToken(text)
		meshtest.Check(t, err)
		return admin.Remote(plane.Address, token)
	}
	created, err := plane.Admin.CreateToken(t.Context(), admin.TokenRequest{Admin: true})
	meshtest.Check(t, err)
	_, err = remote(created.Secret).CreateToken(t.Context(), admin.TokenRequest{Role: "agent"})
	if last := plane.Audit(audit.Filter{Last: 1}); err != nil || last[0].Actor != created.ID {
		t.Errorf("got %v, %v", last, err)
	}

	enrolment := plane.Token("agent")
	for _, text := range []string{enrolment, strings.Replace(enrolment, "abmesh1", "abadmin1", 1)} {
		_, err = remote(text).Nodes(t.Context())
		refused(t, err, mesh.BadToken, "needs an admin token")
	}
	refused(t, client(plane, enrolment).Do(t.Context(), http.MethodGet, admin.Root+"/policy", nil, nil), mesh.BadToken, "needs an admin token")

	// Revoking the token also ends a --follow that uses it.
	err = remote(created.Secret).Audit(t.Context(), audit.Filter{Follow: true, Last: 1}, func(e audit.Entry) error {
		if e.Event == audit.TokenRevoke {
			t.Error("a revoked token still reads the log")
		}
		_, err := plane.Admin.RevokeToken(t.Context(), created.ID)
		return err
	})
	refused(t, err, "", "read the audit log")
	_, err = remote(created.Secret).Nodes(t.Context())
	refused(t, err, mesh.BadToken, "is revoked")
	for _, id := range []string{"", "%%%%", "a"} {
		_, err = plane.Admin.RevokeNode(t.Context(), id)
		refused(t, err, mesh.NotFound, "no node")
	}
}
