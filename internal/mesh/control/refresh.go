package control

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/roles"
	"github.com/agentbox/agentbox/internal/sys/sqldb"
)

// A replica asks the database for changes before each decision, and every pollInterval for the
// calls in flight. If the database does not answer, it cuts those calls after staleAfter, and
// disconnects its nodes after lostAfter so that they look for another replica.
const (
	pollInterval = 100 * time.Millisecond
	staleAfter   = time.Second - pollInterval
	queryTimeout = 5 * time.Second
	lostAfter    = 10 * time.Second
)

// refresh applies here every change that any replica had committed when it was called. It
// fails if the database does not answer.
func (s *Server) refresh(ctx context.Context) error {
	if s.peers == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	var epoch int64
	asked := time.Now()
	err := s.db.QueryRowContext(ctx, `SELECT epoch FROM mesh_policy`).Scan(&epoch)
	if err == nil && epoch != s.epoch.Load() {
		err = s.catchUp(ctx)
	}
	if err != nil {
		s.config.Log.Debug("ask the database for changes", "error", err)
		return mesh.Errorf(mesh.Unavailable, "the control plane cannot reach its database")
	}
	if last := s.peers.confirmed.Load(); asked.After(*last) {
		s.peers.confirmed.CompareAndSwap(last, &asked)
	}
	return nil
}

// catchUp applies the stored policy, and the revocations made since it last ran.
func (s *Server) catchUp(ctx context.Context) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	var epoch int64
	var document string
	var p roles.Policy
	err := s.db.QueryRowContext(ctx, `SELECT epoch, document FROM mesh_policy`).Scan(&epoch, &document)
	if err == nil {
		err = json.Unmarshal([]byte(document), &p)
	}
	if err != nil {
		return fmt.Errorf("load the policy: %w", err)
	}
	var revoked []string
	switch known := s.epoch.Load(); known {
	case epoch:
		return nil
	case noEpoch: // nobody is connected yet
	default:
		revoked, err = sqldb.Select(ctx, s.db, scanText, `SELECT id FROM mesh_nodes WHERE epoch > $1`, known)
		if err != nil {
			return fmt.Errorf("load the revocations: %w", err)
		}
	}
	cuts := s.directory.apply(p)
	for _, id := range revoked {
		cuts = append(cuts, s.directory.revoke(id)...)
	}
	s.epoch.Store(epoch)
	for _, cut := range cuts {
		s.auditing.Go(func() { s.auditOrLog(cut) })
	}
	return nil
}

const noEpoch = -1

func scanText(rows *sql.Rows) (text string, _ error) { return text, rows.Scan(&text) }

// pollChanges applies the other replicas' changes until ctx ends.
func (s *Server) pollChanges(ctx context.Context) {
	every(ctx, pollInterval, func() { _ = s.refresh(ctx) }) // cutWhenStale acts on failures
}

// cutWhenStale cuts calls, and later sessions, while the database does not answer, since the
// policy here may be out of date. It runs until ctx ends, and never waits for the database
// itself.
func (s *Server) cutWhenStale(ctx context.Context) {
	var stale bool
	every(ctx, pollInterval, func() {
		age := time.Since(*s.peers.confirmed.Load())
		if age > staleAfter && !stale {
			s.config.Log.Warn("the database does not answer, so no call passes")
		} else if age <= staleAfter && stale {
			s.config.Log.Info("the database answers again")
		}
		if stale = age > staleAfter; stale {
			s.directory.cutAll(errors.New("the control plane lost its database"))
		}
		if age > lostAfter {
			s.directory.disconnect()
		}
	})
}

// every calls do now, and then at intervals until ctx ends.
func every(ctx context.Context, interval time.Duration, do func()) {
	for tick := time.Tick(interval); ; {
		do()
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}

func (s *Server) serveReady(w http.ResponseWriter, r *http.Request) {
	mesh.Reply(w, "ok", s.refresh(r.Context()))
}

// cutAll cuts every call in flight.
func (d *directory) cutAll(why error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for f := range d.calls {
		f.cut(why)
	}
}

// disconnect ends the session of every node.
func (d *directory) disconnect() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, m := range d.members {
		d.expel(m, 0)
	}
}
