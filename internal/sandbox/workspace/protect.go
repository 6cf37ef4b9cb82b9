package workspace

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agentbox/agentbox"
)

// maxProtected limits the mounts used for one repository's submodules and worktrees.
const maxProtected = 120

// protectGit returns the mounts that keep a sandbox from leaving code where the
// host's git would run it: hooks and config are read-only, and each folder on
// the way to them is a mount point, which cannot be renamed or replaced.
func protectGit(dotGit string) []agentbox.Mount {
	var p protection
	switch kindOf(dotGit) {
	case 0: // a regular file, which points to a git folder elsewhere
		p.add(dotGit, agentbox.ReadOnly)
	case fs.ModeDir:
		p.gitDir(dotGit)
	}
	return p.mounts
}

type protection struct{ mounts []agentbox.Mount }

func (p *protection) add(path string, access agentbox.Access) {
	p.mounts = append(p.mounts, live(path, access))
}

func (p *protection) gitDir(dir string) {
	hooks, config := filepath.Join(dir, "hooks"), filepath.Join(dir, "config")
	_ = os.Mkdir(hooks, 0o755) // create it now, or the sandbox could
	if kindOf(hooks) != fs.ModeDir || kindOf(config) != 0 {
		// A link cannot be mounted on, and its target must not be mounted, so protect the whole
		// folder.
		p.add(dir, agentbox.ReadOnly)
		return
	}
	p.add(dir, agentbox.ReadWrite)
	for _, name := range []string{"hooks", "config", "config.worktree", "worktrees"} {
		if kind := kindOf(filepath.Join(dir, name)); kind == 0 || kind == fs.ModeDir {
			p.add(filepath.Join(dir, name), agentbox.ReadOnly)
		}
	}
	if modules := filepath.Join(dir, "modules"); kindOf(modules) == fs.ModeDir {
		p.modules(modules)
	}
}

// modules protects the git folders of submodules, whose names may have slashes.
func (p *protection) modules(dir string) {
	entries, _ := os.ReadDir(dir)
	if len(p.mounts)+4*len(entries) > maxProtected {
		p.add(dir, agentbox.ReadOnly)
		return
	}
	p.add(dir, agentbox.ReadWrite)
	for _, entry := range entries {
		switch below := filepath.Join(dir, entry.Name()); {
		case !entry.IsDir():
		case kindOf(filepath.Join(below, "HEAD")) == 0:
			p.gitDir(below)
		default:
			p.modules(below)
		}
	}
}

// kindOf returns a file's type without following it, or fs.ModeIrregular if there is none.
func kindOf(path string) fs.FileMode {
	info, err := os.Lstat(path)
	if err != nil {
		return fs.ModeIrregular
	}
	return info.Mode().Type()
}
