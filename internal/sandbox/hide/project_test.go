package hide

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
	"github.com/agentbox/agentbox/internal/sys/removeall"
	"github.com/agentbox/agentbox/internal/testenv"
)

// A project is a folder, with a user's home and agentbox's state of its own.
type project struct {
	*testing.T
	top  string
	dirs home.Dirs
}

// In the scripts, "put" makes files with their folders, and "commit" commits what git does not ignore.
const shellFunctions = `put() { for f; do mkdir -p -- "$(dirname -- "$f")"; echo secret >"$f"; done; }
commit() { git init -q; git add -A 2>/dev/null; git -c user.name=t -c user.email=t@example.com commit -qm c --allow-empty; }
ignore() { printf '%s\n' "$@" >>.gitignore; }
`

func newProject(t *testing.T, script string) project {
	testenv.Need(t, "git")
	base, _ := filepath.EvalSymlinks(t.TempDir())
	t.Cleanup(func() { _ = removeall.Tree(base) })
	t.Setenv("HOME", base+"/home")
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	p := project{t, base + "/top", home.Dirs{State: base + "/state", Config: base + "/config"}}
	for _, dir := range []string{p.top, base + "/home", p.dirs.Config} {
		if err := os.Mkdir(dir, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	p.sh(script)
	return p
}

func (p project) sh(script string) string {
	p.Helper()
	sh := exec.Command("sh", "-ec", shellFunctions+script)
	sh.Dir, sh.Stderr = p.top, p.Output()
	out, err := sh.Output()
	if err != nil {
		p.Fatalf("%s: %v", script, err)
	}
	return string(out)
}

func (p project) repos(folder string) (repos []gitrepo.Repo) {
	if repo, err := gitrepo.Find(folder); err == nil {
		repos = append(repos, repo)
	}
	return repos
}

func (p project) find(dir string, rules Rules) (*Set, error) {
	folder := filepath.Join(p.top, dir)
	return Find(p.Context(), p.dirs, folder, p.repos(folder), rules)
}

func (p project) open(dir string, rules Rules) *Set {
	p.Helper()
	s, err := p.find(dir, rules)
	if err != nil {
		p.Fatal(err)
	}
	p.Cleanup(func() { s.Close() })
	return s
}

// hides checks what a new session on dir hides.
func (p project) hides(dir string, rules Rules, want string) {
	p.Helper()
	s := p.open(dir, rules)
	defer s.Close()
	p.same(s.Hidden(), want)
}

func (p project) same(paths []string, want string) {
	p.Helper()
	if got := strings.ReplaceAll(strings.Join(paths, " "), p.top+"/", ""); got != want {
		p.Errorf("got  %q\nwant %q", got, want)
	}
}

// change runs a script, tells s of the paths, and checks what is to be covered.
func (p project) change(s *Set, busy bool, script, changed, want string) (notes []string) {
	p.Helper()
	p.sh(script)
	var paths []string
	for name := range strings.FieldsSeq(changed) {
		paths = append(paths, filepath.Join(p.top, name))
	}
	cover, notes, err := s.Changed(p.Context(), paths, busy)
	if err != nil {
		p.Fatal(err)
	}
	more, _, err := s.Settle(p.Context())
	if err != nil {
		p.Fatal(err)
	}
	p.same(cover, want)
	p.same(more, "")
	return notes
}
