package server

import (
	"context"
	"database/sql"
	"encoding/json"
	"net/http"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/sys/backoff"
	"github.com/agentbox/agentbox/internal/sys/sqldb"
)

const keptDenials, shownDenials = 10_000, 500

// A denial is a connection or a request that a lease's gateway refused.
type denial struct {
	agentbox.NetworkDecision
	Token string `json:"token"`
}

// observer notes a lease's denials without ever holding up its traffic.
func (s *Server) observer(token string, next func(agentbox.NetworkDecision)) func(agentbox.NetworkDecision) {
	return func(d agentbox.NetworkDecision) {
		if next != nil {
			next(d)
		}
		if !d.Allowed {
			s.metrics.denials.Inc()
			d.Remedy = "" // that command works only on a kept sandbox
			select {
			case s.denials <- denial{d, token}:
			default:
			}
		}
	}
}

// storeDenials writes them in batches, so that a flood costs few transactions.
func (s *Server) storeDenials(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case d := <-s.denials:
			batch := []denial{d}
			for range len(s.denials) {
				batch = append(batch, <-s.denials)
			}
			if err := s.DB.Write(ctx, func(tx *sql.Tx) error { return insertDenials(ctx, tx, batch) }); err != nil && ctx.Err() == nil {
				s.Log.Warn("denials were not stored", "error", err)
			}
			_ = backoff.Sleep(ctx, 250*time.Millisecond)
		}
	}
}

func insertDenials(ctx context.Context, tx *sql.Tx, batch []denial) error {
	for _, d := range batch {
		if _, err := tx.ExecContext(ctx, `INSERT INTO server_denials VALUES ($1, $2, $3)`, d.Time.UnixNano(), d.Token, encode(d)); err != nil {
			return err
		}
	}
	_, err := tx.ExecContext(ctx, `DELETE FROM server_denials WHERE at <= (SELECT at FROM server_denials ORDER BY at DESC LIMIT 1 OFFSET $1)`, keptDenials)
	return err
}

func (s *Server) listDenials(w http.ResponseWriter, r *http.Request, token *Token) error {
	entries, err := sqldb.Select(r.Context(), s.DB, func(rows *sql.Rows) (json.RawMessage, error) {
		var entry []byte
		err := rows.Scan(&entry)
		return entry, err
	}, `SELECT entry FROM server_denials WHERE token = $1 OR $2 ORDER BY at DESC LIMIT $3`, token.Name, token.Can(Admin), shownDenials)
	return Reply(w, entries, err)
}
