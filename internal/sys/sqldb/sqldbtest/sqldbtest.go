// Package sqldbtest lets one test run on both kinds of database.
package sqldbtest

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/sys/sqldb"
)

// Variable is the environment variable with the URL of a PostgreSQL that tests may fill. The
// URL must have a query. The tests in integration/replicas set it, and run other tests again.
const Variable = "AGENTBOX_TEST_DATABASE"

// Location returns where a new, empty database is: in an SQLite file, or in a
// schema of the PostgreSQL that [Variable] names.
func Location(t testing.TB) string {
	t.Helper()
	if url := os.Getenv(Variable); url != "" {
		return Schema(t, url)
	}
	return filepath.Join(t.TempDir(), "test.db")
}

// Schema returns the URL of a new schema in the PostgreSQL at url.
func Schema(t testing.TB, url string) string {
	t.Helper()
	name := "test_" + strings.ToLower(rand.Text())
	if _, err := Open(t, url).ExecContext(t.Context(), `CREATE SCHEMA `+name); err != nil {
		t.Fatal(err)
	}
	return url + "&search_path=" + name
}

// Open opens a database until the test ends.
func Open(t testing.TB, location string) *sqldb.DB {
	t.Helper()
	db, err := sqldb.Open(t.Context(), location)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return db
}
