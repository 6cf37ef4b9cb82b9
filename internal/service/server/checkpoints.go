package server

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/service/server/api"
	"github.com/agentbox/agentbox/internal/sys/sqldb"
)

// A token's quota of checkpoints, unless it names its own.
const (
	defaultCheckpoints         = 100
	defaultCheckpointSize Size = 20 << 30
)

// unrecordedFor is how long a checkpoint may be without a row before it counts as left by a crash.
const unrecordedFor = time.Hour

// A Checkpoint describes one of a lease's checkpoints.
type Checkpoint = api.Checkpoint

// A checkpointRow is what is stored of a checkpoint. Its files are with the replica that took it.
type checkpointRow struct {
	Checkpoint
	holder string
	// Order has the fields on which the files depend. It has no args and no variables.
	Order Order `json:"order"`
	// Files is what a plan must know to start from them.
	Files sandbox.SavedFiles `json:"files"`
}

func (r checkpointRow) expired() bool { return time.Now().After(r.Expires) }

func selectCheckpoints(ctx context.Context, q sqldb.Querier, where string, args ...any) ([]checkpointRow, error) {
	return sqldb.Select(ctx, q, func(rows *sql.Rows) (r checkpointRow, err error) {
		var record string
		if err = rows.Scan(&r.holder, &record); err == nil {
			err = json.Unmarshal([]byte(record), &r)
		}
		return r, err
	}, `SELECT holder, record FROM server_checkpoints `+where, args...)
}

// Checkpoint takes a checkpoint of one of the token's own leases, within the token's quota.
func (s *Server) Checkpoint(ctx context.Context, token *Token, lease *Lease, label string) (Checkpoint, error) {
	row, err := s.checkpoint(ctx, token, lease, func() (agentbox.Checkpoint, error) { return lease.Checkpoint(ctx, label) })
	return row.Checkpoint, err
}

// checkpoint records the one that take makes.
func (s *Server) checkpoint(ctx context.Context, token *Token, lease *Lease, take func() (agentbox.Checkpoint, error)) (row checkpointRow, err error) {
	if token.Name != lease.admitted.Token {
		return checkpointRow{}, fmt.Errorf("%w: only a lease's own token may checkpoint it", api.ErrForbidden)
	}
	if err := token.admitCheckpoint(ctx, s.DB, 0); err != nil {
		return checkpointRow{}, err
	}
	if row.Files, err = sandbox.DescribeFiles(ctx, lease.Lease, lease.kits, lease.files); err != nil {
		return checkpointRow{}, err
	}
	taken, err := take()
	if err != nil {
		return checkpointRow{}, err
	}
	ctx, info := context.WithoutCancel(ctx), lease.Info()
	row.Checkpoint = Checkpoint{Checkpoint: taken, Token: token.Name, Provider: info.Provider}
	row.Order.Provider, row.Order.Repository, row.Order.Dir, row.Order.Mode = info.Provider, info.Repository, info.Dir, info.Mode
	if o := lease.order; o != nil {
		row.Order.Workload, row.Order.Kits, row.Order.Image = o.Workload, o.Kits, o.Image
	}
	// The pool may have dropped older ones for it, which must not count.
	if err = s.matchCheckpoints(ctx, `WHERE token = $1`, token.Name); err == nil {
		err = s.insertCheckpoint(ctx, token, row)
	}
	if err != nil {
		return checkpointRow{}, errors.Join(err, s.pools[info.Provider].RemoveCheckpoint(ctx, taken.ID))
	}
	return row, nil
}

func (s *Server) insertCheckpoint(ctx context.Context, token *Token, row checkpointRow) error {
	return s.DB.Write(ctx, func(tx *sql.Tx) error {
		if err := lockAdmissions(ctx, tx); err != nil {
			return err
		}
		if err := token.admitCheckpoint(ctx, tx, Size(row.Size)); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, `INSERT INTO server_checkpoints VALUES ($1, $2, $3, $4)`, row.ID, row.Token, s.Replica.ID, encode(row))
		return err
	})
}

