package home

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/agentbox/agentbox/internal/fault"
)

// Mountable returns an error if a sandbox may not see dir. A folder that holds the user's home
// or agentbox's own files would give away every secret.
func (d Dirs) Mountable(dir string) error {
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	user, _ := os.UserHomeDir()
	for _, guarded := range []struct{ path, what string }{
		{user, "your home folder"},
		{d.State, "agentbox's state"},
		{d.Config, "agentbox's settings and secrets"},
		{d.Images, "agentbox's images"},
	} {
		if guarded.path != "" && holds(info, guarded.path) {
			return fault.Hint(fault.Input(fmt.Errorf("it holds %s, %s", guarded.what, guarded.path)),
				"name a project's own folder")
		}
	}
	return nil
}

// holds reports whether dir is name or a folder above it, by any of its names.
// The last parts of name need not exist yet.
func holds(dir os.FileInfo, name string) bool {
	for resolved := false; ; name = filepath.Dir(name) {
		if !resolved {
			if real, err := filepath.EvalSymlinks(name); err == nil {
				name, resolved = real, true
			}
		}
		if info, err := os.Stat(name); err == nil && os.SameFile(dir, info) {
			return true
		}
		if name == filepath.Dir(name) {
			return false
		}
	}
}
