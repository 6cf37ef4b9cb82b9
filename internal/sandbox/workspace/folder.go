// Package workspace gives a sandbox the user's folders: live, or as a private
// clone whose changes the user reviews and applies.
//
// A sandbox may have written anything in either, so the host runs no git there,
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
)

// A Folder is one of the user's, as an absolute path without links.
type Folder struct {
	Path     string `json:"path"`
	ReadOnly bool   `json:"read_only,omitempty"`
}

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
		return Folder{}, fault.Hint(fault.Inputf("there is no folder %s", name), "a command's own arguments go after --")
	}
	if err == nil {
		err = mountable(path, dirs)
	}
	if err != nil {
		return Folder{}, fault.Input(fmt.Errorf("mount %s: %w", name, err))
	}
	return Folder{path, readOnly}, nil
}

func mountable(path string, dirs home.Dirs) error {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return errors.New("it is not a folder")
	}
	for _, own := range []string{dirs.State, dirs.Config, dirs.Images} {
		if own, err := filepath.EvalSymlinks(own); err == nil && inside(own, path) {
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

// Mounts returns what shows the folder live.
func (f Folder) Mounts() ([]agentbox.Mount, error) {
	// Another sandbox may have had the folder above.
	if now, err := filepath.EvalSymlinks(f.Path); err != nil || now != f.Path {
		return nil, fault.Inputf("mount %s: the folder is gone, or has become a link", f.Path)
	}
	if f.ReadOnly {
		return []agentbox.Mount{live(f.Path, agentbox.ReadOnly)}, nil
	}
	return append([]agentbox.Mount{live(f.Path, agentbox.ReadWrite)}, protectGit(filepath.Join(f.Path, ".git"))...), nil
}

// Hide adds to mounts what makes the files named look empty. Each folder on the
// way to one becomes a mount point, or else the sandbox could rename that and
// find the file under its new name at the next boot.
func Hide(mounts []agentbox.Mount, hidden []string, dirs home.Dirs) ([]agentbox.Mount, error) {
	for _, name := range hidden {
		var nearest agentbox.Mount
		for _, m := range mounts {
			if inside(m.Source, name) && len(m.Source) >= len(nearest.Source) {
				nearest = m
			}
		}
		if nearest.Source == "" || kindOf(name) != 0 {
			continue
		}
		for dir := filepath.Dir(name); nearest.Access == agentbox.ReadWrite && len(dir) > len(nearest.Source); dir = filepath.Dir(dir) {
			if kindOf(dir) != fs.ModeDir {
				return nil, fault.Inputf("hide %s: %s has become a link", name, dir)
			}
			mounts = append(mounts, live(dir, agentbox.ReadWrite))
		}
		blank := filepath.Join(dirs.State, "blank")
		if err := errors.Join(os.MkdirAll(dirs.State, 0o700), os.WriteFile(blank, nil, 0o644)); err != nil {
			return nil, err
		}
		mounts = append(mounts, agentbox.Mount{Source: blank, Target: Target(name), Access: agentbox.ReadOnly})
	}
	return mounts, nil
}

func live(path string, access agentbox.Access) agentbox.Mount {
	return agentbox.Mount{Source: path, Target: Target(path), Access: access}
}

// inside reports whether the clean path is dir or lies below it.
func inside(dir, path string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }
