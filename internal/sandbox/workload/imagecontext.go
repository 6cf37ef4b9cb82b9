package workload

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/hide"
	"github.com/agentbox/agentbox/internal/sys/fspath"
)

// A shownFolder is a build's context as a sandbox would be shown it: without hidden files
// and git folders. A running sandbox may be changing the folder, so what is opened is
// checked by its real path, and then reached without following a link.
type shownFolder struct {
	path   string
	root   *os.Root
	hidden func() (map[string]bool, error) // by absolute path; found on first use
}

// openContext opens dir, which is an absolute path without links.
func (s *Selection) openContext(ctx context.Context, dir string) (*shownFolder, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, fault.Inputf("open the build's context: %w", err)
	}
	opened, _ := root.Stat(".")
	now, _ := os.Lstat(dir)
	if real, _ := filepath.EvalSymlinks(dir); real != dir || !os.SameFile(opened, now) {
		root.Close()
		return nil, fault.Inputf("the build's context %s has become a link", dir)
	}
	return &shownFolder{dir, root, sync.OnceValues(func() (map[string]bool, error) { return s.hiddenIn(ctx, dir) })}, nil
}

// hiddenIn applies the rules of each of the sandbox's folders that overlaps dir. A dir
// that lies in none of them is treated as one.
func (s *Selection) hiddenIn(ctx context.Context, dir string) (map[string]bool, error) {
	named := s.choice.folderPaths()
	tops := slices.DeleteFunc(slices.Clone(named), func(top string) bool { return !fspath.Within(top, dir) && !fspath.Within(dir, top) })
	if !fspath.WithinAny(tops, dir) {
		tops = append(tops, dir)
	}
	hidden := map[string]bool{}
	for _, top := range tops {
		rules := s.choice.Hide
		rules.Always = slices.Concat(rules.Always, s.hidden)
		rules.Folders = slices.DeleteFunc(slices.Clone(named), func(inner string) bool { return !fspath.Below(top, inner) })
		paths, err := hide.List(ctx, s.host.Dirs, top, rules)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			hidden[path] = true
		}
	}
	return hidden, nil
}

func (f *shownFolder) Close() error { return f.root.Close() }

// check fails with [fs.ErrNotExist] for a name that is not shown.
func (f *shownFolder) check(name string) error {
	hidden, err := f.hidden()
	if err != nil {
		return err
	}
	missing := slices.Contains(strings.Split(name, "/"), ".git")
	for at := path.Join(f.path, name); at != "/" && !missing; at = path.Dir(at) {
		missing = hidden[at]
	}
	if missing {
		return fmt.Errorf("%s is hidden from sandboxes: %w", path.Join(f.path, name), fs.ErrNotExist)
	}
	return nil
}

func (f *shownFolder) Open(name string) (fs.File, error) {
	real, err := filepath.EvalSymlinks(filepath.Join(f.path, name))
	if err != nil {
		return nil, err
	}
	if !fspath.Within(f.path, real) {
		return nil, fmt.Errorf("%s leads out of the build's context", name)
	}
	name = fspath.Relative(f.path, real)
	if err := f.check(name); err != nil {
		return nil, err
	}
	file, err := f.root.Open(".")
	if err != nil {
		return nil, err
	}
	for part := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '/' }) {
		fd, err := unix.Openat(int(file.Fd()), part, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if file.Close(); err != nil {
			return nil, &fs.PathError{Op: "open", Path: name, Err: err}
		}
		file = os.NewFile(uintptr(fd), real)
	}
	return file, nil
}

func (f *shownFolder) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(struct{ fs.FS }{f}, name) // through Open
	return slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return f.check(path.Join(name, entry.Name())) != nil }), err
}

func (f *shownFolder) Lstat(name string) (fs.FileInfo, error) {
	if err := f.check(name); err != nil {
		return nil, err
	}
	return f.root.Lstat(name)
}

func (f *shownFolder) ReadLink(name string) (string, error) {
	if err := f.check(name); err != nil {
		return "", err
	}
	return f.root.Readlink(name)
}
