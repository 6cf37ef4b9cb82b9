// Package sqldb opens and migrates the databases of agentbox's servers. It knows
// none of their tables.
//
// SQL written against it stays within what SQLite and PostgreSQL share: $1
// placeholders, TEXT and BIGINT columns, ON CONFLICT, RETURNING and savepoints.
package sqldb

import (
	"context"
	"database/sql"
	"fmt"
	"io/fs"
	"strings"

	"github.com/pressly/goose/v3"

	"github.com/agentbox/agentbox/internal/fault"
)

const maxConnections = 8

// A DB is an open database. A transaction that has committed is on the disk.
type DB struct {
	*sql.DB
	dialect goose.Dialect
}

// Open opens the database at location: a postgres:// URL, or else the path of an
// SQLite file. No error holds the URL's password.
func Open(ctx context.Context, location string) (*DB, error) {
	open, dialect := openSQLite, goose.DialectSQLite3
	// A mistyped URL must not become the name of a file, with its password in it.
	if strings.Contains(location, "://") || strings.Contains(location, "password=") || strings.HasPrefix(location, "postgres:") {
		open, dialect = openPostgres, goose.DialectPostgres
	}
	db, name, err := open(location)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	if err := db.PingContext(ctx); err != nil {
		db.Close()
		return nil, fmt.Errorf("open database %s: %w", name, err)
	}
	return &DB{db, dialect}, nil
}

// Migrate applies those goose files in the folder "migrations" of files that are
// new. Each component has a history of its own, so several can share a database.
// A schema written by a later release is refused. Replicas that start together
// take turns.
func (db *DB) Migrate(ctx context.Context, component string, files fs.FS) error {
	if db.dialect == goose.DialectPostgres {
		return db.withMigrationLock(ctx, func() error { return db.migrate(ctx, component, files) })
	}
	return db.migrate(ctx, component, files)
}

func (db *DB) migrate(ctx context.Context, component string, files fs.FS) error {
	migrations, err := fs.Sub(files, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(db.dialect, db.DB, migrations,
		goose.WithTableName(component+"_migrations"), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	stored, known, err := provider.GetVersions(ctx)
	if err == nil && stored > known {
		return fault.Hint(fault.Inputf("open database: its %s schema is version %d, and this release knows only %d", component, stored, known),
			"upgrade agentbox")
	}
	if err == nil {
		_, err = provider.Up(ctx)
	}
	if err != nil {
		return fmt.Errorf("migrate %s: %w", component, err)
	}
	return nil
}

// Write runs change in a transaction, which commits if change returns nil. On PostgreSQL
// writers run side by side, so one that acts on what it has read must first update a row that
// competing writers update too. A transaction that waits for anything but the database for
// some seconds is ended.
func (db *DB) Write(ctx context.Context, change func(*sql.Tx) error) error {
	return db.within(ctx, nil, change)
}

// Snapshot runs read on one consistent view, without holding up writers.
func (db *DB) Snapshot(ctx context.Context, read func(*sql.Tx) error) error {
	return db.within(ctx, &sql.TxOptions{ReadOnly: true, Isolation: sql.LevelRepeatableRead}, read)
}

func (db *DB) within(ctx context.Context, options *sql.TxOptions, do func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	if err := do(tx); err != nil {
		_ = tx.Rollback() // err says what went wrong
		return err
	}
	return tx.Commit()
}

// A Querier is a database or a transaction.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Select returns the rows of a query, each made into a T by scan.
func Select[T any](ctx context.Context, q Querier, scan func(*sql.Rows) (T, error), query string, args ...any) ([]T, error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	all := []T{}
	for rows.Next() {
		one, err := scan(rows)
		if err != nil {
			return nil, err
		}
		all = append(all, one)
	}
	return all, rows.Err()
}
