package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/service/server/api"
	"github.com/agentbox/agentbox/internal/service/server/replica"
	"github.com/agentbox/agentbox/internal/sys/sqldb"
)

//go:embed migrations
var migrations embed.FS

// A ledger is an [agentbox.Store] in SQL. A lease's row names the replica that
// has its claim. An ID comes twice only in a restore, which the replica that
// holds the lease does, so a claim needs no row before there is a record.
type ledger struct {
	db      *sqldb.DB
	replica *replica.Replica
	claimed sync.Map // the claims that are open in this process, by ID
	// admitting makes this process's admissions wait here, where they hold no connection.
	admitting chan struct{}
	// admit completes the record of a new lease, or refuses it.
	admit func(ctx context.Context, lease *row, others []row) error
}

// A row is what is stored of a lease.
type row struct {
	api.Record
	// Network is what another replica needs to take the lease over.
	Network agentbox.Network `json:"network,omitzero"`
}

func (l *ledger) Owner(ctx context.Context) (owner string, err error) {
	err = l.db.QueryRowContext(ctx, `INSERT INTO server_settings VALUES ('owner', $1)
		ON CONFLICT (name) DO UPDATE SET value = server_settings.value RETURNING value`, strings.ToLower(rand.Text()[:16])).Scan(&owner)
	return owner, err
}

func (l *ledger) List(ctx context.Context) ([]agentbox.LeaseInfo, error) {
	rows, err := selectRows(ctx, l.db, "")
	return infos(rows), err
}

func infos(rows []row) []agentbox.LeaseInfo {
	all := make([]agentbox.LeaseInfo, len(rows))
	for i, r := range rows {
		all[i] = r.LeaseInfo
	}
	return all
}

func selectRows(ctx context.Context, q sqldb.Querier, where string, args ...any) ([]row, error) {
	return sqldb.Select(ctx, q, func(rows *sql.Rows) (r row, err error) {
		var holder, record string
		if err = rows.Scan(&holder, &record); err == nil {
			err = json.Unmarshal([]byte(record), &r)
		}
		r.Replica = holder
		return r, err
	}, `SELECT holder, record FROM server_leases `+where, args...)
}

func (l *ledger) Claim(ctx context.Context, id string) (agentbox.Claim, error) {
	c := &claim{ledger: l, id: id}
	if _, taken := l.claimed.LoadOrStore(id, c); taken {
		return nil, agentbox.ErrInUse
	}
	if err := c.take(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

type claim struct {
	*ledger
	id       string
	stored   *row // nil while there is none
	updating sync.Mutex
}

// take makes this replica the holder of the row, if there is one.
func (c *claim) take(ctx context.Context) error {
	rows, err := selectRows(ctx, c.db, `WHERE id = $1`, c.id)
	if err != nil || len(rows) == 0 {
		return err
	}
	if c.stored = &rows[0]; c.stored.Replica == c.replica.ID {
		return nil
	}
	if c.stored.adoptable() && ctx.Value(adopting{}) == nil {
		return agentbox.ErrInUse // it is to be adopted, so a sweep must not end it
	}
	if url, err := c.replica.Locate(ctx, c.stored.Replica); err != nil || url != "" {
		return cmp.Or(err, agentbox.ErrInUse)
	}
	err = c.write(ctx, c.db, `UPDATE server_leases SET holder = $1 WHERE id = $2 AND holder = $3`, c.stored.Replica)
	if errors.Is(err, replica.ErrDeclaredDead) {
		return agentbox.ErrInUse // another replica took it first
	}
	return err
}

func (c *claim) Save(ctx context.Context, info agentbox.LeaseInfo, admit func([]agentbox.LeaseInfo) error) error {
	if c.stored != nil {
		return c.update(ctx, func(r *row) { r.LeaseInfo = info })
	}
	return inTurn(ctx, c.admitting, func() error { return c.insert(ctx, info, admit) })
}

func (c *claim) update(ctx context.Context, change func(*row)) error {
	c.updating.Lock()
	defer c.updating.Unlock()
	change(c.stored)
	return c.write(ctx, c.db, `UPDATE server_leases SET record = $3 WHERE holder = $1 AND id = $2`, encode(c.stored))
}

// saveNetwork replaces the stored network of a lease that this replica holds.
func (l *ledger) saveNetwork(ctx context.Context, id string, network agentbox.Network) error {
	c, held := l.claimed.Load(id)
	if !held {
		return api.ErrNoLease
	}
	return c.(*claim).update(ctx, func(r *row) { r.Network = network })
}

func (c *claim) insert(ctx context.Context, info agentbox.LeaseInfo, admit func([]agentbox.LeaseInfo) error) error {
	lease := row{Record: api.Record{LeaseInfo: info, Replica: c.replica.ID}}
	err := c.db.Write(ctx, func(tx *sql.Tx) error {
		if err := lockAdmissions(ctx, tx); err != nil {
			return err
		}
		others, err := selectRows(ctx, tx, "")
		if err != nil {
			return err
		}
		if admit != nil {
			if err := admit(infos(others)); err != nil {
				return err
			}
		}
		if err := c.admit(ctx, &lease, others); err != nil {
			return err
		}
		return c.write(ctx, tx, `INSERT INTO server_leases SELECT CAST($2 AS TEXT), CAST($1 AS TEXT), CAST($3 AS TEXT) WHERE TRUE`, encode(lease))
	})
	if err == nil {
		c.stored = &lease
	}
	return err
}

// lockAdmissions puts the admissions of all replicas in a queue, by one row's lock.
func lockAdmissions(ctx context.Context, tx *sql.Tx) error {
	_, err := tx.ExecContext(ctx, `UPDATE server_settings SET value = value WHERE name = 'owner'`)
	return err
}

func (c *claim) Delete(ctx context.Context) error {
	_, err := c.db.ExecContext(ctx, `DELETE FROM server_leases WHERE holder = $1 AND id = $2`, c.replica.ID, c.id)
	return err
}

func (c *claim) Close() error {
	c.claimed.Delete(c.id)
	return nil
}

// write changes the lease's row, provided that this replica is still alive. In
// the statement, $1 is the replica, $2 the lease and $3 value.
func (c *claim) write(ctx context.Context, q sqldb.Querier, statement, value string) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	changed, err := sqldb.Select(ctx, q, func(*sql.Rows) (bool, error) { return true, nil },
		statement+` AND EXISTS (SELECT 1 FROM server_replicas WHERE server_replicas.id = $1) RETURNING id`, c.replica.ID, c.id, value)
	if err == nil && len(changed) == 0 {
		err = replica.ErrDeclaredDead
	}
	if err != nil {
		return fmt.Errorf("store lease %s: %w", c.id, err)
	}
	return nil
}

// encode returns the JSON of a value that cannot fail to have one.
func encode(v any) string {
	text, _ := json.Marshal(v)
	return string(text)
}