// admitCheckpoint refuses one more of this size if the token has no room for it.
func (t *Token) admitCheckpoint(ctx context.Context, q sqldb.Querier, size Size) error {
	rows, err := selectCheckpoints(ctx, q, `WHERE token = $1`, t.Name)
	if err != nil {
		return err
	}
	rows = slices.DeleteFunc(rows, checkpointRow.expired)
	for _, r := range rows {
		size += Size(r.Size)
	}
	if most := cmp.Or(t.Checkpoints, defaultCheckpoints); len(rows) >= most {
		err = fmt.Errorf("%w: the most checkpoints of the token %s is %d", agentbox.ErrQuota, t.Name, most)
	} else if most := cmp.Or(t.CheckpointSize, defaultCheckpointSize); size > most {
		err = fmt.Errorf("%w: the checkpoints of the token %s may hold %v in all", agentbox.ErrQuota, t.Name, most)
	} else {
		return nil
	}
	return fault.Hint(err, "delete one with DELETE /v1/checkpoints/ID")
}

// Checkpoints lists those that the token may see, on all replicas, oldest first.
func (s *Server) Checkpoints(ctx context.Context, token *Token) ([]Checkpoint, error) {
	rows, err := selectCheckpoints(ctx, s.DB, "")
	all := []Checkpoint{}
	for _, r := range rows {
		if token.sees(r.Token) && !r.expired() {
			all = append(all, r.Checkpoint)
		}
	}
	slices.SortFunc(all, func(a, b Checkpoint) int { return a.Time.Compare(b.Time) })
	return all, err
}

// findCheckpoint returns one that the token may see. If another replica has it, the error is one for [Server.Relay].
func (s *Server) findCheckpoint(ctx context.Context, token *Token, id string) (row checkpointRow, _ error) {
	missing := fmt.Errorf("checkpoint %.40q: %w", id, api.ErrNotFound)
	if home.CheckName(id) != nil {
		return row, missing
	}
	rows, err := selectCheckpoints(ctx, s.DB, `WHERE id = $1`, id)
	if err != nil {
		return row, err
	} else if len(rows) == 0 || !token.sees(rows[0].Token) || rows[0].expired() {
		return row, missing
	}
	if row = rows[0]; row.holder == s.Replica.ID {
		return row, nil
	}
	// One that has stopped may have been this replica, before a restart.
	url, err := s.Replica.Locate(ctx, row.holder)
	if url != "" {
		err = &heldElsewhereError{url}
	}
	return row, err
}

// RemoveCheckpoint deletes one that the token may see.
func (s *Server) RemoveCheckpoint(ctx context.Context, token *Token, id string) error {
	row, err := s.findCheckpoint(ctx, token, id)
	if err != nil {
		return err
	}
	// If the files are with a replica that has stopped, it deletes them when it is back.
	if pool := s.pools[row.Provider]; pool != nil {
		if err := pool.RemoveCheckpoint(ctx, id); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	_, err = s.DB.ExecContext(context.WithoutCancel(ctx), `DELETE FROM server_checkpoints WHERE id = $1`, id)
	return err
}

// matchCheckpoints brings some rows into line with the checkpoints that this replica's pools
// have. Given all rows, it also deletes the checkpoints that have none.
func (s *Server) matchCheckpoints(ctx context.Context, where string, args ...any) error {
	rows, err := selectCheckpoints(ctx, s.DB, where, args...) // first, since a row is stored after its checkpoint
	if err != nil {
		return err
	}
	here := map[string]Checkpoint{}
	for _, name := range s.config.Providers {
		all, err := s.pools[name].Checkpoints(ctx, "")
		if err != nil {
			return err
		}
		for _, c := range all {
			here[c.ID] = Checkpoint{Checkpoint: c, Provider: name}
		}
	}
	for _, r := range rows {
		_, have := here[r.ID]
		switch delete(here, r.ID); {
		case r.expired(), !have && r.holder == s.Replica.ID:
			_, err = s.DB.ExecContext(ctx, `DELETE FROM server_checkpoints WHERE id = $1`, r.ID)
		case have && r.holder != s.Replica.ID:
			_, err = s.DB.ExecContext(ctx, `UPDATE server_checkpoints SET holder = $1 WHERE id = $2 AND holder NOT IN (SELECT id FROM server_replicas)`, s.Replica.ID, r.ID)
		}
		if err != nil {
			return err
		}
	}
	for _, c := range here {
		if where == "" && time.Since(c.Time) > unrecordedFor {
			if err := s.pools[c.Provider].RemoveCheckpoint(ctx, c.ID); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}
