package control

import (
	"context"
	"database/sql"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/admin"
	"github.com/agentbox/agentbox/internal/sys/sqldb"
)

// minPrefix is the shortest prefix of an id that is accepted, so that a typo does not select a
// node or a token.
const minPrefix = 4

// A node is a row of mesh_nodes. Its State is never admin.Online.
type node struct {
	admin.Node
	key string
}

func (s *Server) nodes(ctx context.Context, q sqldb.Querier, where string, args ...any) ([]node, error) {
	return sqldb.Select(ctx, q, func(rows *sql.Rows) (n node, err error) {
		var labels string
		var enrolled, revoked int64
		if err := rows.Scan(&n.ID, &n.key, &n.Role, &labels, &n.Description, &enrolled, &revoked); err != nil {
			return n, err
		}
		n.Enrolled, n.State = time.UnixMilli(enrolled).UTC(), admin.Offline
		if revoked != 0 {
			n.State = admin.Revoked
		}
		n.Labels, err = mesh.ParseLabels(labels)
		return n, err
	}, `SELECT id, public_key, role, labels, description, enrolled, revoked FROM mesh_nodes `+where, args...)
}

func (s *Server) tokens(ctx context.Context, q sqldb.Querier, where string, args ...any) ([]admin.Token, error) {
	return sqldb.Select(ctx, q, func(rows *sql.Rows) (t admin.Token, err error) {
		var labels string
		var created, expires, revoked int64
		if err := rows.Scan(&t.ID, &t.Role, &labels, &t.Description, &created, &expires, &revoked, &t.Node); err != nil {
			return t, err
		}
		t.Admin, t.Created, t.Expires = t.Role == "", time.UnixMilli(created).UTC(), time.UnixMilli(expires).UTC()
		switch {
		case t.Node != "":
			t.State = admin.Spent
		case revoked != 0:
			t.State = admin.Revoked
		case !s.config.Now().Before(t.Expires):
			t.State = admin.Expired
		default:
			t.State = admin.Active
		}
		t.Labels, err = mesh.ParseLabels(labels)
		return t, err
	}, `SELECT id, role, labels, description, created, expires, revoked, node FROM mesh_tokens `+where, args...)
}

// byPrefix returns the one record whose id starts with prefix, of the nodes or
// tokens that list selects.
func byPrefix[T any](ctx context.Context, q sqldb.Querier, list func(context.Context, sqldb.Querier, string, ...any) ([]T, error), what, prefix string) (none T, err error) {
	var found []T
	if len(prefix) >= minPrefix && strings.Trim(prefix, "abcdefghijklmnopqrstuvwxyz0123456789") == "" {
		if found, err = list(ctx, q, `WHERE id LIKE $1 LIMIT 2`, prefix+"%"); err != nil {
			return none, err
		}
	}
	switch len(found) {
	case 0:
		return none, mesh.Errorf(mesh.NotFound, "there is no %s %.40q", what, prefix).
			WithHint("give an id from the list, or at least its first four characters")
	case 1:
		return found[0], nil
	}
	return none, mesh.Errorf(mesh.Invalid, "more than one %s starts with %q", what, prefix)
}

// pruneRecords removes the tokens that expired, and the nodes that were revoked, before
// oldest. A deleted node is unknown, so it is still refused.
func (s *Server) pruneRecords(ctx context.Context, oldest time.Time) error {
	return s.db.Write(ctx, func(tx *sql.Tx) error {
		_, err := tx.Exec(`DELETE FROM mesh_tokens WHERE expires < $1`, oldest.UnixMilli())
		if err == nil {
			_, err = tx.Exec(`DELETE FROM mesh_nodes WHERE revoked > 0 AND revoked < $1`, oldest.UnixMilli())
		}
		if err == nil {
			_, err = tx.Exec(`DELETE FROM mesh_replicas WHERE seen < $1`, s.config.Now().Add(-replicaExpiry).UnixMilli())
		}
		return err
	})
}
