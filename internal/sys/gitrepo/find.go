// Package gitrepo finds and reads the parts of a git repository on the host, and
// fetches remote ones. A repository's hooks and settings can run any program, so on
// one that it did not just make it runs only the commands that [Query] allows.
package gitrepo

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/agentbox/agentbox/internal/fault"
)

// A Repo is where the parts of a repository are, as absolute paths without links.
type Repo struct {
	Top    string // the working tree; empty for a bare repository
	GitDir string // has its HEAD and index
	Common string // has its objects, refs, hooks and config; GitDir itself, or a folder above it
}

// ErrNone means that a folder is in no repository.
var ErrNone = fault.Inputf("not in a git repository")

// Find returns the repository that dir is in.
func Find(dir string) (Repo, error) {
	at, err := filepath.Abs(dir)
	if err == nil {
		at, err = filepath.EvalSymlinks(at)
	}
	if err != nil {
		return Repo{}, fault.Inputf("find repository: %w", err)
	}
	for ; ; at = filepath.Dir(at) {
		if _, err := os.Lstat(filepath.Join(at, ".git")); err == nil {
			return At(at)
		}
		if isRepository(at) {
			return Repo{GitDir: at, Common: at}, nil
		}
		if at == filepath.Dir(at) {
			return Repo{}, fmt.Errorf("%s is %w", dir, ErrNone)
		}
	}
}

// At returns the repository whose working tree is top.
func At(top string) (Repo, error) {
	r := Repo{Top: top, GitDir: filepath.Join(top, ".git")}
	if target, ok := strings.CutPrefix(readSmall(r.GitDir), "gitdir: "); ok {
		r.GitDir = resolve(top, target)
	} else {
		r.GitDir = resolve(top, ".git")
	}
	r.Common = r.GitDir
	// Only a linked worktree has a commondir file, and it always leads two folders up, so its
	// content is not trusted.
	if readSmall(filepath.Join(r.GitDir, "commondir")) != "" {
		r.Common = filepath.Dir(filepath.Dir(r.GitDir))
	}
	if !isRepository(r.Common) {
		return Repo{}, fmt.Errorf("%s is %w: its .git leads to %s", top, ErrNone, fault.Printable(r.Common))
	}
	return r, nil
}

func isRepository(dir string) bool {
	for _, name := range []string{"HEAD", "objects", "refs"} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err != nil {
			return false
		}
	}
	return true
}

// readSmall returns the trimmed content of a small regular file, or "".
func readSmall(name string) string {
	f, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	content, _ := io.ReadAll(io.LimitReader(f, 8<<10))
	return strings.TrimSpace(string(content))
}

func resolve(base, target string) string {
	if !filepath.IsAbs(target) {
		target = filepath.Join(base, target)
	}
	if resolved, err := filepath.EvalSymlinks(target); err == nil {
		return resolved
	}
	return target
}
