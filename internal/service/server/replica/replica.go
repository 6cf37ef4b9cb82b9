// Package replica tells the servers that share a database which of them are alive.
//
// A replica is alive exactly while it has a row in the table server_replicas, so
// what a dead one held is found with "holder NOT IN (SELECT id FROM
// server_replicas)". An ID is never used again. No clocks are compared: a replica
// counts up in its row, and the others delete a row that they have seen standing
// still for the whole time-out. One that shares their folder is known to be dead
// as soon as its file lock is free.
package replica

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentbox/agentbox/internal/sys/backoff"
	"github.com/agentbox/agentbox/internal/sys/filelock"
	"github.com/agentbox/agentbox/internal/sys/sqldb"
)

//go:embed migrations
var migrations embed.FS

// beats is how many heartbeats fit in the time-out.
const beats = 10

// ErrDeclaredDead means that the others declared this replica dead and took over its work.
var ErrDeclaredDead = errors.New("this replica was taken for dead")

// Config describes a replica.
type Config struct {
	// Dir holds the lock files.
	Dir string
	// URL is where the others reach it.
	URL string
	// Timeout is how long a replica may be silent. Zero means for ever, which
	// suits a database that only those who share Dir can open.
	Timeout time.Duration
}

// A Replica is one process's membership.
type Replica struct {
	ID string

	config       Config
	db           *sqldb.DB
	lock         *os.File
	lastOK       atomic.Pointer[time.Time] // when the last heartbeat that arrived was sent
	declaredDead atomic.Bool
	checkingLock sync.Mutex // one check at a time, or a lock that another check holds would pass for a live replica's
}

// Join adds a replica, which the caller must Run and Close.
func Join(ctx context.Context, db *sqldb.DB, config Config) (_ *Replica, err error) {
	r := &Replica{ID: strings.ToLower(rand.Text()[:12]), config: config, db: db}
	r.lastOK.Store(new(time.Now()))
	if err := db.Migrate(ctx, "replica", migrations); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return nil, err
	}
	locks, _ := os.ReadDir(config.Dir) // one that was killed while joining or leaving has no row
	for _, lock := range locks {
		if id, ok := strings.CutSuffix(lock.Name(), ".lock"); ok {
			r.deleteIfDead(ctx, id)
		}
	}
	if r.lock, err = filelock.Lock(ctx, r.lockFile(r.ID)); err != nil {
		return nil, err
	}
	_, err = db.ExecContext(ctx, `INSERT INTO server_replicas VALUES ($1, $2, 0)`, r.ID, config.URL)
	if err == nil {
		_, err = r.others(ctx)
	}
	if err != nil {
		r.Close()
		return nil, fmt.Errorf("join the replicas: %w", err)
	}
	return r, nil
}

// Close leaves, so that the others need not wait to take over what remains.
func (r *Replica) Close() {
	r.declaredDead.Store(true)
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if _, err := r.db.ExecContext(ctx, `DELETE FROM server_replicas WHERE id = $1`, r.ID); err == nil {
		os.Remove(r.lock.Name())
	}
	r.lock.Close()
}

// Fence returns nil only if nobody can take this replica for dead during the
// next half of the time-out. Call it just before whatever cannot be undone.
func (r *Replica) Fence(ctx context.Context) error {
	last := *r.lastOK.Load()
	// Check both clocks: the monotonic one stops while a machine sleeps, and the wall clock can be set back.
	if age := max(time.Since(last), time.Since(last.Round(0))); !r.declaredDead.Load() && (r.config.Timeout == 0 || age < r.config.Timeout/2) {
		return nil
	}
	return r.beat(ctx)
}

func (r *Replica) beat(ctx context.Context) error {
	if r.declaredDead.Load() {
		return ErrDeclaredDead
	}
	ctx, cancel := context.WithTimeout(ctx, r.config.Timeout/2)
	defer cancel()
	sent := time.Now()
	err := r.db.QueryRowContext(ctx, `UPDATE server_replicas SET beat = beat + 1 WHERE id = $1 RETURNING beat`, r.ID).Scan(new(int64))
	if errors.Is(err, sql.ErrNoRows) {
		r.declaredDead.Store(true)
		return ErrDeclaredDead
	} else if err = cmp.Or(err, ctx.Err()); err != nil {
		return fmt.Errorf("confirm that this replica is alive: %w", err)
	}
	r.lastOK.Store(&sent)
	return nil
}

// Run sends heartbeats and watches the others until ctx ends, or else returns [ErrDeclaredDead].
func (r *Replica) Run(ctx context.Context) error {
	stood := map[heartbeat]int{}
	for {
		if backoff.Sleep(ctx, cmp.Or(r.config.Timeout/beats, time.Second)) != nil {
			return nil //nolint:nilerr // the end of ctx is no failure
		}
		var err error
		if r.config.Timeout == 0 {
			_, _ = r.others(ctx) // the next round tries again
		} else if stood, err = r.round(ctx, stood); errors.Is(err, ErrDeclaredDead) {
			return err
		}
	}
}

// A heartbeat is a replica's row at one moment.
type heartbeat struct {
	id   string
	beat int64
}

// round counts for how many rounds each row has stood still. A failure starts
// the count anew, as the others could not have reached the database either.
func (r *Replica) round(ctx context.Context, before map[heartbeat]int) (map[heartbeat]int, error) {
	if err := r.beat(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, r.config.Timeout/2)
	defer cancel()
	others, err := r.others(ctx)
	stood := map[heartbeat]int{}
	for _, p := range others {
		if stood[p] = before[p] + 1; stood[p] > beats {
			_, _ = r.db.ExecContext(ctx, `DELETE FROM server_replicas WHERE id = $1 AND beat = $2`, p.id, p.beat) // if this fails, the next round tries again
		}
	}
	return stood, err
}

// others returns the other replicas, less those that have died on this machine.
func (r *Replica) others(ctx context.Context) (living []heartbeat, _ error) {
	all, err := sqldb.Select(ctx, r.db, func(rows *sql.Rows) (p heartbeat, _ error) { return p, rows.Scan(&p.id, &p.beat) },
		`SELECT id, beat FROM server_replicas WHERE id <> $1`, r.ID)
	for _, p := range all {
		if !r.deleteIfDead(ctx, p.id) {
			living = append(living, p)
		}
	}
	return living, err
}

// deleteIfDead deletes a replica whose lock is free, and reports whether it did.
func (r *Replica) deleteIfDead(ctx context.Context, id string) bool {
	if _, err := os.Stat(r.lockFile(id)); err != nil && r.config.Timeout > 0 {
		return false // it is on another machine
	}
	r.checkingLock.Lock()
	defer r.checkingLock.Unlock()
	lock, err := filelock.TryLock(r.lockFile(id))
	if err != nil {
		return false
	}
	defer lock.Close()
	if _, err = r.db.ExecContext(ctx, `DELETE FROM server_replicas WHERE id = $1`, id); err == nil {
		os.Remove(lock.Name())
	}
	return err == nil
}

// Locate returns the URL of a replica, or "" if it is dead.
func (r *Replica) Locate(ctx context.Context, id string) (url string, err error) {
	err = r.db.QueryRowContext(ctx, `SELECT url FROM server_replicas WHERE id = $1`, id).Scan(&url)
	if errors.Is(err, sql.ErrNoRows) || err == nil && id != r.ID && r.deleteIfDead(ctx, id) {
		return "", nil
	}
	return url, err
}

func (r *Replica) lockFile(id string) string {
	return filepath.Join(r.config.Dir, filepath.Base(id)+".lock")
}
