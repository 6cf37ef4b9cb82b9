package sqldb

import (
	"database/sql"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite" // the "sqlite" driver
)

// openSQLite creates a missing file, readable by its owner alone.
func openSQLite(path string) (db *sql.DB, name string, err error) {
	if path, err = filepath.Abs(path); err != nil {
		return nil, "", err
	}
	if _, err := os.Stat(path); err != nil {
		// SQLite gives its journals the mode of this file.
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			return nil, "", fmt.Errorf("create database: %w", err)
		}
	}
	settings := url.Values{
		"_pragma": {"busy_timeout(5000)", "journal_mode(WAL)", "synchronous(FULL)"},
		"_txlock": {"immediate"}, // a writer waits at BEGIN, instead of failing halfway
	}
	db, err = sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: settings.Encode()}).String())
	return db, path, err
}
