package checkpoint

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sandbox/userconfig"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
	"github.com/agentbox/agentbox/internal/sys/removeall"
	"github.com/agentbox/agentbox/internal/testenv"
)

// A rig is a folder and a store. Shell scripts stand for both the user and the sandbox.
type rig struct {
	testing.TB
	*Store
	dir    string
	folder Folder
}

func newRig(t testing.TB, script string) *rig {
	base, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	t.Cleanup(func() { _ = removeall.Tree(base) })
	dirs, err := home.At(base + "/home")
	must(t, err)
	r := &rig{TB: t, Store: In(dirs), dir: base + "/work"}
	r.folder.Path = r.dir
	must(t, os.Mkdir(r.dir, 0o755))
	r.sh(script)
	return r
}

// newRepo returns a rig whose folder is a repository with one commit, of a, b and c.
func newRepo(t *testing.T, script string) *rig {
	testenv.Need(t, "git")
	r := newRig(t, "git init -qb main; for f in a b c; do echo $f >$f; done; git add .; git commit -qm first\n"+script)
	repo, err := gitrepo.At(r.dir)
	must(t, err)
	r.folder.Repos = []gitrepo.Repo{repo}
	var pool *agentbox.Pool // made only for the tests that need a sandbox, which -short skips
	r.WithPool = func(_ context.Context, use func(*agentbox.Pool) error) error {
		if pool == nil {
			pool = testenv.Pool(t, agentbox.Config{})
		}
		return use(pool)
	}
	return r
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got)\n%s", diff)
	}
}

func mentions(t testing.TB, notes []string, want string) {
	t.Helper()
	if !strings.Contains(strings.Join(notes, "\n"), want) {
		t.Fatalf("no note has %q: %q", want, notes)
	}
}

func (r *rig) sh(script string) string {
	r.Helper()
	sh := exec.Command("sh", "-euc", "umask 022\n"+script)
	sh.Dir = r.dir
	sh.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@localhost", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@localhost")
	out, err := sh.CombinedOutput()
	if err != nil {
		r.Fatalf("%s: %v: %s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (r *rig) limit(settings string) {
	must(r, os.MkdirAll(r.dirs.Config, 0o700))
	must(r, os.WriteFile(userconfig.Path(r.dirs), []byte("checkpoints: "+settings), 0o600))
}

func (r *rig) begin() (*Session, []string) {
	r.Helper()
	s, notes, err := r.Begin(r.Context(), "box", "sh", []Folder{r.folder}, false)
	must(r, err)
	return s, notes
}

func (r *rig) end(s *Session) (changes, notes []string) {
	r.Helper()
	found, notes, err := s.End(r.Context(), false)
	must(r, err)
	for _, c := range found {
		changes = append(changes, c.Status+" "+c.Path)
	}
	return changes, notes
}

// session runs a script as a sandbox would, and returns what it changed.
func (r *rig) session(script string) []string {
	r.Helper()
	s, _ := r.begin()
	r.sh(script)
	changes, _ := r.end(s)
	return changes
}

func (r *rig) planned(to string, paths ...string) *Plan {
	r.Helper()
	p, err := r.Plan(r.Context(), Request{Scope{Dir: r.dir}, to, paths})
	must(r, err)
	return p
}

func (r *rig) undo(to string, paths ...string) *Plan {
	r.Helper()
	p := r.planned(to, paths...)
	_, err := r.Undo(r.Context(), p, "")
	must(r, err)
	return p
}

func (r *rig) history() []Checkpoint {
	all, err := r.History(Scope{Dir: r.dir})
	must(r, err)
	return all
}

func (r *rig) patch() string {
	r.Helper()
	d, err := r.Diff(r.Context(), Scope{Dir: r.dir})
	must(r, err)
	defer d.Close()
	var patch bytes.Buffer
	must(r, d.WritePatch(&patch))
	return patch.String()
}

func steps(p *Plan) (lines []string) {
	for _, s := range p.Files {
		line := strings.TrimSpace(s.Action + " " + s.Path + " " + s.To)
		if s.ChangedSince {
			line += "!"
		}
		lines = append(lines, line)
	}
	return lines
}

// tree describes all that is in the folder, but for the .git at its top.
func (r *rig) tree() map[string]string {
	found := map[string]string{}
	_ = filepath.Walk(r.dir, func(path string, info fs.FileInfo, _ error) error {
		if path == r.dir+"/.git" && len(r.folder.Repos) > 0 {
			return fs.SkipDir
		}
		text, err := os.Readlink(path)
		if err != nil && info.Mode().IsRegular() {
			content, _ := os.ReadFile(path)
			if text = string(content); len(text) > 100 {
				text = shortHash(content)
			}
		}
		found["."+path[len(r.dir):]] = fmt.Sprint(info.Mode(), " ", text)
		return nil
	})
	return found
}

// stored returns the content of all the store's files.
func (r *rig) stored() (all []byte) {
	_ = filepath.WalkDir(r.path(), func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path)
		all = append(all, content...)
		return nil
	})
	return all
}

// crashAt calls work, and stops it dead before the nth step. It reports whether there was one.
func crashAt(n int, work func()) (crashed bool) {
	type crash struct{}
	defer func() {
		filetree.Interrupt = func() {}
		if cause := recover(); cause != nil {
			if _, crashed = cause.(crash); !crashed {
				panic(cause)
			}
		}
	}()
	filetree.Interrupt = func() {
		if n--; n < 0 {
			panic(crash{})
		}
	}
	work()
	return false
}

func lower[T any](t *testing.T, limit *T, to T) {
	old := *limit
	*limit = to
	t.Cleanup(func() { *limit = old })
}
