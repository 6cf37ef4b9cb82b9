package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func emptyStore(t *testing.T) *Store {
	return &Store{Host: Host{Dirs: home.Dirs{State: t.TempDir(), Images: t.TempDir()}}}
}

func TestARemovedSandboxOfFormat1IsFoundByNameAndID(t *testing.T) {
	s := emptyStore(t)
	must(t, os.CopyFS(s.removedDir(""), os.DirFS("testdata/removed-v1")))
	for _, name := range []string{"dev", "dev-0a1b2c"} {
		if r, err := s.Removed(name); err != nil || r.Clones[0] != "/srv/api" || r.Expires().Day() != 8 || r.Variables[0] != "A" {
			t.Errorf("got %+v, %v", r, err)
		}
	}
}

func TestRemovedSandboxesAreBounded(t *testing.T) {
	const day = 24 * time.Hour
	type entry struct {
		age  time.Duration
		size int64
	}
	for name, c := range map[string]struct {
		newestFirst []entry
		left        int
	}{
		"by age":                {[]entry{{0, 1}, {6 * day, 1}, {8 * day, 1}}, 2},
		"by age, the newest":    {[]entry{{8 * day, 1}}, 0},
		"by size":               {[]entry{{0, 4 << 30}, {0, 4 << 30}, {0, 4 << 30}, {0, 1}}, 2},
		"not the newest's size": {[]entry{{0, 20 << 30}, {0, 1}}, 1},
		"by number":             {make([]entry, maxRemoved+2), maxRemoved},
	} {
		s, now := emptyStore(t), time.Now()
		var ids []string
		for i, e := range c.newestFirst {
			ids = append(ids, fmt.Sprintf("dev-%03d", i))
			must(t, os.MkdirAll(s.removedDir(ids[i]), 0o700))
			entry := fmt.Appendf(nil, `{"version": 1, "size": %d, "time": %q}`, e.size, now.Add(-e.age-time.Duration(i)*time.Second).Format(time.RFC3339))
			must(t, atomicfile.WriteUnsynced(filepath.Join(s.removedDir(ids[i]), removedFile), entry, 0o600))
		}
		must(t, os.Mkdir(s.removedDir("half-deleted"), 0o700))
		s.expireRemoved()
		var left []string
		entries, _ := os.ReadDir(s.removedDir(""))
		for _, entry := range entries {
			left = append(left, entry.Name())
		}
		if !slices.Equal(left, ids[:c.left]) {
			t.Errorf("%s: %v are left", name, left)
		}
	}
}
