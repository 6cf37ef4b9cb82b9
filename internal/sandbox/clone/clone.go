// Package clone keeps a private copy of a repository for a sandbox, and carries work between
// it and the user's.
//
// A sandbox may have written anything in a clone, so the host runs no git there, follows no
// link, and takes every name and byte as data.
package clone

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/filelock"
)

const (
	cloneFormat = 1
	// objectsTarget is where the history that a clone started with is mounted in a sandbox.
	objectsTarget = "/mnt/agentbox-history"
)

// A Clone is a private copy of a repository. Its folder holds:
//
//	tree/       the working files and .git, which the sandbox changes
//	objects/N/  the history of the repository and of each submodule, read-only
//	clone.json  the state
//
// One process at a time has it open.
type Clone struct {
	dir   string
	lock  *os.File
	state state
}

type state struct {
	Version int    `json:"version"`
	Top     string `json:"top"` // of the user's working tree
	// Base is what the clone and the user's tree last had in common.
	Base filetree.Versions `json:"base"`
	// Branched are the changes that have been saved on a branch of the user's.
	Branched filetree.Versions `json:"branched,omitempty"`
	// Origin are the commits that the user had when the clone was made. Taken are those whose
	// work has been applied or branched since.
	Origin []string `json:"origin,omitempty"`
	Taken  []string `json:"taken,omitempty"`
	// Applying is set while the user's tree may be half changed.
	Applying *filetree.Journal `json:"applying,omitempty"`
}

// Open opens the clone in dir, and first undoes an apply that a crash cut short.
func Open(ctx context.Context, dir string) (*Clone, error) {
	lock, err := filelock.Lock(ctx, filepath.Join(dir, "lock"))
	if err != nil {
		return nil, fmt.Errorf("open clone: %w", err)
	}
	c := &Clone{dir: dir, lock: lock}
	data, err := os.ReadFile(c.path("clone.json"))
	if err == nil {
		err = json.Unmarshal(data, &c.state)
	}
	if err == nil && c.state.Version != cloneFormat {
		err = fault.Hint(fmt.Errorf("format %d is not known", c.state.Version), "upgrade agentbox")
	}
	if err == nil && c.state.Applying != nil {
		err = c.cleanUpApply()
	}
	if err != nil {
		c.Close()
		return nil, fmt.Errorf("open clone %s: %w", dir, err)
	}
	return c, nil
}

// Close lets another process open the clone.
func (c *Clone) Close() { c.lock.Close() }

// Top returns the user's working tree.
func (c *Clone) Top() string { return c.state.Top }

// Mounts returns the mounts that show the clone in dir where the working tree at top
// would be.
func Mounts(dir, top string, access agentbox.Access) []agentbox.Mount {
	return []agentbox.Mount{
		{Source: filepath.Join(dir, "tree"), Target: workspace.Target(top), Access: access},
		{Source: filepath.Join(dir, "objects"), Target: historyTarget(dir), Access: agentbox.ReadOnly},
	}
}

// historyTarget returns where the objects of the clone in dir are mounted. The clones of one
// sandbox are in folders named clone and clone-SUFFIX, and the suffix tells their mounts apart.
func historyTarget(dir string) string {
	if suffix, ok := strings.CutPrefix(filepath.Base(dir), "clone-"); ok {
		return objectsTarget + "-" + suffix
	}
	return objectsTarget
}

// AddFolder makes sure that the clone in dir has the folder, which git does not track if it is empty or all ignored.
func AddFolder(dir string, f workspace.Folder) error {
	return filetree.WithRoot(filepath.Join(dir, "tree"), func(tree *os.Root) error {
		return tree.MkdirAll("."+strings.TrimPrefix(f.Path, f.Clone), 0o755)
	})
}

func (c *Clone) path(name string) string { return filepath.Join(c.dir, name) }

// syncTree must be called before a save that adds to Base. Otherwise a power cut could empty
// the clone's files, and the next apply would do the same to the user's.
func (c *Clone) syncTree() error { return atomicfile.SyncFS(c.dir) }

func (c *Clone) save() error {
	data, err := json.Marshal(c.state)
	if err != nil {
		return err
	}
	return atomicfile.Write(c.path("clone.json"), data, 0o600)
}
