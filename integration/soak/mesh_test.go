//go:build integration && linux

package soak

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/agentbox/agentbox/internal/mesh/admin"
	"github.com/agentbox/agentbox/internal/mesh/audit"
	"github.com/agentbox/agentbox/internal/mesh/meshtest"
	"github.com/agentbox/agentbox/internal/mesh/node"
	"github.com/agentbox/agentbox/internal/mesh/roles"
)

var killPlane = killing("the control plane", func(p process) bool { return p.is("agentbox", "mesh", "serve") })

// A plane is `agentbox mesh serve`, and what it has acknowledged.
type plane struct {
	*world
	dir    string
	daemon *daemon
	admin  *admin.Client
	stored func() error // names the files that are new since the first round

	tokens  map[string]bool // whether each is revoked
	nodes   map[string]bool // likewise
	roles   []string        // of the last policy acknowledged, and of any tried since
	changes int             // each of which has an audit entry
}

func (p *plane) start() error {
	p.daemon = p.launch("mesh", "serve", "--host", "127.0.0.1")
	p.admin.Close() // its connections are to the last one
	return p.daemon.await(func() error { _, err := p.admin.Policy(p.Context()); return err })
}

// apply replaces the policy with one that can be told from all others.
func (p *plane) apply() error {
	role := p.word()
	p.roles = append(p.roles, role)
	err := p.admin.ApplyPolicy(p.Context(), roles.Policy{Roles: []roles.Role{{Name: role}, {Name: "agent"}}})
	if err == nil {
		p.roles, p.changes = []string{role}, p.changes+1
	}
	return err
}

func (p *plane) createToken() (admin.Token, error) {
	token, err := p.admin.CreateToken(p.Context(), admin.TokenRequest{Role: "agent"})
	if err == nil {
		p.tokens[token.ID], p.changes = false, p.changes+1
	}
	return token, err
}

func (p *plane) enrol() string {
	p.check(p.apply())
	token, err := p.createToken()
	p.check(err)
	dir, err := os.MkdirTemp(".", "")
	p.check(err)
	n := meshtest.StartNode(p.T, node.Config{ControlPlane: address, Token: token.Secret, Dir: dir})
	n.Stop()
	p.nodes[n.ID] = false
	return n.ID
}

// administer makes one change after another, until one fails.
func (p *plane) administer(nodeID string) error {
	for i := range 8 {
		token, err := p.createToken()
		if err != nil {
			return err
		}
		if _, err := p.admin.RevokeToken(p.Context(), token.ID); err != nil {
			return err
		}
		p.tokens[token.ID], p.changes = true, p.changes+1
		if err := p.apply(); err != nil {
			return err
		}
		if i == 2 {
			if _, err := p.admin.RevokeNode(p.Context(), nodeID); err != nil {
				return err
			}
			p.nodes[nodeID], p.changes = true, p.changes+1
		}
	}
	return nil
}

func (p *plane) verify() {
	states := map[string]string{}
	for _, args := range [][]string{{"mesh", "token", "ls"}, {"mesh", "nodes"}} {
		for _, listed := range query[[]struct{ ID, State string }](p.world, args...) {
			states[listed.ID] = listed.State
		}
	}
	for _, acknowledged := range []map[string]bool{p.tokens, p.nodes} {
		for id, revoked := range acknowledged {
			if states[id] == "" || revoked && states[id] != "revoked" {
				p.Fatalf("%s is %q, and its revocation was acknowledged: %v", id, states[id], revoked)
			}
		}
	}
	inForce, err := p.admin.Policy(p.Context())
	if p.check(err); len(p.roles) > 0 && !slices.ContainsFunc(inForce.Roles, func(r roles.Role) bool { return slices.Contains(p.roles, r.Name) }) {
		p.Fatalf("the policy is %+v, with none of the roles %q", inForce, p.roles)
	}
	audited := 0
	p.check(p.admin.Audit(p.Context(), audit.Filter{}, func(e audit.Entry) error {
		if e.Actor != "" {
			audited++
		}
		return nil
	}))
	if audited < p.changes {
		p.Fatalf("%d changes were acknowledged, and %d audited", p.changes, audited)
	}
	p.ok("mesh", "audit", "--verify")
}

// begin starts again from an empty folder.
func (p *plane) begin(f fault) {
	p.check(os.RemoveAll(p.dir))
	p.tokens, p.nodes, p.roles, p.changes = map[string]bool{}, map[string]bool{}, nil, 0
	p.during("a first start", f, p.start)
}

func (p *plane) round(f fault) {
	if p.daemon == nil || p.rand.IntN(5) == 0 {
		p.begin(f)
	} else {
		p.check(p.start())
		id := p.enrol()
		p.during("administration", f, func() error { return p.administer(id) })
		if p.freeDisk(); f.lasts { // it must go on without a restart
			p.check(p.apply())
			p.verify()
		}
	}
	p.freeDisk()
	p.daemon.kill()
	p.check(p.start())
	p.verify()
	p.daemon.stop()
	p.check(p.inspect(filepath.Join(p.dir, "mesh.db"), nil))
	if p.stored != nil {
		p.check(p.stored()) // before begin can hide it
	}
}

func TestTheControlPlaneKeepsWhatItAcknowledged(t *testing.T) {
	p := &plane{world: newWorld(t)}
	p.dir = filepath.Join(p.home, "state", "mesh")
	p.admin = admin.Local(p.dir)
	defer p.admin.Close()
	for p.changes == 0 { // the files are all there after a first change
		p.round(fault{})
	}
	p.stored = takeCensus(files(p.dir)).leaks
	p.soak(size(10, 50), []fault{killPlane, p.fillDisk()}, p.round, func() {
		p.check(os.RemoveAll(p.dir)) // each round has checked it
		p.daemon = nil
	})
}
