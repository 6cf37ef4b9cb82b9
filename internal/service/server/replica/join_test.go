package replica

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/agentbox/agentbox/internal/sys/sqldb"
)

func TestJoiningRemovesTheLockOfOneThatWasKilledWithoutARow(t *testing.T) {
	dir := t.TempDir()
	db, err := sqldb.Open(t.Context(), filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	for living := range 2 {
		if err := os.WriteFile(filepath.Join(dir, "killed.lock"), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		r, err := Join(t.Context(), db, Config{Dir: dir})
		if err != nil {
			t.Fatal(err)
		}
		defer r.Close()
		if locks, _ := os.ReadDir(dir); len(locks) != living+1 {
			t.Errorf("%d replicas have the locks %v", living+1, locks)
		}
	}
}
