package control

import (
	"context"
	"database/sql"
	"encoding/hex"
	"errors"
	"net/http"
	"time"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/admin"
	"github.com/agentbox/agentbox/internal/mesh/audit"
	"github.com/agentbox/agentbox/internal/mesh/protocol"
	"github.com/agentbox/agentbox/internal/sys/sqldb"
)

const freshToken = "it needs a fresh token, from `agentbox mesh token create`"

func (s *Server) serveEnrol(w http.ResponseWriter, r *http.Request) {
	request, err := decode[protocol.Enrolment](w, r, protocol.MaxHello)
	if err != nil {
		mesh.Reply(w, nil, err)
		return
	}
	credential, err := s.enrol(r.Context(), request)
	mesh.Reply(w, credential, err)
}

func (s *Server) enrol(ctx context.Context, request protocol.Enrolment) (none protocol.Credential, err error) {
	entry := audit.Entry{Event: audit.Enrol, Decision: audit.Allow}
	token, err := mesh.ParseToken(request.Token)
	if err == nil {
		err = request.Labels.Check()
	}
	if err == nil && !protocol.Verify(request.Key, request.Signed(), request.Signature) {
		err = errors.New("the request is not signed by the node's key")
	}
	if err != nil {
		return none, s.denyOutsider(entry, mesh.AsError(err, mesh.Invalid))
	}
	entry.Node, entry.Token, entry.Labels = mesh.NodeID(request.Key), token.ID(), request.Labels

	if err := s.refresh(ctx); err != nil {
		return none, err
	}

	// Check once outside the transaction, so that bad requests do not hold up the audit log's
	// writer. The check inside it is the one that decides.
	n, _, err := s.checkEnrolment(ctx, s.db, token, request)
	if err == nil {
		err = s.audit.Commit(func(tx *sql.Tx) (audit.Entry, error) {
			var again bool
			ctx := context.WithoutCancel(ctx) // other requests share the transaction
			if n, again, err = s.checkEnrolment(ctx, tx, token, request); err != nil {
				return entry, err
			}
			entry.Role, entry.Labels = n.Role, n.Labels
			if again {
				entry.Reason = "repeated with the same key"
				return entry, nil
			}
			return entry, spend(tx, token, n)
		})
	}
	if refusal, ok := errors.AsType[*mesh.Error](err); ok {
		entry.Role = n.Role
		return none, s.denyOutsider(entry, refusal)
	} else if err != nil {
		return none, s.internalError("record the enrolment", err)
	}
	return s.issue(n)
}

// checkEnrolment returns the node that request would create. again is true if the same request
// has created it already.
func (s *Server) checkEnrolment(ctx context.Context, q sqldb.Querier, token mesh.Token, request protocol.Enrolment) (n node, again bool, err error) {
	n.ID, n.key, n.Enrolled = mesh.NodeID(request.Key), hex.EncodeToString(request.Key), s.config.Now()
	tokens, err := s.tokens(ctx, q, `WHERE hash = $1`, token.Hash())
	if err != nil {
		return n, false, err
	}
	if len(tokens) == 0 {
		return n, false, mesh.Errorf(mesh.BadToken, "this control plane does not know the token").WithHint(freshToken)
	}
	t := tokens[0]
	n.Role, n.Description = t.Role, t.Description
	known, err := s.nodes(ctx, q, `WHERE id = $1`, n.ID)
	switch {
	case err != nil:
		return n, false, err
	case t.Admin:
		return n, false, mesh.Errorf(mesh.BadToken, "an admin token cannot enrol a node").WithHint(freshToken)
	case len(known) == 1 && known[0].State == admin.Revoked:
		return n, false, errRevoked()
	case len(known) == 1 && t.Node == n.ID:
		return known[0], true, nil
	case t.State == admin.Spent:
		return n, false, mesh.Errorf(mesh.BadToken, "the token was already used, by node %s", t.Node).
			WithHint("a token enrols one node, once, and a recreated sandbox is a new node: " + freshToken)
	case t.State == admin.Revoked:
		return n, false, mesh.Errorf(mesh.BadToken, "the token was revoked").WithHint(freshToken)
	case t.State == admin.Expired:
		return n, false, mesh.Errorf(mesh.BadToken, "the token expired at %s", t.Expires.Format(time.RFC3339)).WithHint(freshToken)
	case len(known) == 1:
		return n, false, mesh.Errorf(mesh.Denied, "this key is already enrolled, with another token")
	}
	n.Labels, err = s.attest(t, request.Labels)
	return n, false, err
}

// attest returns the labels that a node gets if it enrols with t and declares these.
func (s *Server) attest(t admin.Token, declared mesh.Labels) (mesh.Labels, error) {
	const unspent = "the token is not spent: try again with other labels, or change the role's allowed_labels"
	if len(t.Labels) > 0 {
		if extra := t.Labels.Lacks(declared); extra != nil {
			return nil, mesh.Errorf(mesh.Denied, "the token fixes the labels, and does not permit %s", extra).WithHint("the token is not spent: try again with no labels")
		}
		declared = t.Labels
	}
	role, found := s.directory.currentPolicy().Role(t.Role)
	if !found {
		return nil, mesh.Errorf(mesh.Denied, "the policy no longer has the token's role, %s", t.Role)
	}
	attested := role.Attest(declared)
	if extra := attested.Lacks(declared); extra != nil {
		return nil, mesh.Errorf(mesh.Denied, "role %s does not permit the label %s", t.Role, extra).WithHint(unspent)
	}
	return attested, nil
}

func spend(tx *sql.Tx, token mesh.Token, n node) error {
	_, err := tx.Exec(`UPDATE mesh_tokens SET node = $1 WHERE hash = $2`, n.ID, token.Hash())
	if err == nil {
		_, err = tx.Exec(`INSERT INTO mesh_nodes (id, public_key, role, labels, description, enrolled) VALUES ($1, $2, $3, $4, $5, $6)`,
			n.ID, n.key, n.Role, n.Labels.String(), n.Description, n.Enrolled.UnixMilli())
	}
	return err
}

func errRevoked() *mesh.Error {
	return mesh.Errorf(mesh.Revoked, "this node was revoked").WithHint("to join again " + freshToken)
}
