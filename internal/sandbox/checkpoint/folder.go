package checkpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/filelock"
)

// A state is one folder at one time.
type state struct {
	Files   hash   `json:"files,omitzero"` // the top manifest
	Mode    uint16 `json:"mode"`
	Size    int64  `json:"size,omitempty"`   // of the files that it covers
	Git     hash   `json:"git,omitzero"`     // a manifest of each repository's refs and index
	Skipped hash   `json:"skipped,omitzero"` // a list of sightings
	// Gaps names what should be covered and is not.
	Gaps string `json:"gaps,omitempty"`
}

func (s state) top() entry { return entry{kind: folder, mode: s.Mode, sum: s.Files} }

// latest is the last state that was read of a folder. It is only a cache.
type latest struct {
	Version int       `json:"version"`
	State   state     `json:"state"`
	Time    time.Time `json:"time"`
	// Packs is a hash of the names and sizes of the packs that held all of it.
	Packs string `json:"packs"`
	// Logged is set if a session's log that is on the disk has the state.
	Logged bool `json:"logged,omitempty"`
	// Partial is set if more than the hidden files was skipped. Such a state is not saved.
	Partial bool `json:"-"`
}

// A folderStore is one folder's part of the store. The lock is held from when objects are
// written or looked up for sharing until a log names them, and while they are collected.
type folderStore struct {
	objects
	dir    string
	lock   *os.File
	names  []string // of the packs
	packed string   // as latest.Packs
	latest latest
}

func folderKey(path string) string { return shortHash([]byte(path)) }

func (s *Store) lockFolder(ctx context.Context, key string) (*folderStore, error) {
	f := &folderStore{dir: s.path("folders", key)}
	f.draft.dir = f.dir
	var err error
	f.lock, err = inFolder(f.dir, func() (*os.File, error) { return filelock.Lock(ctx, filepath.Join(f.dir, "lock")) })
	if err != nil {
		return nil, err
	}
	if err := f.listPacks(); err != nil {
		f.close()
		return nil, err
	}
	if data, _ := os.ReadFile(filepath.Join(f.dir, "latest")); json.Unmarshal(data, &f.latest) != nil || f.latest.Version != format {
		f.latest = latest{}
	}
	return f, nil
}

func (f *folderStore) listPacks() error {
	entries, err := os.ReadDir(f.dir)
	var summary []byte
	f.names = nil
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), packSuffix) {
			continue
		}
		if info, err := entry.Info(); err == nil {
			f.names, summary = append(f.names, entry.Name()), fmt.Append(summary, entry.Name(), info.Size())
		}
	}
	f.packed = shortHash(summary)
	return err
}

func (f *folderStore) unlock() {
	f.draft.discard()
	f.lock.Close()
}

func (f *folderStore) close() {
	f.unlock()
	f.closePacks()
}

func (f *folderStore) saveLatest(l latest) error {
	l.Version, l.Packs = format, f.packed
	if l == f.latest || l.Partial {
		return nil
	}
	data, err := json.Marshal(l)
	if err != nil {
		return err
	}
	f.latest = l
	return atomicfile.WriteUnsynced(filepath.Join(f.dir, "latest"), data, 0o600)
}

// folderStores are those of a session's folders, in the same order.
type folderStores []*folderStore

// lockFolders locks in order of path, so that two sessions cannot wait for each other.
func (s *Store) lockFolders(ctx context.Context, paths []string) (folderStores, error) {
	stores := make(folderStores, len(paths))
	for _, path := range slices.Sorted(slices.Values(paths)) {
		f, err := s.lockFolder(ctx, folderKey(path))
		if err != nil {
			stores.close()
			return nil, err
		}
		stores[slices.Index(paths, path)] = f
	}
	return stores, nil
}

func (stores folderStores) close() {
	for _, f := range stores {
		if f != nil {
			f.close()
		}
	}
}

// A reading says how to read a folder.
type reading struct {
	Folder
	limits limits
	room   int64 // how many bytes may be stored
	// same, if it is set, is the state that the files are known to have still.
	same *latest
	// earlier are states whose skipped files are to be recognised, wherever they are now.
	earlier []state
	// lasting skips those that have been moved, even if Skip no longer names their origin.
	lasting bool
	// recheckSince has the files that changed since then read again. A write through a shared
	// mapping may change no stamp.
	recheckSince time.Time
}

