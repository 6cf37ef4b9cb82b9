package clone

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
	"github.com/agentbox/agentbox/internal/testenv"
)

// files describes a tree: a link's content starts with "->".
type files map[string]string

func (f files) write(t *testing.T, dir string) {
	t.Helper()
	for name, content := range f {
		name = filepath.Join(dir, name)
		err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.RemoveAll(name))
		if target, isLink := strings.CutPrefix(content, "->"); isLink {
			err = errors.Join(err, os.Symlink(target, name))
		} else {
			err = errors.Join(err, os.WriteFile(name, []byte(content), 0o644))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func readFiles(dir string) files {
	f := files{}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path, dir+"/")
		if target, err := os.Readlink(path); err == nil {
			f[name] = "->" + target
		} else if content, err := os.ReadFile(path); err == nil {
			f[name] = string(content)
		} else if inside, _ := os.ReadDir(path); len(inside) == 0 {
			f[name] = "(an empty folder)"
		}
		return err
	})
	return f
}

// worked returns a clone of a tree with the files before, which a sandbox has changed to
// after.
func worked(t *testing.T, before, after files) *Clone {
	c := &Clone{dir: t.TempDir(), state: state{Version: cloneFormat, Top: t.TempDir(), Repositories: []repository{{Dir: ".", History: "0"}}}}
	before.write(t, c.Top())
	after.write(t, c.path("tree"))
	files{"objects/0": ""}.write(t, c.dir)
	c.state.Base = scanAll(t, c.Top())
	if err := c.save(); err != nil {
		t.Fatal(err)
	}
	return reopen(t, c)
}

