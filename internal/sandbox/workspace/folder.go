// Package workspace says which of the user's folders a sandbox gets, and where.
//
// A sandbox may have written anything in one, so the host runs no git there,
// follows no link, and takes every name and byte as data.
package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sys/fspath"
)

// A Folder is one of the user's, as an absolute path without links.
type Folder struct {
	Path     string `json:"path"`
	ReadOnly bool   `json:"read_only,omitempty"`
	// Clone is the top of the working tree whose private copy takes the folder's place, or "" if the folder is live.
	Clone string `json:"clone,omitempty"`
}

// ErrNoFolder means that nothing has the path.
var ErrNoFolder = errors.New("there is no folder")

// ParseFolder reads DIR, DIR:ro or DIR:rw, and refuses a folder that no sandbox may see.
func ParseFolder(arg string, dirs home.Dirs) (Folder, error) {
	name, readOnly := strings.CutSuffix(arg, ":ro")
	if !readOnly {
		name = strings.TrimSuffix(name, ":rw")
	}
	path, err := filepath.Abs(name)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return Folder{}, fault.Inputf("%w %s", ErrNoFolder, name)
	}
	if err == nil {
		err = mountable(path, dirs)
	}
	if err != nil {
		return Folder{}, fault.Input(fmt.Errorf("mount %s: %w", name, err))
	}
	return Folder{Path: path, ReadOnly: readOnly}, nil
}

func mountable(path string, dirs home.Dirs) error {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return errors.New("it is not a folder")
	}
	for _, own := range []string{dirs.State, dirs.Config, dirs.Images} {
		if own, err := filepath.EvalSymlinks(own); err == nil && fspath.Within(own, path) {
			return errors.New("it is part of agentbox's own files")
		}
	}
	return dirs.Mountable(path)
}

func (f Folder) String() string {
	if f.ReadOnly {
		return f.Path + ":ro"
	}
	return f.Path
}

// Target returns where a path of the host is in the sandbox. That is the same
// path, so that messages and caches mean the same on both sides, unless it would
// cover the sandbox's own system.
func Target(path string) string {
	top, rest, _ := strings.Cut(path[1:], "/")
	system := slices.Contains([]string{"bin", "dev", "etc", "lib", "lib64", "proc", "sbin", "sys"}, top) ||
		top == "usr" && !strings.HasPrefix(rest, "src/") && !strings.HasPrefix(rest, "local/src/")
	if system || path == "/var" || path == "/tmp" {
		return "/host" + path
	}
	return path
}

// CheckInPlace fails unless the path still leads to the folder. Another sandbox may have had the folder above.
func (f Folder) CheckInPlace() error {
	if now, err := filepath.EvalSymlinks(f.Path); err != nil || now != f.Path {
		return fault.Inputf("mount %s: the folder is gone, or has become a link", f.Path)
	}
	return nil
}

// Mount returns the mount of the bare folder, which is not safe without those that package live puts over it.
func (f Folder) Mount() agentbox.Mount {
	if f.ReadOnly {
		return agentbox.Mount{Source: f.Path, Target: Target(f.Path), Access: agentbox.ReadOnly}
	}
	return agentbox.Mount{Source: f.Path, Target: Target(f.Path), Access: agentbox.ReadWrite}
}

// Pin adds to mounts what keeps a sandbox from renaming or replacing the folders
// above path: each of them that it can write to becomes a mount point. Use it for
// a path that the host goes on using by name.
func Pin(mounts []agentbox.Mount, path string) ([]agentbox.Mount, error) {
	for dir := filepath.Dir(path); dir != "/"; dir = filepath.Dir(dir) {
		for _, view := range views(mounts, dir) {
			if view.Access != agentbox.ReadWrite || slices.Contains(mounts, view) {
				continue
			}
			if fspath.Kind(dir) != fs.ModeDir {
				return nil, fault.Inputf("protect %s: %s is gone, or has become a link", path, dir)
			}
			mounts = append(mounts, view)
		}
	}
	return mounts, nil
}

// Protect adds to mounts what makes path read-only wherever it is writable, and pins it.
func Protect(mounts []agentbox.Mount, path string) ([]agentbox.Mount, error) {
	for _, view := range views(mounts, path) {
		if view.Access == agentbox.ReadWrite {
			view.Access = agentbox.ReadOnly
			mounts = append(mounts, view)
		}
	}
	return Pin(mounts, path)
}

// Hide adds to mounts what makes the files named look empty, wherever they are shown.
// It pins them, or else the sandbox could rename a folder and find a file under its
// new name at the next boot.
func Hide(mounts []agentbox.Mount, hidden []string, dirs home.Dirs) (_ []agentbox.Mount, err error) {
	for _, name := range hidden {
		shown := views(mounts, name)
		if len(shown) == 0 || fspath.Kind(name) != 0 {
			continue
		}
		if mounts, err = Pin(mounts, name); err != nil {
			return nil, err
		}
		blank := filepath.Join(dirs.State, "blank")
		if err := os.MkdirAll(dirs.State, 0o700); err != nil {
			return nil, err
		}
		if err := os.WriteFile(blank, nil, 0o644); err != nil {
			return nil, err
		}
		for _, view := range shown {
			mounts = append(mounts, agentbox.Mount{Source: blank, Target: view.Target, Access: agentbox.ReadOnly})
		}
	}
	return mounts, nil
}

// views returns each place in the sandbox where mounts show a path of the host,
// as a mount of that path alone.
func views(mounts []agentbox.Mount, path string) (found []agentbox.Mount) {
	for i, m := range mounts {
		if !fspath.Within(m.Source, path) {
			continue
		}
		if target := m.Target + path[len(m.Source):]; topmost(mounts, target) == i {
			found = append(found, agentbox.Mount{Source: path, Target: target, Access: m.Access})
		}
	}
	return found
}

// topmost returns the index of the mount that a path of the sandbox is in: the
// innermost one, and of two at the same place the later. It returns -1 for none.
func topmost(mounts []agentbox.Mount, target string) int {
	top := -1
	for i, m := range mounts {
		if fspath.Within(m.Target, target) && (top < 0 || len(m.Target) >= len(mounts[top].Target)) {
			top = i
		}
	}
	return top
}
