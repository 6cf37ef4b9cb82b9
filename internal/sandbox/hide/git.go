package hide

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/fspath"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// indexWait bounds how long a checkout on the host may delay the hiding of a new file.
const indexWait = 2 * time.Second

// A workTree answers what git tracks and ignores in one repository, or in a folder that is none.
// That takes at most two processes, however many paths are asked about.
type workTree struct {
	repo    gitrepo.Repo
	plain   bool     // the folder is no repository, and repo.GitDir is an empty one of ours
	tracked []string // sorted, and relative to the top
	index   fileID   // of the index that tracked is from; git replaces it to change it

	checker *exec.Cmd // check-ignore, once it is needed
	queries io.WriteCloser
	answers *bufio.Reader
	stderr  bytes.Buffer
}

// openWorkTree reads which files repo tracks at or below dir.
func openWorkTree(ctx context.Context, repo gitrepo.Repo, dir string) (*workTree, error) {
	args := []string{"ls-files", "-z"}
	if dir != repo.Top {
		args = append(args, "--", ":(literal)"+fspath.Relative(repo.Top, dir))
	}
	index := idOf(repo.GitDir + "/index")
	out, err := gitrepo.Output(gitrepo.Query(ctx, repo, args...))
	if err != nil {
		return nil, err
	}
	names := strings.Split(string(out), "\x00")
	return &workTree{repo: repo, tracked: names[:len(names)-1], index: index}, nil
}

// awaitIndex gives a git that has just begun to change the index a moment to finish.
// It reports whether the index has changed since it was read.
func (t *workTree) awaitIndex() bool {
	for start := time.Now(); time.Since(start) < indexWait; time.Sleep(5 * time.Millisecond) {
		if lock, err := os.Lstat(t.repo.GitDir + "/index.lock"); err != nil || time.Since(lock.ModTime()) > time.Minute {
			break
		}
	}
	return idOf(t.repo.GitDir+"/index") != t.index
}

func plainWorkTree(dir, emptyGitDir string) *workTree {
	return &workTree{repo: gitrepo.Repo{Top: dir, GitDir: emptyGitDir}, plain: true}
}

// tracks reports whether path is a tracked file or a submodule.
func (t *workTree) tracks(path string) bool {
	_, found := slices.BinarySearch(t.tracked, fspath.Relative(t.repo.Top, path))
	return found
}

// trackedIn returns the tracked files below dir.
func (t *workTree) trackedIn(dir string) []string {
	name := fspath.Relative(t.repo.Top, dir)
	if name == "" {
		return t.tracked
	}
	from, _ := slices.BinarySearch(t.tracked, name+"/")
	to, _ := slices.BinarySearch(t.tracked, name+string(rune('/'+1)))
	return t.tracked[from:to]
}

// tracksIn returns a faster tracks for the names in one folder.
func (t *workTree) tracksIn(dir string) func(name string) bool {
	tracked, prefix := t.trackedIn(dir), len(dir)-len(t.repo.Top)
	return func(name string) bool {
		_, found := slices.BinarySearchFunc(tracked, name, func(path, name string) int { return strings.Compare(path[prefix:], name) })
		return found
	}
}

// ignores says of each path whether an ignore file matches it or a folder above it.
func (t *workTree) ignores(ctx context.Context, paths []string) ([]bool, error) {
	ignored := make([]bool, len(paths))
	if len(paths) == 0 {
		return ignored, nil
	}
	if t.checker == nil {
		if err := t.startChecker(ctx); t.plain && errors.Is(err, exec.ErrNotFound) {
			return ignored, nil
		} else if err != nil {
			return nil, err
		}
	}
	var queries []byte
	for _, path := range paths {
		queries = append(queries, "./"+fspath.Relative(t.repo.Top, path)+"\x00"...) // a leading colon would be magic
	}
	// Git answers while it reads, so both pipes could fill. If the write fails, so does the read.
	written := make(chan struct{})
	go func(to io.Writer) { _, _ = to.Write(queries); close(written) }(t.queries)
	defer func() { <-written }()
	for i := range paths {
		var fields [4]string // the ignore file, the line, the pattern and the path
		for j := range fields {
			var err error
			if fields[j], err = t.answers.ReadString(0); err != nil {
				t.close()
				return nil, fmt.Errorf("git check-ignore in %s ended early: %s", t.repo.Top, fault.Printable(strings.TrimSpace(t.stderr.String())))
			}
		}
		ignored[i] = fields[2] != "\x00" && fields[2][0] != '!'
	}
	return ignored, nil
}

func (t *workTree) startChecker(ctx context.Context) error {
	// With the index, git would go through all of it for each path.
	git := gitrepo.Query(ctx, t.repo, "check-ignore", "--no-index", "--stdin", "-z", "--verbose", "--non-matching")
	if git.Err != nil {
		return git.Err
	}
	if t.plain {
		if err := makeEmptyGitDir(t.repo.GitDir); err != nil {
			return err
		}
	}
	git.Env, git.Stderr = append(git.Env, "GIT_FLUSH=1"), &t.stderr
	queries, err := git.StdinPipe()
	if err != nil {
		return err
	}
	answers, err := git.StdoutPipe()
	if err != nil {
		return err
	}
	if err := git.Start(); err != nil {
		return err
	}
	t.checker, t.queries, t.answers = git, queries, bufio.NewReader(answers)
	return nil
}

func (t *workTree) close() {
	if t.checker != nil {
		t.queries.Close()
		_ = t.checker.Wait() // its status says whether anything was ignored
		t.checker = nil
	}
}

func makeEmptyGitDir(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, "HEAD")); err == nil {
		return nil
	}
	for _, name := range []string{"objects", "refs"} {
		if err := os.MkdirAll(filepath.Join(dir, name), 0o700); err != nil {
			return err
		}
	}
	return atomicfile.Write(filepath.Join(dir, "HEAD"), []byte("ref: refs/heads/main\n"), 0o600)
}
