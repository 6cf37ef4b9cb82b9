//go:build linux

package gitguard

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/sys/fspath"
	"github.com/agentbox/agentbox/internal/sys/removeall"
	"github.com/agentbox/agentbox/internal/sys/treewatch"
	"github.com/agentbox/agentbox/internal/testenv"
)

func TestMain(m *testing.M) {
	home, err := os.MkdirTemp("", "gitguard")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(home)
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "GIT_") || strings.HasPrefix(name, "XDG_") {
			os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{
		"HOME": home, "AGENTBOX_HOME": home, "GIT_CONFIG_NOSYSTEM": "1", "GIT_AUTHOR_NAME": "a", "GIT_AUTHOR_EMAIL": "a@example.com",
		"GIT_COMMITTER_NAME": "a", "GIT_COMMITTER_EMAIL": "a@example.com",
	} {
		os.Setenv(name, value)
	}
	m.Run()
}

// prelude has what the scripts share. $RUN is a program that leaves the file $RAN, and `arm FILE` writes another.
const prelude = `
arm() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\ntouch "%s"\n' "$RAN" > "$1"; chmod +x "$1"; }
settings() { mkdir -p "$(dirname "$1")"; printf '[core]\n\tfsmonitor = %s\n' "$RUN" >> "$1"; }
git() { command git -c init.defaultBranch=main -c protocol.file.allow=always "$@"; }
commit() { git commit -q --allow-empty -m message "$@"; }
repo() { git init -q "$1"; (cd "$1"; echo text > file; git add -A; commit); }
`

// A rig is a live folder with a guard and a watcher. Its scripts stand for the user or for the sandbox.
type rig struct {
	*testing.T
	base, folder string
	guard        *Guard
	watcher      *treewatch.Watcher

	mu           sync.Mutex
	uncollected  []func() // what the watcher has got from the guard, until a flush
	busy         bool
	cover, notes []string
	err          error
}

// newRig runs the user's script in a new folder.
func newRig(t *testing.T, script string) *rig {
	t.Helper()
	testenv.Need(t, "git")
	base, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = removeall.Tree(base) })
	r := &rig{T: t, base: base, folder: base + "/folder", busy: true}
	r.must(os.Mkdir(r.folder, 0o755))
	r.sh(`arm "$RUN"; ` + script)
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) try(script string) (string, error) {
	cmd := exec.CommandContext(r.Context(), "sh", "-ec", prelude+script)
	cmd.Dir = r.folder
	cmd.Env = append(os.Environ(), "BASE="+r.base, "RUN="+r.base+"/run", "RAN="+r.base+"/ran", "STATE="+os.Getenv("AGENTBOX_HOME")+"/state"+r.base)
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func (r *rig) sh(script string) string {
	r.Helper()
	out, err := r.try(script)
	if err != nil {
		r.Fatalf("%s: %v\n%s", script, err, out)
	}
	return out
}

// runs reports whether the user's script runs the payload. The script may fail.
func (r *rig) runs(script string) bool {
	os.Remove(r.base + "/ran")
	out, _ := r.try(script)
	r.Log(out)
	return fspath.Kind(r.base+"/ran") != missing
}

func (r *rig) survey() (*Layout, error) {
	var marks []string
	r.must(filepath.WalkDir(r.folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.Name() == ".git" || entry.Name() == "HEAD") {
			marks = append(marks, path)
		}
		if err == nil && entry.IsDir() && path != r.folder && (entry.Name() == ".git" || entry.Name() == "node_modules") {
			return fs.SkipDir
		}
		return err
	}))
	return Survey(r.Context(), r.folder, marks)
}

// tick waits until the clock that stamps files has moved on.
func (r *rig) tick() {
	stamp := func() int64 {
		var now unix.Timespec
		r.must(unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now))
		return now.Nano()
	}
	for range 2 { // a file's own stamp may be ahead by less than a tick
		for began := stamp(); stamp() == began; {
			unix.Nanosleep(&unix.Timespec{Nsec: 1e6}, nil) //nolint:errcheck // the loop goes on
		}
	}
}

func (r *rig) open() *rig {
	r.Helper()
	layout, err := r.survey()
	r.must(err)
	r.tick()
	r.guard, err = Open(r.base+"/guard", r.folder, layout)
	r.must(err)
	return r
}

// watch hands the guard each change as it happens.
func (r *rig) watch() *rig {
	r.watcher = treewatch.New(func(c treewatch.Changes) {
		if c.Unknown {
			c.Paths = nil
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		cover, notes, err := r.guard.Changed(r.Context(), c.Paths, r.busy)
		r.uncollected = append(r.uncollected, func() { r.collect(cover, notes, err) })
	})
	r.Cleanup(r.watcher.Close)
	r.watcher.Add(r.folder, func(string, bool) bool { return true })
	return r
}

func (r *rig) collect(cover, notes []string, err error) {
	r.cover, r.notes = append(r.cover, cover...), append(r.notes, notes...)
	if r.err == nil {
		r.err = err
	}
}

// atOnce runs a script before the guard has had any of its changes.
func (r *rig) atOnce(script string) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sh(script)
}

// flush returns once the guard has had every change, its own too.
func (r *rig) flush() {
	r.watcher.Flush()
	r.watcher.Flush()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, collect := range r.uncollected {
		collect()
	}
	r.uncollected = nil
}

func (r *rig) settle() {
	r.Helper()
	if r.watcher != nil {
		r.flush()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.collect(r.guard.Settle(r.Context(), r.busy))
	r.must(r.err)
}

// idle runs the user's script while nothing runs in the sandbox.
func (r *rig) idle(script string) {
	r.Helper()
	setBusy := func(busy bool) {
		r.settle()
		r.mu.Lock()
		defer r.mu.Unlock()
		r.busy = busy
	}
	setBusy(false)
	r.sh(script)
	setBusy(true)
}

// names returns paths as they are written in the folder.
func (r *rig) names(paths []string) string {
	return strings.ReplaceAll(strings.Join(sorted(paths), " "), r.folder+"/", "")
}
