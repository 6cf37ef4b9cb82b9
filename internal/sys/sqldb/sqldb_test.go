package sqldb_test

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/agentbox/agentbox/internal/sys/sqldb"
	"github.com/agentbox/agentbox/internal/sys/sqldb/sqldbtest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func migrations(statements ...string) fstest.MapFS {
	files := fstest.MapFS{}
	for i, statement := range statements {
		files[fmt.Sprintf("migrations/%04d_step.sql", i+1)] = &fstest.MapFile{Data: []byte("-- +goose Up\n" + statement + ";\n")}
	}
	return files
}

func TestComponentsMigrateApartAndNeverBackwards(t *testing.T) {
	db := sqldbtest.Open(t, sqldbtest.Location(t))
	first := migrations("CREATE TABLE a (n BIGINT)")
	second := migrations("CREATE TABLE a (n BIGINT)", "INSERT INTO a VALUES (7)")
	check(t, db.Migrate(t.Context(), "one", first))
	check(t, db.Migrate(t.Context(), "one", second))
	check(t, db.Migrate(t.Context(), "one", second))
	check(t, db.Migrate(t.Context(), "other", migrations("INSERT INTO a VALUES (8)")))
	if err := db.Migrate(t.Context(), "one", first); err == nil || !strings.Contains(err.Error(), "knows only 1") {
		t.Errorf("an older release got %v", err)
	}

	undo := errors.New("undo")
	err := db.Write(t.Context(), func(tx *sql.Tx) error {
		_, err := tx.Exec(`DELETE FROM a`)
		return errors.Join(err, undo)
	})
	got, failed := sqldb.Select(t.Context(), db, func(r *sql.Rows) (n int, _ error) { return n, r.Scan(&n) }, `SELECT n FROM a WHERE n > $1 ORDER BY n`, 0)
	if !errors.Is(err, undo) || failed != nil || fmt.Sprint(got) != "[7 8]" {
		t.Errorf("got %v, %v, %v", got, err, failed)
	}
}

func TestAFileIsItsOwnersAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a b?#%.db")
	check(t, sqldbtest.Open(t, path).Migrate(t.Context(), "one", migrations("CREATE TABLE a (n BIGINT)")))
	for _, name := range []string{path, path + "-wal"} {
		if info, err := os.Stat(name); err != nil || info.Mode().Perm() != 0o600 || info.Size() == 0 {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}
}

func TestNoErrorShowsAPassword(t *testing.T) {
	t.Chdir(t.TempDir())
	nowhere := "host=" + t.TempDir()
	for location, want := range map[string]string{
		"postgres://me:s3cret@/db?" + nowhere:                   `open database "db"`,
		" postgresql:///db?password=s3cret&" + nowhere + "\r\n": `open database "db"`,
		"postgres:///db?password=s3cret&port=many&" + nowhere:   "invalid port",
		"postgres://me:s3cret%@/db?" + nowhere:                  "malformed",
		"postgres://localhost:1/s3cret@/db?" + nowhere:          "malformed",
		"postgres://localhost:1?s3cret@/db&" + nowhere:          "malformed",
		"postgres:/me:s3cret@localhost":                         "does not start with postgres://",
		"mysql://me:s3cret@localhost/db":                        "does not start with postgres://",
		"user=me password=s3cret":                               "does not start with postgres://",
	} {
		if _, err := sqldb.Open(t.Context(), location); err == nil || strings.Contains(err.Error(), "s3cret") || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", location, err, want)
		}
	}
}
