package snapshot

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/backend/idrange"
)

const (
	// A snapshot stops using a pack that is mostly out of date, so that the pack can be deleted one day.
	maxStaleBytes = 64 << 10
	// Past this number of packs that are not large, the smaller half are merged.
	maxPacks = 32
)

// A Source is a folder to be copied. Nothing should write to it meanwhile.
type Source struct {
	Dir *os.File `json:"-"`
	// SkipSuffix, unless it is empty, leaves out the entries of Dir itself whose names end in it.
	SkipSuffix string
	// Helper, if it has a program, reads what this user may not, such as a file of mode 000.
	Helper idrange.Helper `json:"-"`
	// KeepOwners stores the owners in the helper's range. Without it, the files of a sandbox's
	// other users are stored as those of Dir's owner.
	KeepOwners bool
	// Users is stored with the snapshot as it is.
	Users json.RawMessage `json:",omitempty"`
}

// Take stores a snapshot under a new name, and returns once it is on the disk.
// It shares what has not changed with previous, unless that is "".
func (s Store) Take(ctx context.Context, name, previous string, from Source) (Snapshot, error) {
	take := job{Store: s, Name: name, Previous: previous, Source: from}
	if from.KeepOwners && !from.Helper.Range.IsZero() && !idrange.HostRoot() {
		return take.inHelper(ctx, from.Helper) // which alone sees the ids as they are stored
	}
	snap, err := s.take(ctx, name, previous, from)
	if !errors.Is(err, fs.ErrPermission) || from.Helper.Program == "" || idrange.HostRoot() {
		return snap, err
	}
	denied, helper := err, from.Helper
	if helper.Range, _ = idrange.Find(); !helper.Range.IsZero() { // it may be a file of a sandbox's other user
		if snap, err = take.inHelper(ctx, helper); !errors.Is(err, idrange.ErrNotMapped) && !errors.Is(err, idrange.ErrNoNamespace) {
			return snap, err
		}
	}
	if snap, err = take.inHelper(ctx, idrange.Helper{Program: helper.Program}); errors.Is(err, idrange.ErrNoNamespace) {
		return snap, denied
	}
	return snap, err
}

func (s Store) take(ctx context.Context, name, previous string, from Source) (snap Snapshot, err error) {
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return snap, err
	}
	if previous != "" {
		snap, _ = s.Load(previous) // without it, everything is copied
	}
	var made []uint64
	defer func() {
		for _, id := range made {
			if _, used := snap.Packs[id]; err != nil || !used {
				os.Remove(s.pack(id))
			}
		}
	}()
	var retired []uint64
	for range 2 { // the second pass moves what is in the packs that the first found to be stale
		t := newTaker(ctx, s, from, snap, retired)
		snap, err = t.pass()
		if made = append(made, t.made...); err != nil {
			return snap, err
		}
		if retired = t.stale(); len(retired) == 0 {
			break
		}
	}
	var unsynced []string
	for _, id := range made {
		if _, used := snap.Packs[id]; used {
			unsynced = append(unsynced, s.pack(id))
		}
	}
	return snap, s.save(name, snap, unsynced)
}

// A taker is one pass over a source.
type taker struct {
	workers
	reader
	source   Source
	previous Snapshot
	disk     space
	began    time.Time
	uid, gid uint32
	top      unix.Stat_t // of the source
	lent     idrange.Blocks
	others   atomic.Bool // a file needs the lent ids
	// trustTimes is false where a write may leave a file's times as they were.
	trustTimes bool

	reusable map[uint64]*atomic.Int64 // the previous snapshot's packs, with the bytes of each that this one uses
	size     atomic.Int64
	inodes   sync.Map // *linkedFile by inode

	pack   *os.File // takes all that is new and not large
	packID uint64
	end    atomic.Int64

	mu   sync.Mutex
	made []uint64
}

