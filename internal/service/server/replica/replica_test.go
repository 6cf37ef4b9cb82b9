package replica

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/agentbox/agentbox/internal/sys/sqldb"
)

func TestOnlyASilentOrDeadReplicaIsDeposed(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	db, err := sqldb.Open(ctx, filepath.Join(dir, "db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	join := func(dir string) *Replica {
		r, err := Join(ctx, db, Config{Dir: dir, URL: "here", Timeout: time.Hour})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(r.Close)
		return r
	}
	watcher, neighbour, beating, paused := join(dir), join(dir), join(t.TempDir()), join(t.TempDir())
	alive := func(r *Replica) bool { url, _ := watcher.Locate(ctx, r.ID); return url != "" }
	if was := alive(neighbour); neighbour.lock.Close() != nil || !was || alive(neighbour) {
		t.Error("a neighbour must be alive exactly while it has its lock")
	}
	var stood map[heartbeat]int
	for round := range beats + 1 {
		if !alive(paused) {
			t.Fatalf("deposed after %d rounds", round)
		}
		if stood, err = watcher.round(ctx, stood); errors.Join(err, beating.beat(ctx)) != nil {
			t.Fatal("a living replica failed", err)
		}
	}
	for _, r := range []*Replica{paused, beating} {
		r.lastOK.Store(new(time.Now().Add(-time.Hour)))
	}
	if err := beating.Fence(ctx); err != nil || alive(paused) || !errors.Is(paused.Fence(ctx), ErrDeclaredDead) {
		t.Errorf("the living one got %v, and the paused one %v", err, paused.Fence(ctx))
	}
	beating.lastOK.Store(new(time.Now().Add(-time.Hour)))
	if db.Close(); beating.Fence(ctx) == nil {
		t.Error("a replica without its database passed the fence")
	}
}
