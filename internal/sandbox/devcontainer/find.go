package devcontainer

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/sys/fspath"
)

const (
	configDir  = ".devcontainer"
	configName = "devcontainer.json"
	// Default, as a [Project.File], stands for the folder's own dev container.
	Default = "."
)

// candidates returns the configurations in dir: the first of the two usual ones, or else those in subfolders.
func candidates(dir string) (found []string) {
	exists := func(name string) bool { return fspath.Kind(name) != fspath.Missing }
	for _, name := range []string{filepath.Join(dir, configDir, configName), filepath.Join(dir, "."+configName)} {
		if exists(name) {
			return []string{name}
		}
	}
	if fspath.Kind(filepath.Join(dir, configDir)) != fs.ModeDir {
		return nil
	}
	entries, _ := os.ReadDir(filepath.Join(dir, configDir))
	for _, entry := range entries {
		if name := filepath.Join(dir, configDir, entry.Name(), configName); entry.IsDir() && exists(name) {
			found = append(found, name)
		}
	}
	return found
}

// find returns the absolute path of the configuration that p names.
func (p Project) find() (string, error) {
	dir := p.Folder
	if p.File != Default {
		named, err := p.named()
		if info, _ := os.Stat(named); err != nil || info == nil || !info.IsDir() {
			return named, err
		}
		if dir = named; fspath.Kind(filepath.Join(dir, configName)) != fspath.Missing {
			return filepath.Join(dir, configName), nil
		}
	}
	switch found := candidates(dir); len(found) {
	case 0:
		return "", fault.Hint(fault.Inputf("%s has no dev container", dir),
			"it is .devcontainer/devcontainer.json or .devcontainer.json; name another with --devcontainer=PATH")
	case 1:
		return found[0], nil
	default:
		for i, name := range found {
			found[i] = fspath.Relative(p.Folder, filepath.Dir(name))
		}
		return "", fault.Hint(fault.Inputf("%s has several dev containers: %.1000s", dir, strings.Join(found, ", ")), "choose one with --devcontainer=PATH")
	}
}

// named looks for p.File from the folder, and then from the current one.
func (p Project) named() (string, error) {
	name := filepath.Join(p.Folder, p.File)
	if !filepath.IsAbs(p.File) && filepath.IsLocal(p.File) && fspath.Kind(name) != fspath.Missing {
		return name, nil
	}
	name, err := filepath.Abs(p.File)
	if err != nil {
		return "", err
	}
	dir, err := filepath.EvalSymlinks(filepath.Dir(name))
	if name = filepath.Join(dir, filepath.Base(name)); err != nil || fspath.Kind(name) == fspath.Missing {
		return "", fault.Inputf("--devcontainer: there is no %s", p.File)
	}
	return name, nil
}

// FirstSight reports whether folder has a dev container that no earlier call has seen.
func FirstSight(dirs home.Dirs, folder string) bool {
	if candidates(folder) == nil {
		return false
	}
	dir := filepath.Join(dirs.State, "devcontainers-seen")
	if os.MkdirAll(dir, 0o700) != nil {
		return false
	}
	mark, err := os.OpenFile(filepath.Join(dir, image.Key(folder)), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	return err == nil && mark.Close() == nil
}
