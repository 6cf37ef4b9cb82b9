package livegit

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
	"github.com/agentbox/agentbox/internal/testenv"
	"github.com/agentbox/agentbox/provider/local"
)

// syncVariable makes the test program do one Sync, so that a test can kill that.
const syncVariable = "LIVEGIT_TEST_SYNC"

func TestMain(m *testing.M) {
	if home := os.Getenv(syncVariable); home != "" {
		if err := syncOnce(home); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "GIT_") || name == "EMAIL" {
			os.Unsetenv(name)
		}
	}
	os.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	os.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	os.Exit(m.Run())
}

func syncOnce(home string) error {
	provider, err := local.New(local.Config{Home: home})
	if err != nil {
		return err
	}
	pool, err := agentbox.NewPool(agentbox.Config{Home: home, Provider: provider})
	if err != nil {
		return err
	}
	defer pool.Close()
	r, err := Load(filepath.Join(home, "live"))
	if err == nil {
		_, err = r.Sync(context.Background(), pool)
	}
	return err
}

// A rig is a user's repository and a sandbox that has it live.
type rig struct {
	*testing.T
	root   string // holds the repository
	top    string // where commands run on both sides
	home   string
	source Source
	pool   *agentbox.Pool
	repo   *Repo
	lease  *agentbox.Lease
}

// shared are the functions that scripts have on both sides.
const shared = `commit() { for f; do mkdir -p "$(dirname "$f")"; echo "$f $(git rev-parse -q --verify HEAD)" >>"$f"; done; git add -- "$@"; git commit -qm "$*" -- "$@"; }
init() { git init -q -b main "$@"; for last; do :; done; git -C "$last" config user.name User; git -C "$last" config user.email user@example.com; }
`

// newRepository returns a rig with a repository of two files, and no sandbox yet.
func newRepository(t *testing.T, script string) *rig {
	t.Helper()
	testenv.Need(t, "git")
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{T: t, root: root, top: root}
	r.user("init repo; cd repo; commit a sub/b\n" + script)
	r.top = filepath.Join(root, "repo")
	return r
}

// start is newRepository and boot.
func start(t *testing.T, script string) *rig {
	t.Helper()
	t.Parallel()
	r := newRepository(t, script)
	r.boot()
	return r
}

func (r *rig) find() (gitrepo.Repo, gitrepo.Config) {
	r.Helper()
	repo, err := gitrepo.Find(r.top)
	r.must(err)
	config, err := gitrepo.ReadConfig(r.Context(), repo)
	r.must(err)
	return repo, config
}

// boot starts a sandbox on r.top, in the place of any earlier one.
func (r *rig) boot(more ...agentbox.Mount) {
	r.Helper()
	if r.pool == nil {
		r.home = testenv.Home(r.T)
		r.pool = testenv.Pool(r.T, agentbox.Config{Home: r.home})
	}
	r.stop()
	r.source.Repo, r.source.Config = r.find()
	r.source.Folders, r.source.Name = append(r.source.Folders, r.top), "box"
	var err error
	r.repo, err = Open(r.Context(), r.pool, filepath.Join(r.home, "live"), r.source)
	r.must(err)
	mounts := append([]agentbox.Mount{{Source: r.top, Target: workspace.Target(r.top), Access: agentbox.ReadWrite}}, r.repo.Mounts()...)
	r.lease = testenv.Acquire(r.T, r.pool, agentbox.Request{
		Mounts: append(mounts, more...), Dir: workspace.Target(r.top), Network: agentbox.Network{Mode: agentbox.NetworkNone},
	})
}

func (r *rig) stop() {
	r.Helper()
	if r.lease != nil {
		r.must(r.lease.Release(r.Context()))
		r.lease = nil
	}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// user runs a script on the host, and returns all that it prints.
func (r *rig) user(script string) string {
	r.Helper()
	sh := exec.Command("sh", "-ec", shared+script)
	sh.Dir = r.top
	out, err := sh.CombinedOutput()
	if err != nil {
		r.Fatalf("%s\n%s%v", script, out, err)
	}
	return strings.TrimRight(string(out), "\n")
}

// inside is like user, in the sandbox.
func (r *rig) inside(script string) string {
	r.Helper()
	return strings.TrimRight(testenv.Sh(r.T, r.lease.Runner(), "exec 2>&1; "+shared+script), "\n")
}

// sync runs a Sync that must give one note for each of the parts, which has it.
func (r *rig) sync(parts ...string) []string {
	r.Helper()
	notes, err := r.repo.Sync(r.Context(), r.pool)
	r.must(err)
	r.wantNotes(notes, parts)
	return notes
}

// finish is like sync. It stops the sandbox, and works from the stored state alone.
func (r *rig) finish(parts ...string) []string {
	r.Helper()
	notes, err := r.tryFinish()
	r.must(err)
	r.wantNotes(notes, parts)
	return notes
}

func (r *rig) tryFinish() ([]string, error) {
	r.Helper()
	r.stop()
	loaded, err := Load(r.repo.dir)
	r.must(err)
	return loaded.Finish(r.Context(), r.pool)
}

func (r *rig) wantNotes(notes, parts []string) {
	r.Helper()
	ok := len(notes) == len(parts)
	for i := 0; ok && i < len(parts); i++ {
		ok = strings.Contains(notes[i], parts[i])
	}
	if !ok {
		r.Fatalf("the notes are %q, want ones with %q", notes, parts)
	}
}

// obey runs the command that a note ends with.
func (r *rig) obey(note string) {
	r.Helper()
	parts := strings.Split(note, "`")
	r.user(parts[len(parts)-2])
}

func (r *rig) equal(got, want string) {
	r.Helper()
	if got != want {
		r.Fatalf("got:\n%s\nwant:\n%s", got, want)
	}
}

const picture = `git rev-parse --symbolic-full-name HEAD; git rev-parse HEAD; git for-each-ref refs/heads refs/tags; git status --porcelain`

// inStep checks that both sides have the same HEAD, branches and tags, and this status.
func (r *rig) inStep(status string) {
	r.Helper()
	r.equal(r.inside(picture), r.user(picture))
	r.equal(r.user("git status --porcelain"), status)
}
