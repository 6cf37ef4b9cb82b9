//go:build linux

package local

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/backend/snapshot"
)

// checkpoints keeps snapshots of the folder that has the upper halves of a sandbox's overlays.
//
// A sandbox that starts from one gets a copy of it as that folder. Using it as a lower layer
// would be faster, but without privileges an overlay cannot rename a lower layer's folders,
// and a write to a lower file breaks its hard links.
type checkpoints struct{ *provider }

func (c checkpoints) store(id string) (snapshot.Store, error) {
	_, err := c.stateDir(id)
	return snapshot.Store(filepath.Join(c.dir+"-saved", id)), err
}

func (c checkpoints) Save(ctx context.Context, id, name, previous string) (agentbox.Saved, error) {
	store, err := c.store(id)
	if err != nil {
		return agentbox.Saved{}, err
	}
	files, err := c.openFiles(id)
	if err != nil {
		return agentbox.Saved{}, err
	}
	defer files.Close()
	taken, err := store.Take(ctx, name, previous, snapshot.Source{Dir: files, SkipSuffix: ".work", Helper: c.program})
	return agentbox.Saved{Size: taken.Size, Parts: taken.Parts()}, err
}

// openFiles opens the folder that takes a sandbox's writes.
func (c checkpoints) openFiles(id string) (*os.File, error) {
	if s, ours := c.started.Load(id); ours {
		if memory, err := s.(*sandbox).memory.open(); memory != nil || err != nil {
			return memory, err
		}
	}
	dir, err := c.stateDir(id)
	if err != nil {
		return nil, err
	}
	return os.Open(dir.Files())
}

func (c checkpoints) Copy(_ context.Context, id, name, to string) error {
	from, err := c.store(id)
	if err != nil {
		return err
	}
	other, err := c.store(to)
	if err != nil {
		return err
	}
	return from.Copy(name, other)
}

func (c checkpoints) Prune(_ context.Context, id string, keep []string) error {
	store, err := c.store(id)
	if err != nil {
		return err
	}
	return store.Prune(keep)
}

// restore replaces a stopped sandbox's files with the copy that its spec names.
func (c checkpoints) restore(ctx context.Context, spec agentbox.Spec, files string) error {
	store, err := c.store(spec.ID)
	if err != nil {
		return err
	}
	if err := store.Restore(ctx, spec.Restore, files, spec.Keep); err != nil {
		return fmt.Errorf("write out the checkpoint's files: %w", err)
	}
	return os.Chmod(files, 0o700) // the top of a tmpfs is open to all
}

// A memoryFolder is the tmpfs that takes a sandbox's writes, if one does. Only the guest has it mounted.
type memoryFolder struct {
	mu  sync.Mutex
	dir *os.File
}

// set closes the folder that it had, which frees the memory once the guest has gone.
func (m *memoryFolder) set(dir *os.File) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.dir != nil {
		m.dir.Close()
	}
	m.dir = dir
}

// open returns nil if the writes go to a disk.
func (m *memoryFolder) open() (*os.File, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.dir == nil {
		return nil, nil
	}
	fd, err := unix.FcntlInt(m.dir.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "memory"), nil
}