// read stores the folder as it is now. It returns that, and how many bytes it has added.
func (f *folderStore) read(ctx context.Context, r reading) (now latest, added int64, err error) {
	if r.same != nil && r.same.Packs == f.packed && len(r.Repos) == 0 {
		return *r.same, 0, nil
	}
	if err := f.openPacks(f.names); err != nil {
		return now, 0, err
	}
	last := f.latest
	whole := last.Packs == f.packed && len(f.packs) == len(f.names)
	if !whole && f.visit(last.State, map[hash]bool{}, f.has) != nil {
		last = latest{State: state{Skipped: last.State.Skipped}}
	}
	if r.same != nil && r.same.Packs == f.packed {
		now = *r.same
	} else if now, err = f.readFiles(ctx, r, last); err != nil {
		return now, 0, err
	}
	if now.State.Git, err = f.putRepos(ctx, r.Repos, last.State); err != nil {
		return now, 0, err
	}
	if added = f.draft.written(); added > 0 {
		if len(f.names) == 0 {
			err = syncAbove(f.dir)
		}
		for _, step := range []func() error{f.commit, f.listPacks} {
			if err == nil {
				err = step()
			}
		}
	}
	now.Packs, now.Logged = f.packed, last.Logged && last.State == now.State
	return now, added, err
}

func (f *folderStore) readFiles(ctx context.Context, r reading, last latest) (latest, error) {
	spare, err := spareRoom(f.dir)
	if err != nil {
		return latest{}, err
	}
	s := scanner{
		objects: &f.objects, top: r.Path, limits: r.limits, room: min(r.room, spare), trusted: last.Time,
		secrets: &secrets{skip: r.skips(), lasting: r.lasting},
	}
	if !r.recheckSince.IsZero() && r.recheckSince.Before(s.trusted) {
		s.trusted = r.recheckSince
	}
	known := map[hash]bool{}
	for _, earlier := range append(r.earlier, last.State) {
		if !known[earlier.Skipped] {
			seen, _ := f.sightings(earlier) // Skip still holds if they are damaged
			s.secrets.remember(seen)
			known[earlier.Skipped] = true
		}
	}
	now := latest{Time: time.Now().UTC()}
	top, err := s.scan(ctx, last.State)
	if err != nil {
		return now, err
	}
	if !s.didRead.Load() {
		now.Time = last.Time // which spares writing it
	}
	now.State = state{Files: top.sum, Mode: top.mode, Size: s.size.Load(), Gaps: describeGaps(r.Path, s.gaps, spare < r.room)}
	now.State.Skipped, err = f.putSightings(s.secrets.seen)
	return now, err
}

// skips returns Skip, with the git folders of the repositories.
func (f Folder) skips() func(string, bool) bool {
	git := map[string]bool{}
	for _, repo := range f.Repos {
		git[repo.Top+"/.git"], git[repo.GitDir], git[repo.Common] = true, true, true
	}
	return func(path string, isDir bool) bool {
		return (isDir || strings.HasSuffix(path, "/.git")) && git[path] || f.Skip != nil && f.Skip(path, isDir)
	}
}

func describeGaps(top string, gaps []gap, diskIsFull bool) string {
	reasons := map[kind]string{tooLarge: "over the limits of checkpoints", unreadable: "not readable"}
	if diskIsFull {
		reasons[tooLarge] += ", or too large for the free space on their disk"
	}
	slices.SortFunc(gaps, func(a, b gap) int { return cmp.Or(cmp.Compare(b.size, a.size), cmp.Compare(a.path, b.path)) })
	var parts []string
	for _, why := range []kind{tooLarge, unreadable} {
		var names []string
		for _, g := range gaps {
			if g.kind == why {
				names = append(names, g.path[len(top)+1:])
			}
		}
		if len(names) > 0 {
			parts = append(parts, fmt.Sprintf("%s (%s)", nameSome(names, len(names)), reasons[why]))
		}
	}
	return strings.Join(parts, "; ")
}

// syncAbove makes a new folder of the store last, with the three folders above it.
func syncAbove(dir string) error {
	for range 3 {
		dir = filepath.Dir(dir)
		if err := atomicfile.SyncDir(dir); err != nil && !errors.Is(err, os.ErrPermission) {
			return err
		}
	}
	return nil
}

// visit calls each for every object of a state, and fails if that returns false. It does not
// go into the manifests that are in done, and adds to those.
func (o *objects) visit(s state, done map[hash]bool, each func(hash) bool) (err error) {
	meet := func(h hash) {
		if h != (hash{}) && !each(h) {
			err = cmp.Or(err, errMissing)
		}
	}
	var walk func(hash)
	walk = func(h hash) {
		if done[h] {
			return
		}
		done[h] = true
		meet(h)
		m, failure := o.manifest(h)
		err = cmp.Or(err, failure)
		for _, e := range m {
			if e.kind == folder {
				walk(e.sum)
			} else if e.hasContent() {
				meet(e.pieces)
				pieces, failure := o.piecesOf(e)
				err = cmp.Or(err, failure)
				for _, piece := range pieces {
					meet(piece)
				}
			}
		}
	}
	walk(s.Files)
	walk(s.Git)
	meet(s.Skipped)
	return err
}
