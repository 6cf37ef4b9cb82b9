package sandbox

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/testenv"
)

// restorable is a stopped sandbox with two clones. One word is in its own files, in each clone and in its record.
type restorable struct {
	*Kept
	t    *testing.T
	pool *agentbox.Pool
}

func newRestorable(t *testing.T) restorable {
	dir := testenv.Home(t)
	t.Setenv("AGENTBOX_HOME", dir)
	dirs, err := home.Find()
	must(t, err)
	r, err := readRecord("testdata/v2.json")
	must(t, err)
	config := agentbox.Config{Home: dir, Provider: testenv.Local(t, dir)}
	k := &Kept{"dev", &Store{Host: Host{Dirs: dirs}, OpenPool: func(context.Context, string) (*agentbox.Pool, string, error) {
		pool, err := agentbox.NewPool(config)
		return pool, "local", err
	}}}
	for _, name := range r.cloneNames() {
		must(t, os.MkdirAll(filepath.Join(k.path(name), historyDir), 0o700))
		must(t, os.WriteFile(filepath.Join(k.path(name), "clone.json"), []byte(`{"version": 1}`), 0o600))
	}
	must(t, k.save(r))
	return restorable{k, t, testenv.Pool(t, config)}
}

func (k restorable) sh(script string, args ...string) string {
	lease := testenv.Acquire(k.t, k.pool, agentbox.Request{Keep: k.Name})
	out := testenv.Sh(k.t, lease.Runner(), script, args...)
	must(k.t, lease.Release(k.t.Context()))
	return out
}

func (k restorable) write(word string) {
	k.sh("echo " + word + " >~/word")
	r, err := k.amend(k.t.Context(), func(r *record) { r.Added = []string{word} })
	must(k.t, err)
	for _, name := range r.cloneNames() {
		must(k.t, os.WriteFile(filepath.Join(k.path(name), "word"), []byte(word), 0o600))
	}
}

func (k restorable) read() string {
	r, err := k.load()
	must(k.t, err)
	words := []string{strings.TrimSpace(k.sh("cat ~/word")), r.Added[0]}
	for _, name := range r.cloneNames() {
		word, _ := os.ReadFile(filepath.Join(k.path(name), "word"))
		words = append(words, string(word))
	}
	return strings.Join(words, " ")
}

// crashes reports whether do was cut short at that step.
func crashes(step int, do func()) (crashed bool) {
	defer func() { interruptRestore, crashed = func() {}, recover() != nil }()
	interruptRestore = func() {
		if step--; step < 0 {
			panic("crash")
		}
	}
	do()
	return false
}

func TestARestoreIsWholeOrNotAtAllAndCanBeUndone(t *testing.T) {
	k, ctx := newRestorable(t), t.Context()
	k.write("old")
	_, err := k.Checkpoint(ctx, "first")
	must(t, err)
	k.write("new")
	outcomes := map[string]int{}
	for step, crashed := 0, true; crashed; step++ {
		crashed = crashes(step, func() { _, err = k.Restore(ctx, "first") })
		must(t, err)
		crashes(2, func() { err = k.awaitRestore(ctx) }) // the recovery is cut short too
		must(t, err)
		must(t, k.awaitRestore(ctx))
		got := k.read()
		if outcomes[got]++; got == "old old old old" {
			all, err := k.Checkpoints(ctx)
			must(t, err)
			_, err = k.Restore(ctx, all[len(all)-1].ID)
			must(t, err)
			got = k.read()
		}
		if got != "new new new new" || k.has(restoringDir) {
			t.Fatalf("after a crash at step %d, the own files, the record and the clones say %q", step, got)
		}
	}
	if len(outcomes) != 2 {
		t.Errorf("the outcomes were %v", outcomes)
	}
}
