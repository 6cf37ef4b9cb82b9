package devcontainer

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/fspath"
	"github.com/agentbox/agentbox/internal/sys/textfile"
)

const (
	maxFile  = 512 << 10
	maxFiles = 256
)

// A folder is the project's. It gives out nothing that lies outside it, and notes what it has given.
type folder struct {
	path string
	root *os.Root
	// files are those that were read, without links and relative to path.
	files []string
	// hidden are the absolute paths that the sandbox does not see.
	hidden []string
}

// hostPath returns the absolute form of a path in n's document. It may be anywhere.
func (n *node) hostPath(name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(n.doc.dir, name)
}

// resolve turns an absolute path into one in the folder, relative to it and without links.
func (f *folder) resolve(name string) (string, error) {
	outside := fault.Hint(fault.Inputf("%s is outside the folder %s, or is a link that leads out of it", name, f.path),
		"a dev container may use only the files of the first folder: name one that holds them all, with --devcontainer=PATH")
	if !fspath.Within(f.path, name) {
		return "", outside
	}
	resolved, err := filepath.EvalSymlinks(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", fault.Inputf("%s: %w", f.show(name), fs.ErrNotExist)
	case err != nil:
		return "", fault.Input(err)
	case !fspath.Within(f.path, resolved):
		return "", outside
	}
	return f.show(resolved), nil
}

// show returns the short form of a path in the folder.
func (f *folder) show(name string) string { return path.Clean(fspath.Relative(f.path, name)) }

func (f *folder) read(name string) ([]byte, error) {
	relative, err := f.resolve(name)
	if err != nil {
		return nil, err
	}
	if f.files = append(f.files, relative); len(f.files) > maxFiles {
		return nil, fault.Inputf("the dev container reads more than the limit of %d files", maxFiles)
	}
	return textfile.ReadFS(f.root.FS(), relative, maxFile)
}

// subfolder is resolve for a folder.
func (f *folder) subfolder(name string) (string, error) {
	relative, err := f.resolve(name)
	if err != nil {
		return "", err
	}
	if info, err := f.root.Stat(relative); err != nil || !info.IsDir() {
		return "", fault.Inputf("%s is not a folder", relative)
	}
	return relative, nil
}

// hides reports whether the sandbox is kept from a path that is relative to the folder.
func (f *folder) hides(relative string) bool {
	return slices.Contains(strings.Split(relative, "/"), ".git") || fspath.WithinAny(f.hidden, filepath.Join(f.path, relative))
}
