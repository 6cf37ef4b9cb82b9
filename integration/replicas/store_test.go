//go:build integration

// Package replicas tests what shares a real PostgreSQL.
package replicas

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/sync/errgroup"

	"github.com/agentbox/agentbox/internal/mesh/meshtest"
	"github.com/agentbox/agentbox/internal/sys/sqldb"
	"github.com/agentbox/agentbox/internal/sys/sqldb/sqldbtest"
	"github.com/agentbox/agentbox/internal/testenv"
	"github.com/agentbox/agentbox/internal/testenv/engines"
)

// again lists the tests that take their database from storetest, as arguments of go test.
var again = [][]string{
	{"./internal/sys/sqldb", "./internal/mesh/audit"},
	{"./internal/mesh/control", "-run", "TestReplicas"},
	{"./internal/service/task/queue", "-run", "TestStore"},
	{"./internal/service/server", "-run", "Quotas|Deposed|Denials"},
	{"./internal/service/task/queue", "-run", "TestStore"},
}

var check, eventually = meshtest.Check, meshtest.Eventually

func postgres(t *testing.T) *engines.Database {
	t.Helper()
	d, err := engines.PostgreSQL(t.Context())
	if errors.Is(err, exec.ErrNotFound) {
		testenv.Lacks(t, err.Error())
	}
	check(t, err)
	t.Cleanup(func() { check(t, d.Close()) })
	return d
}

func TestTheStoresOnPostgreSQL(t *testing.T) {
	t.Parallel()
	d := postgres(t)
	for _, args := range again {
		cmd := exec.CommandContext(t.Context(), "go", append([]string{"test", "-count=1", "-vet=off"}, args...)...)
		cmd.Dir, cmd.Env = "../..", append(os.Environ(), sqldbtest.Variable+"="+d.URL)
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v: %v\n%s", args, err, output)
		}
	}
	var schemas int
	check(t, sqldbtest.Open(t, d.URL).QueryRow(`SELECT COUNT(*) FROM pg_namespace WHERE nspname LIKE 'test%'`).Scan(&schemas))
	if schemas == 0 {
		t.Error("no test used PostgreSQL")
	}
}

func TestSharingADatabase(t *testing.T) {
	t.Parallel()
	d := postgres(t)
	files := fstest.MapFS{"migrations/0001_a.sql": {Data: []byte("-- +goose Up\nCREATE TABLE a (n BIGINT);\nINSERT INTO a VALUES (0);\n")}}
	var racers errgroup.Group
	for range 8 {
		db := sqldbtest.Open(t, d.URL)
		racers.Go(func() error { return db.Migrate(t.Context(), "a", files) })
	}
	check(t, racers.Wait())

	// One that stops in a transaction loses its locks, and what it wrote.
	db := sqldbtest.Open(t, d.URL)
	ctx, cancel := context.WithTimeout(t.Context(), meshtest.Timeout)
	defer cancel()
	var sum int
	err := db.Write(t.Context(), func(stopped *sql.Tx) error {
		_, err := stopped.Exec(`UPDATE a SET n = n + 10`)
		check(t, err)
		check(t, db.QueryRowContext(ctx, `UPDATE a SET n = n + 1 RETURNING n`).Scan(&sum))
		return nil
	})
	if err == nil || sum != 1 {
		t.Errorf("the stopped transaction ended with %v, and the other saw %d", err, sum)
	}

	_, err = sqldb.Open(t.Context(), strings.Replace(d.URL, d.Password, "s3cret", 1))
	if err == nil || !strings.Contains(err.Error(), "password authentication failed") || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("a wrong password gave %v", err)
	}
}
