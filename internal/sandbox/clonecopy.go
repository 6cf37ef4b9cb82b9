package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agentbox/agentbox/internal/backend/idrange"
	"github.com/agentbox/agentbox/internal/backend/snapshot"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/network/gateway"
	"github.com/agentbox/agentbox/internal/sandbox/clone"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
)

const (
	// snapshotsDir has a store for each clone, and beside it a file NAME.latest that names
	// the snapshot with which the next one shares its content.
	snapshotsDir = "snapshots"
	// historyDir is the part of a clone that no sandbox can write. It is linked, and is in no snapshot.
	historyDir = "objects"
)

func (k *Kept) snapshots(name string) snapshot.Store {
	return snapshot.Store(filepath.Join(k.path(snapshotsDir), name))
}

func latestFile(store snapshot.Store) string { return string(store) + ".latest" }

// openClones keeps other commands from using the named clones, until release is called.
func (k *Kept) openClones(ctx context.Context, names []string) (release func(), _ error) {
	var open []*clone.Clone
	release = func() {
		for _, c := range open {
			c.Close()
		}
	}
	for _, name := range names {
		c, err := clone.Open(ctx, k.path(name))
		if err != nil {
			release()
			return nil, err
		}
		open = append(open, c)
	}
	return release, nil
}

// saveClones takes a snapshot of each named clone, and returns the snapshots' names and their
// size. The caller holds the life lock, and has the clones open.
func (k *Kept) saveClones(ctx context.Context, names []string) (saved map[string]string, size int64, err error) {
	if len(names) == 0 {
		return nil, 0, nil
	}
	saved = map[string]string{}
	err = k.whilePaused(ctx, func() error {
		for _, name := range names {
			saved[name] = rand.Text()
			bytes, err := k.snapshotClone(ctx, name, saved[name])
			if err != nil {
				return fmt.Errorf("copy its clone: %w", err)
			}
			size += bytes
		}
		return nil
	})
	return saved, size, err
}

// whilePaused calls work while the sandbox's processes, if it has any, are stopped.
func (k *Kept) whilePaused(ctx context.Context, work func() error) error {
	control, err := gateway.Dial(k.store.Host.Dirs, k.Name)
	if errors.Is(err, gateway.ErrNotRunning) {
		return work()
	} else if err != nil {
		return err
	}
	defer control.Close()
	return control.Frozen(ctx, work)
}

func (k *Kept) snapshotClone(ctx context.Context, name, as string) (size int64, _ error) {
	dir, err := os.Open(k.path(name))
	if err != nil {
		return 0, err
	}
	defer dir.Close()
	store := k.snapshots(name)
	previous, _ := os.ReadFile(latestFile(store)) // without it, everything is copied
	helper, _ := home.Program("agentbox-guest")   // without it, a file that cannot be read is an error
	taken, err := store.Take(ctx, as, string(previous), snapshot.Source{Dir: dir, SkipSuffix: historyDir, Helper: idrange.Helper{Program: helper}})
	if err != nil {
		return 0, err
	}
	return taken.Size, atomicfile.WriteUnsynced(latestFile(store), []byte(as), 0o600)
}

// writeClone makes the new folder to from a snapshot of the named clone and from its history.
// It returns once that is on the disk.
func (k *Kept) writeClone(ctx context.Context, name, saved, history, to string) error {
	if err := k.snapshots(name).Restore(ctx, saved, to, false); err != nil {
		return fmt.Errorf("write out its clone: %w", err)
	}
	if err := linkTree(history, filepath.Join(to, historyDir)); err != nil {
		return err
	}
	return atomicfile.SyncFS(to)
}

// linkTree makes the folder to, with a hard link to each file below from.
func linkTree(from, to string) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return os.Mkdir(to+path[len(from):], 0o755)
		}
		return os.Link(path, to+path[len(from):])
	})
}

// pruneSnapshots deletes all but the checkpoints' snapshots, and the latest of each clone that the sandbox has.
func (k *Kept) pruneSnapshots(checkpoints []Checkpoint) {
	stores, _ := os.ReadDir(k.path(snapshotsDir))
	for _, entry := range stores {
		if !entry.IsDir() {
			continue
		}
		store := k.snapshots(entry.Name())
		var keep []string
		if !k.has(entry.Name()) {
			os.Remove(latestFile(store))
		} else if latest, _ := os.ReadFile(latestFile(store)); len(latest) > 0 {
			keep = append(keep, string(latest))
		}
		for _, c := range checkpoints {
			if saved, ok := c.state.Clones[entry.Name()]; ok {
				keep = append(keep, saved)
			}
		}
		_ = store.Prune(keep)
	}
}
