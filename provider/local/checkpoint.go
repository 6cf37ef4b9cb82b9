//go:build linux

package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/backend/idrange"
	"github.com/agentbox/agentbox/internal/backend/localstate"
	"github.com/agentbox/agentbox/internal/backend/owners"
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
	dir, err := c.stateDir(id)
	if err != nil {
		return agentbox.Saved{}, err
	}
	source := snapshot.Source{Dir: files, SkipSuffix: ".work", Helper: dir.Helper(c.program), KeepOwners: true}
	if users, err := dir.LoadUsers(); err != nil {
		return agentbox.Saved{}, err
	} else if users != nil {
		source.Users, _ = json.Marshal(users) // it was read from JSON
	}
	taken, err := store.Take(ctx, name, previous, source)
	if errors.Is(err, idrange.ErrNotMapped) && !owners.Uses(source.Helper.Range, dir.Files()) {
		source.Helper.Range = idrange.Range{}
		taken, err = store.Take(ctx, name, previous, source)
	} else if errors.Is(err, idrange.ErrNotMapped) {
		err = explainLostRange(source.Helper.Range, err)
	}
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

// load describes the copy that a spec names.
func (c checkpoints) load(spec agentbox.Spec) (snapshot.Snapshot, error) {
	store, err := c.store(spec.ID)
	if err != nil {
		return snapshot.Snapshot{}, err
	}
	return store.Load(spec.Restore)
}

// users returns those of the sandbox that the copy was taken of, or nil if it does not say.
func (c checkpoints) users(spec agentbox.Spec) (*localstate.Users, error) {
	saved, err := c.load(spec)
	if err != nil {
		return nil, fmt.Errorf("read the checkpoint: %w", err)
	}
	return localstate.DecodeUsers(saved.Users)
}

func (c checkpoints) hasOthers(spec agentbox.Spec) bool {
	saved, err := c.load(spec)
	return err != nil || saved.Others
}

// restore replaces a stopped sandbox's files with the copy that its spec names.
func (c checkpoints) restore(ctx context.Context, spec agentbox.Spec, user hostUser, files string) error {
	store, err := c.store(spec.ID)
	if err != nil {
		return err
	}
	if err := store.RestoreOwners(ctx, c.helper(user), spec.Restore, files, spec.Keep); err != nil {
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
