package audit

import (
	"context"
	"crypto/ed25519"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/sys/sqldb/sqldbtest"
)

type fixture struct {
	*Log
	t   *testing.T
	now time.Time
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newLog returns a log of n calls, an hour apart.
func newLog(t *testing.T, n int) *fixture {
	dir := t.TempDir()
	db := sqldbtest.Open(t, sqldbtest.Location(t))
	var err error
	f := &fixture{t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	f.Log, err = Open(t.Context(), Config{DB: db, Key: ed25519.NewKeyFromSeed(make([]byte, 32)), Now: func() time.Time { return f.now }, Witness: filepath.Join(dir, "head")})
	check(t, err)
	f.add(n)
	return f
}

func (f *fixture) add(n int) {
	for i := range n {
		f.now = f.now.Add(time.Hour)
		check(f.t, f.Append(Entry{Event: Call, Decision: []string{Allow, Deny}[i%2], Node: fmt.Sprint("node", i), Service: "mcp://db", Labels: mesh.Labels{"n": fmt.Sprint(i)}}))
	}
}

func (f *fixture) restart() {
	var err error
	check(f.t, f.Checkpoint())
	f.Log, err = Open(f.t.Context(), f.config)
	check(f.t, err)
}

func (f *fixture) exec(query string, args ...any) {
	_, err := f.config.DB.Exec(query, args...)
	check(f.t, err)
}

func (f *fixture) problem(seen Link) string {
	report, err := f.Verify(f.t.Context(), seen)
	check(f.t, err)
	if report.OK != (report.Problem == "") {
		f.t.Errorf("the report contradicts itself: %+v", report)
	}
	return report.Problem
}

func (f *fixture) seqs(filter Filter) (seqs []int64) {
	check(f.t, f.Read(f.t.Context(), filter, func(page []Entry) error {
		for _, e := range page {
			seqs = append(seqs, e.Seq)
		}
		return nil
	}))
	return seqs
}

// rewrite edits an entry and recomputes every hash, as one without the key can.
func (f *fixture) rewrite() (last Link) {
	f.exec(`UPDATE mesh_audit SET entry = replace(entry, 'deny', 'allow') WHERE seq = 2`)
	rows, err := pageAfter(f.t.Context(), f.config.DB, 0)
	check(f.t, err)
	for _, r := range rows {
		last = last.next(r.entry)
		f.exec(`UPDATE mesh_audit SET hash = $1 WHERE seq = $2`, last.Hash, last.Seq)
	}
	return last
}

func TestTamperingIsCaughtAndStaysCaught(t *testing.T) {
	run := func(query string) func(*fixture) { return func(f *fixture) { f.exec(query) } }
	for want, tamper := range map[string]func(*fixture){
		"entry 2 was altered": run(`UPDATE mesh_audit SET entry = replace(entry, 'deny', 'allow') WHERE seq = 2`),
		"entry 3 is missing":  run(`DELETE FROM mesh_audit WHERE seq = 3`),
		"entry 1 is missing":  run(`DELETE FROM mesh_audit WHERE seq < 3`),
		"entry 0 was altered": run(`INSERT INTO mesh_audit VALUES (0, '{}', '')`),
		"entry 6 was altered": run(`INSERT INTO mesh_audit VALUES (6, '{}', '')`),
		"the tail was cut":    run(`DELETE FROM mesh_audit WHERE seq > 3`),
		"from entry 5 to 0":   run(`DELETE FROM mesh_audit; UPDATE mesh_audit_head SET head = ''`),
		"recomputed":          func(f *fixture) { f.rewrite() },
		"not signed": func(f *fixture) {
			f.exec(`UPDATE mesh_audit_head SET head = replace(head, $1, $2)`, f.head.Last.Hash, f.rewrite().Hash)
		},
		"from entry 7 to 5": func(f *fixture) {
			old := f.stored
			f.add(2)
			f.exec(`DELETE FROM mesh_audit WHERE seq > 5`)
			f.exec(`UPDATE mesh_audit_head SET head = $1`, old)
		},
	} {
		t.Run(want, func(t *testing.T) {
			f := newLog(t, 5)
			if problem := f.problem(Link{}); problem != "" {
				t.Fatalf("untouched: %s", problem)
			}
			tamper(f)
			f.restart()
			if problem := f.problem(Link{}); !strings.Contains(problem, want) {
				t.Errorf("got %q", problem)
			}
			f.add(2)
			f.restart()
			if f.problem(Link{}) == "" {
				t.Error("later entries made the damage good")
			}
		})
	}
}

func TestAForgedHeadIsNotSignedOverEvenWithoutTheWitness(t *testing.T) {
	f := newLog(t, 5)
	f.exec(`UPDATE mesh_audit_head SET head = replace(head, $1, $2)`, f.head.Last.Hash, f.rewrite().Hash)
	var err error
	f.Log, err = Open(t.Context(), f.config)
	check(t, err)
	f.add(1)
	if f.problem(Link{}) == "" || len(f.seqs(Filter{Event: Break})) != 1 {
		t.Error("the forgery went unnoticed")
	}
}

func TestAHeadNotedEarlierCatchesSomeoneWithTheKey(t *testing.T) {
	f := newLog(t, 5)
	noted := f.head.Last
	if problem := f.problem(noted); problem != "" {
		t.Fatal(problem)
	}
	forged := Head{Last: f.rewrite()}
	f.exec(`UPDATE mesh_audit_head SET head = $1`, forged.sign(f.config.Key))
	if f.problem(Link{}) != "" || !strings.Contains(f.problem(noted), "seen earlier") || f.problem(Link{Seq: 9}) == "" {
		t.Errorf("got %q", f.problem(noted))
	}
}

func TestRetentionKeepsTheLogBoundedAndVerifiable(t *testing.T) {
	f := newLog(t, 10)
	prune := func(age time.Duration, most int64, want string) {
		t.Helper()
		check(t, f.Prune(t.Context(), f.now.Add(-age), most))
		if got := fmt.Sprint(f.seqs(Filter{}), f.problem(Link{})); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	prune(100*time.Hour, 7, "[4 5 6 7 8 9 10]")
	prune(4*time.Hour, 100, "[6 7 8 9 10]")
	f.exec(`UPDATE mesh_audit SET entry = replace(entry, '2030', '2020') WHERE seq = 6`)
	prune(4*time.Hour, 100, "[6 7 8 9 10]entry 6 was altered")
	prune(-time.Hour, 0, "[]")
	f.add(1)
	prune(time.Hour, 1, "[11]")
}

func TestFilters(t *testing.T) {
	f := newLog(t, 6)
	for want, filter := range map[string]Filter{
		"[2 4 6]":       {Decision: Deny},
		"[4 6]":         {Decision: Deny, Last: 2},
		"[1 3 5]":       {Decision: Allow, Last: 50},
		"[3]":           {Node: "node2"},
		"[4]":           {Labels: mesh.Labels{"n": "3"}, Service: "db"},
		"[5 6]":         {Since: f.now.Add(-time.Hour)},
		"[1 2 3 4 5 6]": {Service: "mcp://db"},
		"[]":            {Tool: "drop"},
	} {
		if got := fmt.Sprint(f.seqs(filter)); got != want {
			t.Errorf("%+v: got %s, want %s", filter, got, want)
		}
	}
}

func TestWritersShareOneChainAndAFailedChangeLeavesNothing(t *testing.T) {
	f := newLog(t, 0)
	f.exec(`CREATE TABLE things (n BIGINT)`)
	second, err := Open(t.Context(), f.config) // as another process would
	check(t, err)
	const total = pageSize + 200
	ctx, stop := context.WithCancel(t.Context())
	var all sync.WaitGroup
	followed := 0
	all.Go(func() {
		_ = f.Read(ctx, Filter{Follow: true}, func(page []Entry) error {
			if followed += len(page); followed == total/2+1 {
				stop()
			}
			return nil
		})
	})
	var writers sync.WaitGroup
	refused := errors.New("refused")
	for i := range total {
		writers.Go(func() {
			want := []error{nil, refused}[i%2]
			if err := []*Log{f.Log, second}[i/2%2].Commit(func(tx *sql.Tx) (Entry, error) {
				_, err := tx.Exec(`INSERT INTO things VALUES ($1)`, i%2)
				return Entry{Event: TokenCreate}, errors.Join(err, want)
			}); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		})
	}
	writers.Wait()
	f.add(1)
	all.Wait()
	var count, sum int
	check(t, f.config.DB.QueryRow(`SELECT COUNT(*), SUM(n) FROM things`).Scan(&count, &sum))
	if problem := f.problem(Link{}); count != total/2 || sum != 0 || problem != "" {
		t.Errorf("%d rows, %d of them refused; %s", count, sum, problem)
	}
}

func TestAVersionOneLogStillVerifies(t *testing.T) {
	f := newLog(t, 0)
	rows, err := os.ReadFile("testdata/v1.sql")
	check(t, err)
	f.exec(string(rows))
	f.add(1)
	if got := fmt.Sprint(f.seqs(Filter{Service: "db"}), f.problem(Link{})); got != "[1 2 3]" {
		t.Error(got)
	}
}
