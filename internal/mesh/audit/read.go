package audit

import (
	"context"
	"database/sql"
	"encoding/json"
	"math"
	"time"

	"github.com/agentbox/agentbox/internal/sys/sqldb"
)

const (
	pageSize       = 1000
	followInterval = 500 * time.Millisecond // how often to poll for entries that other replicas add
)

// A row is an entry as it is stored.
type row struct {
	Link
	entry string
}

func scanRow(rows *sql.Rows) (r row, err error) {
	err = rows.Scan(&r.Seq, &r.entry, &r.Hash)
	return r, err
}

// decode returns as much of the entry as it can read. Reporting damage is left to Verify.
func (r row) decode() (e Entry) {
	_ = json.Unmarshal([]byte(r.entry), &e)
	e.Seq, e.Hash = r.Seq, r.Hash
	return e
}

func pageAfter(ctx context.Context, q sqldb.Querier, seq int64) ([]row, error) {
	return sqldb.Select(ctx, q, scanRow, `SELECT seq, entry, hash FROM mesh_audit WHERE seq > $1 ORDER BY seq LIMIT $2`, seq, pageSize)
}

// Read passes the entries that match to page, oldest first and some at a time.
// With f.Follow it goes on until ctx ends or page fails.
func (l *Log) Read(ctx context.Context, f Filter, page func([]Entry) error) error {
	after, err := l.start(ctx, f)
	if err != nil {
		return err
	}
	for {
		l.mu.Lock()
		grown := l.grown
		l.mu.Unlock()
		rows, err := pageAfter(ctx, l.config.DB, after)
		if err != nil {
			return err
		}
		var entries []Entry
		for _, r := range rows {
			if e := r.decode(); f.matches(e) {
				entries = append(entries, e)
			}
			after = r.Seq
		}
		switch err := page(entries); {
		case err != nil:
			return err
		case len(rows) == pageSize:
			continue
		case !f.Follow:
			return nil
		}
		select {
		case <-grown:
		case <-time.After(followInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// start returns the number of the entry before the first that f wants.
func (l *Log) start(ctx context.Context, f Filter) (int64, error) {
	for before, wanted := int64(math.MaxInt64), f.Last; wanted > 0; {
		rows, err := sqldb.Select(ctx, l.config.DB, scanRow,
			`SELECT seq, entry, hash FROM mesh_audit WHERE seq < $1 ORDER BY seq DESC LIMIT $2`, before, pageSize)
		if err != nil || len(rows) == 0 {
			return 0, err
		}
		for _, r := range rows {
			if before = r.Seq; f.matches(r.decode()) {
				if wanted--; wanted == 0 {
					return r.Seq - 1, nil
				}
			}
		}
	}
	return 0, nil
}