func reopen(t *testing.T, old *Clone) *Clone {
	t.Helper()
	old.Close()
	c, err := Open(t.Context(), old.dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func scanAll(t *testing.T, dir string) (found filetree.Versions) {
	if err := filetree.WithRoot(dir, func(root *os.Root) (err error) {
		found, err = filetree.Scan(t.Context(), root, slices.Collect(maps.Keys(readFiles(dir))), nil)
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return found
}

func reviewed(t *testing.T, c *Clone) (r Review) {
	r.now = scanAll(t, c.path("tree"))
	var pool *agentbox.Pool
	if users := scanAll(t, c.Top()); slices.ContainsFunc(union(c.changedSinceBase(r.now), c.appliedNames()), func(name string) bool { return users[name] != c.state.Base[name] }) {
		pool = testenv.Pool(t, agentbox.Config{}) // for a merge
	}
	if err := c.compare(t.Context(), pool, &r); err != nil {
		t.Fatal(err)
	}
	return r
}

var (
	before = files{"same": "s", "edited": "old", "gone/deep": "g", "was-file": "f", "was-folder/a": "a", "link": "->same", "caf\xe9": "1"}
	after  = files{"same": "s", "edited": "new", "new/deep": "n", "was-file/b": "b", "was-folder": "f", "link": "->edited", "caf\xe9": "2"}
)

// crashAt applies, and stops dead before the nth step. It reports whether there was one.
func crashAt(t *testing.T, c *Clone, n int) bool {
	return crashIn(t, n, func() error { return c.Apply(t.Context(), reviewed(t, c)) })
}

func crashIn(t *testing.T, n int, change func() error) (crashed bool) {
	defer func() { filetree.Interrupt, crashed = func() {}, recover() != nil }()
	filetree.Interrupt = func() {
		if n--; n < 0 {
			panic("crash")
		}
	}
	if err := change(); err != nil {
		t.Error(err)
	}
	return false
}

func TestACrashAtAnyStepLeavesAllOrNothing(t *testing.T) {
	var undone, done int
	for n, crashed := 0, true; crashed; n++ {
		c := worked(t, before, after)
		crashed = crashAt(t, c, n)
		c = reopen(t, c)
		switch got, pending := readFiles(c.Top()), len(reviewed(t, c).Changes); {
		case maps.Equal(got, before) && pending > 0:
			undone++
		case maps.Equal(got, after) && pending == 0:
			done++
		default:
			t.Fatalf("a crash at step %d left %d changes pending, and %q", n, pending, got)
		}
	}
	if undone < 10 || done < 2 {
		t.Errorf("%d crashes were undone and %d were complete", undone, done)
	}
}

func TestUndoingKeepsWhatTheUserEditedAfterTheCrash(t *testing.T) {
	c := worked(t, files{"a": "old", "b": "old"}, files{"a": "new", "b": "new"})
	if !crashAt(t, c, 7) || readFiles(c.Top())["a"] != "new" {
		t.Fatalf("the crash came elsewhere: %q", readFiles(c.Top()))
	}
	files{"a": "mine"}.write(t, c.Top())
	if got := readFiles(reopen(t, c).Top()); got["a"] != "mine" || got["b"] != "old" || len(got) != 3 {
		t.Errorf("got %q, want the edit, the old b, and the old a beside them", got)
	}
}

func TestTheUsersEditsAreNeverOverwritten(t *testing.T) {
	for name, edit := range map[string]files{
		"an edit of an edited file":       {"edited": "mine"},
		"an edit of a deleted file":       {"gone/deep": "mine"},
		"a new file of the same name":     {"new/deep": "mine"},
		"a file in the way of a folder":   {"new": "mine"},
		"a file in a folder that is gone": {"was-folder/ignored": "mine"},
		"a link into the git folder":      {".git/config": "mine", "new": "->.git"},
	} {
		for _, late := range []bool{false, true} {
			c := worked(t, before, after)
			r := reviewed(t, c)
			if edit.write(t, c.Top()); !late {
				r = reviewed(t, c)
			}
			want := readFiles(c.Top())
			if err := c.Apply(t.Context(), r); !errors.Is(err, filetree.ErrConflict) {
				t.Errorf("%s (after the review: %v): got %v", name, late, err)
			}
			if diff := cmp.Diff(want, readFiles(c.Top())); diff != "" {
				t.Errorf("%s (after the review: %v): %s", name, late, diff)
			}
		}
	}
}

func TestOtherEditsStayAndASecondApplyBringsOnlyNewWork(t *testing.T) {
	c := worked(t, files{"a": "1", "b": "1"}, files{"a": "2", "b": "1"})
	files{"b": "mine"}.write(t, c.Top())
	if err := errors.Join(os.Chmod(c.Top()+"/a", 0o600), c.Apply(t.Context(), reviewed(t, c))); err != nil {
		t.Fatal(err)
	}
	if info, _ := os.Stat(c.Top() + "/a"); info.Mode() != 0o600 {
		t.Errorf("a private file now has mode %v", info.Mode())
	}
	files{"a": "mine too"}.write(t, c.Top())
	files{"c": "3"}.write(t, c.path("tree"))
	if err := c.Apply(t.Context(), reviewed(t, c)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(files{"a": "mine too", "b": "mine", "c": "3"}, readFiles(c.Top())); diff != "" {
		t.Error(diff)
	}
}

func TestAFileThatChangesAfterTheReviewIsNotApplied(t *testing.T) {
	c := worked(t, files{"a": "old"}, files{"a": "reviewed"})
	r := reviewed(t, c)
	files{"a": "swapped"}.write(t, c.path("tree"))
	if err := c.Apply(t.Context(), r); err == nil || !maps.Equal(readFiles(c.Top()), files{"a": "old"}) {
		t.Errorf("got %v and %q", err, readFiles(c.Top()))
	}
}

func checkName(t *testing.T, name string) {
	if !filetree.IsWorkingFile(name) {
		return
	}
	if full := strings.ToLower(filepath.Join("/top", name)) + "/"; !strings.HasPrefix(full, "/top/") || strings.Contains(full, "/.git/") {
		t.Errorf("%q passes for a working file", name)
	}
	var back filetree.Versions
	if data, _ := json.Marshal(filetree.Versions{name: "v"}); json.Unmarshal(data, &back) != nil || back[name] != "v" {
		t.Errorf("%q is stored as %s", name, data)
	}
	if workspace.RunBy(name) != "" && workspace.RunBy("a/"+name) == "" {
		t.Errorf("%q is flagged only at the top", name)
	}
}

func TestNoNameLeadsOutOrIntoGit(t *testing.T) {
	r, parts := rand.New(rand.NewPCG(1, 2)), []string{"/", "/", ".", "..", ".git", ".GiT", "a", `"`, "\xe9", ".envrc"}
	for range 5000 {
		var name string
		for range r.IntN(6) {
			name += parts[r.IntN(len(parts))]
		}
		checkName(t, name)
	}
	if filetree.IsWorkingFile(".g\u200cit/config") || !filetree.IsWorkingFile("a/.gitignore") || workspace.RunBy("web/.github/workflows/ci.yml") != "CI" || workspace.RunBy("workflows/ci.yml") != "" {
		t.Error("a known name is misjudged")
	}
}

func FuzzName(f *testing.F) {
	f.Add("a/.git./hooks")
	f.Fuzz(checkName)
}

func TestACloneOfFormat1Opens(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/v1")); err != nil {
		t.Fatal(err)
	}
	c := reopen(t, &Clone{dir: dir})
	if c.Top() != "/srv/api" || !maps.Equal(c.state.Base, scanAll(t, c.path("tree"))) || len(c.state.Origin) != 1 {
		t.Errorf("got %+v", c.state)
	}
}
