package mcp

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agentbox/agentbox/internal/apps/session"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
)

// runsFolder makes the folder for runs, and returns its path without links.
func runsFolder(name string) (path string, err error) {
	if err = os.MkdirAll(name, 0o700); err == nil {
		path, err = filepath.Abs(name)
	}
	if err != nil {
		return "", fault.Hint(fault.Inputf("make the folder for runs: %w", err), "start in a folder that you can write to, or name one with --runs")
	}
	return filepath.EvalSymlinks(path)
}

// below returns path relative to dir, if it is dir or lies in it.
func below(dir, path string) (rel string, ok bool) {
	rel, err := filepath.Rel(dir, path)
	return rel, err == nil && filepath.IsLocal(rel)
}

// kitFiles returns where the kits on this machine are.
func (c Config) kitFiles() (paths []string) {
	if c.Kits == nil {
		return nil
	}
	for _, k := range c.Kits.Records {
		if k.Files != "" {
			paths = append(paths, k.Files)
		}
	}
	return paths
}

// checkKits refuses a writable folder that is part of a kit. A later launch may build
// the kit again, and the client would choose what runs there with a full network.
func (c Config) checkKits() error {
	for _, path := range c.kitFiles() {
		for _, f := range c.Folders {
			if _, ok := below(path, f.Path); ok && !f.ReadOnly {
				return fault.Hint(fault.Inputf("the client could change the kit in %s, since %s is writable", path, f.Path),
					"give the kit a folder of its own, or add :ro to the folder's name")
			}
		}
	}
	return nil
}

// locate returns the host's path of an application that a client names, which
// with its manifest must lie in one of the folders. It returns "" for an empty name.
func locate(folders []workspace.Folder, name string) (string, error) {
	if name == "" {
		return "", nil
	}
	for _, f := range folders {
		path := filepath.Clean(name)
		if !filepath.IsAbs(path) {
			path = filepath.Join(folders[0].Path, path)
		}
		if rel, ok := below(f.Path, path); ok {
			if err := checkInside(f.Path, rel); err != nil {
				return "", fmt.Errorf("launch %s: %w", name, err)
			}
			return path, nil
		}
	}
	return "", fault.Hint(fmt.Errorf("launch %s: it is in none of the folders that the server was started with", name),
		"the user can add one: agentbox mcp DIR; a program that is in the sandbox is started by run_command")
}

func checkInside(folder, rel string) error {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	info, err := root.Stat(rel)
	if err == nil && info.IsDir() {
		if info, err = root.Stat(filepath.Join(rel, session.ManifestFile)); errors.Is(err, fs.ErrNotExist) {
			return nil // session.Load gives a better error
		}
	}
	if err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", info.Name())
	}
	return err
}
