// Package snapshot stores copies of a folder that a sandbox has written, and
// writes them out again. The folder is hostile: no link in it is followed.
//
// A snapshot is a tree of listings, one for each folder, which point into packs.
// A pack never changes, so snapshots share what is the same in them, and stores
// share packs as hard links. No file of the folder itself is ever linked.
//
// The guest links this package too, so it imports only leaves.
package snapshot

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/agentbox/agentbox/internal/sys/atomicfile"
)

const format = 1

// A Store is a folder of snapshots. The caller keeps its changes from overlapping
// with any other use of it.
type Store string

// A Snapshot describes one copy.
type Snapshot struct {
	Version int `json:"version"`
	// Size is the bytes that the files take when they are written out.
	Size int64 `json:"size"`
	// Root is a listing whose only entry is the folder itself.
	Root  []byte          `json:"root"`
	Packs map[uint64]Pack `json:"packs"`
	// Others says that some files have the ids of [idrange.Lent], which stand for any range.
	Others bool `json:"others,omitempty"`
	// Users is that of the [Source].
	Users json.RawMessage `json:"users,omitempty"`
}

// A Pack is a file of listings and contents, or else the content of one large file.
type Pack struct {
	Bytes  int64 `json:"bytes"` // on the disk
	Length int64 `json:"length"`
	Large  bool  `json:"large,omitempty"`
}

// Parts returns the bytes that each of the snapshot's packs takes, by a name that no other pack has.
func (s Snapshot) Parts() map[string]int64 {
	parts := map[string]int64{}
	for id, pack := range s.Packs {
		parts[packName(id)] = pack.Bytes
	}
	return parts
}

func packName(id uint64) string { return fmt.Sprintf("%016x", id) }

func (s Store) pack(id uint64) string     { return filepath.Join(string(s), packName(id)) }
func (s Store) record(name string) string { return filepath.Join(string(s), name+".json") }

// Load returns the description of a snapshot.
func (s Store) Load(name string) (snap Snapshot, err error) {
	data, err := os.ReadFile(s.record(name))
	if err != nil {
		return snap, err
	}
	if err := json.Unmarshal(data, &snap); err != nil {
		return snap, fmt.Errorf("read %s: %w", s.record(name), err)
	}
	if snap.Version != format {
		return snap, fmt.Errorf("read %s: its format is %d, and this program reads %d: upgrade agentbox", s.record(name), snap.Version, format)
	}
	return snap, nil
}

// save stores a record, and returns once it and the new packs are on the disk. The
// record is written in place, since nobody is told its name before that.
func (s Store) save(name string, snap Snapshot, newPacks []string) error {
	data, err := json.Marshal(snap)
	if err != nil {
		return err
	}
	if err := os.WriteFile(s.record(name), data, 0o600); err != nil {
		return err
	}
	parent := filepath.Dir(string(s))
	return syncAll(append(newPacks, s.record(name), string(s), parent, filepath.Dir(parent)))
}

// syncAll syncs files and folders at once, so that they share the disk's commits.
func syncAll(names []string) error {
	var all errgroup.Group
	all.SetLimit(fewFiles)
	for _, name := range names {
		all.Go(func() error { return atomicfile.SyncDir(name) })
	}
	return all.Wait()
}

// Copy gives another store on the same file system a snapshot of this one's. It copies no content.
func (s Store) Copy(name string, to Store) error {
	snap, err := s.Load(name)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(string(to), 0o700); err != nil {
		return err
	}
	for id := range snap.Packs {
		if err := os.Link(s.pack(id), to.pack(id)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return to.save(name, snap, nil)
}

// Prune deletes every snapshot but those named, and whatever an interrupted call
// left. With no names it deletes the store.
func (s Store) Prune(keep []string) error {
	if len(keep) == 0 {
		return os.RemoveAll(string(s))
	}
	wanted := map[string]bool{}
	for _, name := range keep {
		snap, err := s.Load(name)
		if err != nil {
			return err
		}
		wanted[s.record(name)] = true
		for id := range snap.Packs {
			wanted[s.pack(id)] = true
		}
	}
	files, err := os.ReadDir(string(s))
	errs := []error{err}
	for _, file := range files {
		if name := filepath.Join(string(s), file.Name()); !wanted[name] {
			errs = append(errs, os.Remove(name))
		}
	}
	return errors.Join(errs...)
}
