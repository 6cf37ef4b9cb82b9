package control

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/admin"
	"github.com/agentbox/agentbox/internal/mesh/audit"
	"github.com/agentbox/agentbox/internal/mesh/roles"
)

const (
	enrolTokenLife = day
	adminTokenLife = 90 * day
	maxTokenLife   = 10 * 365 * day
	maxDescription = 1024
)

// enforce commits a change that affects which calls are allowed, and puts it in force before
// it returns. Other replicas notice it because the epoch goes up.
func (s *Server) enforce(change func(*sql.Tx) (audit.Entry, error), apply func() (cuts []audit.Entry)) error {
	s.changing.Lock()
	err := s.audit.Commit(func(tx *sql.Tx) (audit.Entry, error) {
		if _, err := tx.Exec(`UPDATE mesh_policy SET epoch = epoch + 1`); err != nil {
			return audit.Entry{}, err
		}
		return change(tx)
	})
	if err != nil {
		s.changing.Unlock()
		return err
	}
	cuts := apply()
	s.changing.Unlock()
	var writers sync.WaitGroup // written concurrently, so that they share a transaction
	for _, cut := range cuts {
		writers.Go(func() { s.auditOrLog(cut) })
	}
	writers.Wait()
	return nil
}

func (s *Server) applyPolicy(actor string, p roles.Policy) error {
	if err := p.Check(); err != nil {
		return mesh.AsError(err, mesh.Invalid)
	}
	document, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return s.enforce(func(tx *sql.Tx) (audit.Entry, error) {
		_, err := tx.Exec(`UPDATE mesh_policy SET document = $1`, string(document))
		reason := fmt.Sprintf("roles: %d, sha256: %x", len(p.Roles), sha256.Sum256(document))
		return audit.Entry{Event: audit.PolicyApply, Decision: audit.Allow, Actor: actor, Reason: reason}, err
	}, func() []audit.Entry { return s.directory.apply(p) })
}

func (s *Server) revokeNode(actor, id string) (admin.Node, error) {
	var n node
	err := s.enforce(func(tx *sql.Tx) (e audit.Entry, err error) {
		if n, err = byPrefix(context.Background(), tx, s.nodes, "node", id); err != nil {
			return e, err
		}
		_, err = tx.Exec(`UPDATE mesh_nodes SET revoked = $1, epoch = (SELECT epoch FROM mesh_policy) WHERE id = $2 AND revoked = 0`,
			s.config.Now().UnixMilli(), n.ID)
		return audit.Entry{Event: audit.NodeRevoke, Decision: audit.Allow, Actor: actor, Node: n.ID, Role: n.Role, Labels: n.Labels}, err
	}, func() []audit.Entry { return s.directory.revoke(n.ID) })
	n.State = admin.Revoked
	return n.Node, err
}

func (s *Server) createToken(actor string, request admin.TokenRequest) (admin.Token, error) {
	if err := s.checkToken(request); err != nil {
		return admin.Token{}, mesh.AsError(err, mesh.Invalid)
	}
	life, kind := cmp.Or(request.TTL, enrolTokenLife), "enrolment token"
	if request.Admin {
		life, kind = cmp.Or(request.TTL, adminTokenLife), "admin token"
	}
	token, now := mesh.NewToken(request.Admin, s.pin), s.config.Now().UTC().Truncate(time.Millisecond)
	t := admin.Token{
		ID: token.ID(), Secret: token.Reveal(), State: admin.Active, Admin: request.Admin, Role: request.Role,
		Labels: request.Labels, Description: request.Description, Created: now, Expires: now.Add(life),
	}
	return t, s.audit.Commit(func(tx *sql.Tx) (audit.Entry, error) {
		_, err := tx.Exec(`INSERT INTO mesh_tokens (id, hash, role, labels, description, created, expires) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
			t.ID, token.Hash(), t.Role, t.Labels.String(), t.Description, t.Created.UnixMilli(), t.Expires.UnixMilli())
		reason := kind + ", until " + t.Expires.Format(time.RFC3339)
		return audit.Entry{Event: audit.TokenCreate, Decision: audit.Allow, Actor: actor, Token: t.ID, Role: t.Role, Labels: t.Labels, Reason: reason}, err
	})
}

func (s *Server) checkToken(request admin.TokenRequest) error {
	role, found := s.directory.currentPolicy().Role(request.Role)
	switch extra := role.Attest(request.Labels).Lacks(request.Labels); {
	case request.TTL < 0 || request.TTL > maxTokenLife:
		return mesh.Errorf(mesh.Invalid, "a token lives for more than no time, and at most ten years")
	case len(request.Description) > maxDescription:
		return mesh.Errorf(mesh.Invalid, "a description has at most %d bytes", maxDescription)
	case strings.ContainsRune(request.Description, 0):
		return mesh.Errorf(mesh.Invalid, "a description has no NUL")
	case request.Admin && (request.Role != "" || len(request.Labels) > 0):
		return mesh.Errorf(mesh.Invalid, "an admin token has no role or labels")
	case !request.Admin && !found:
		return mesh.Errorf(mesh.NotFound, "the policy has no role %.80q", request.Role).
			WithHint("add it to a policy file, and run `agentbox mesh policy apply FILE`")
	case extra != nil:
		return mesh.Errorf(mesh.Invalid, "role %s does not permit the label %.200s", role.Name, extra)
	}
	return request.Labels.Check()
}

func (s *Server) revokeToken(actor, id string) (t admin.Token, err error) {
	err = s.audit.Commit(func(tx *sql.Tx) (e audit.Entry, err error) {
		if t, err = byPrefix(context.Background(), tx, s.tokens, "token", id); err != nil {
			return e, err
		}
		_, err = tx.Exec(`UPDATE mesh_tokens SET revoked = $1 WHERE id = $2`, s.config.Now().UnixMilli(), t.ID)
		return audit.Entry{Event: audit.TokenRevoke, Decision: audit.Allow, Actor: actor, Token: t.ID, Role: t.Role}, err
	})
	if t.State != admin.Spent {
		t.State = admin.Revoked
	}
	return t, err
}