func newTaker(ctx context.Context, s Store, from Source, previous Snapshot, retired []uint64) *taker {
	t := &taker{
		workers: newWorkers(ctx), reader: reader{store: s}, source: from, previous: previous, disk: space{dir: string(s)},
		began: time.Now(), uid: uint32(os.Geteuid()), gid: uint32(os.Getegid()), trustTimes: !inMemory(from.Dir),
		lent: idrange.Lent().UIDs, reusable: map[uint64]*atomic.Int64{},
	}
	for id := range previous.Packs {
		if _, err := os.Stat(s.pack(id)); err == nil && !slices.Contains(retired, id) {
			t.reusable[id] = new(atomic.Int64)
		}
	}
	return t
}

func (t *taker) newPack() (*os.File, uint64, error) {
	id := rand.Uint64()
	f, err := os.OpenFile(t.store.pack(id), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o400)
	if err == nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.made = append(t.made, id)
	}
	return f, id, err
}

func (t *taker) pass() (snap Snapshot, err error) {
	defer t.fail(nil)
	defer t.close()
	if t.pack, t.packID, err = t.newPack(); err != nil {
		return snap, err
	}
	defer t.pack.Close()
	if err := unix.Fstat(int(t.source.Dir.Fd()), &t.top); err != nil {
		return snap, err
	}
	root := []entry{{name: "."}}
	var old *entry
	if listed, _ := decodeListing(t.previous.Root); len(listed) == 1 {
		old = &listed[0]
	}
	if err := t.folder(int(t.source.Dir.Fd()), &root[0], old, nil); err != nil {
		return snap, err
	}
	if err := t.pack.Truncate(t.end.Load()); err != nil {
		return snap, err
	}
	root[0].name = "root"
	snap = Snapshot{Version: format, Size: t.size.Load(), Root: appendListing(nil, root), Packs: map[uint64]Pack{}}
	snap.Others, snap.Users = t.others.Load(), t.source.Users
	for id, used := range t.reusable {
		if used.Load() > 0 {
			snap.Packs[id] = t.previous.Packs[id]
		}
	}
	for _, id := range t.made {
		var status unix.Stat_t
		if err := unix.Stat(t.store.pack(id), &status); err != nil {
			return snap, err
		} else if status.Size > 0 {
			snap.Packs[id] = Pack{Bytes: status.Blocks * 512, Length: status.Size, Large: id != t.packID}
		}
	}
	return snap, nil
}

// stale returns the packs that the pass has used and that are not worth keeping.
func (t *taker) stale() (packs []uint64) {
	var rest []uint64
	for _, id := range slices.Sorted(maps.Keys(t.reusable)) {
		switch pack, used := t.previous.Packs[id], t.reusable[id].Load(); {
		case used == 0 || pack.Large:
		case pack.Length-used > max(used, maxStaleBytes):
			packs = append(packs, id)
		default:
			rest = append(rest, id)
		}
	}
	if len(rest) > maxPacks {
		slices.SortFunc(rest, func(a, b uint64) int { return cmp.Compare(t.reusable[a].Load(), t.reusable[b].Load()) })
		packs = append(packs, rest[:len(rest)/2]...)
	}
	return packs
}

// canReuse reports whether this snapshot may point to an extent of the previous one.
func (t *taker) canReuse(x extent) bool { return x.length == 0 || t.reusable[x.pack] != nil }

func (t *taker) reuse(x extent) extent {
	if x.length > 0 {
		t.reusable[x.pack].Add(x.length)
	}
	return x
}

// add appends data to the new pack.
func (t *taker) add(data []byte, sparse bool) (extent, error) {
	length := int64(len(data))
	if length == 0 {
		return extent{}, nil
	}
	if err := t.disk.take(length); err != nil {
		return extent{}, err
	}
	x := extent{t.packID, t.end.Add(length) - length, length, checksum(data)}
	return x, writeAt(t.pack, data, x.offset, sparse)
}

// A fileError names the file at which a walk failed.
type fileError struct {
	at  *place
	err error
}

func (e fileError) Error() string { return fmt.Sprintf("copy %.300q: %v", e.at.String(), e.err) }
func (e fileError) Unwrap() error { return e.err }

// failedAt adds the place to an error that has none.
func failedAt(at *place, err error) error {
	if _, placed := errors.AsType[fileError](err); err == nil || placed {
		return err
	}
	return fileError{at, err}
}
