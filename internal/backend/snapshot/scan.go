package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// maxDepth bounds the folders that a walk holds open.
const maxDepth = 1000

const openFlags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC

// describe fills in what a file's status says.
func (t *taker) describe(e *entry, status *unix.Stat_t) {
	uid, gid := t.owner(status.Uid, t.top.Uid), t.owner(status.Gid, t.top.Gid)
	e.attributes = attributes{
		mode: int64(status.Mode), uid: int64(uid), gid: int64(gid), device: int64(status.Rdev),
		seconds: status.Mtim.Sec, nanoseconds: status.Mtim.Nsec,
	}
	if uid == t.uid {
		e.uid = self
	}
	if gid == t.gid {
		e.gid = self
	}
	// A change within the same tick of the file system's clock would get the same time.
	tick := 20 * time.Millisecond
	if status.Ctim.Nsec == 0 {
		tick = 2 * time.Second
	}
	if e.inode, e.changed = int64(status.Ino), status.Ctim.Nano(); !t.trustTimes || e.changed > t.began.Add(-tick).UnixNano() {
		e.changed = 0
	}
	// An overlay's deletions are all links to one device, which means nothing.
	e.linked = status.Nlink > 1 && !e.is(unix.S_IFDIR) && !e.is(unix.S_IFCHR)
	e.sparse = e.is(unix.S_IFREG) && status.Blocks*512 < status.Size
}

// owner returns the uid or gid to store for a file, given that of the source itself.
func (t *taker) owner(id, top uint32) uint32 {
	if !t.lent.Has(id) {
		return id
	} else if !t.source.KeepOwners {
		return top
	}
	t.others.Store(true)
	return id
}

func (e *entry) unchangedSince(old *entry) bool {
	return old != nil && e.changed != 0 && e.changed == old.changed && e.inode == old.inode && e.attributes == old.attributes
}

// folder completes the entry of a folder in parent, and stores its listing. Old is nil, or its entry in the previous snapshot.
func (t *taker) folder(parent int, e, old *entry, at *place) error {
	if at != nil && at.depth > maxDepth {
		return fmt.Errorf("it is more than %d folders deep", maxDepth)
	}
	dir, err := unix.Openat(parent, e.name, openFlags|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	var status unix.Stat_t
	if at == nil {
		if err := unix.Fstat(dir, &status); err != nil {
			return err
		}
		t.describe(e, &status)
	}
	var before []entry
	var stored []byte
	if old != nil && old.is(unix.S_IFDIR) {
		if stored, err = t.read(old.content); err == nil {
			before, _ = decodeListing(stored)
		}
	}
	var entries []entry
	if before != nil && e.unchangedSince(old) {
		e.xattrs, entries = old.xattrs, before
	} else if e.xattrs, err = readXattrs(dir); err != nil {
		return err
	} else if entries, err = list(dir); err != nil {
		return err
	}
	if at == nil && t.source.SkipSuffix != "" {
		entries = slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return strings.HasSuffix(e.name, t.source.SkipSuffix) })
	}
	if t.scan(dir, entries, before, at); t.ctx.Err() != nil {
		return context.Cause(t.ctx)
	}
	listing := appendListing(make([]byte, 0, len(stored)), slices.DeleteFunc(entries, func(e entry) bool { return e.mode == 0 }))
	if bytes.Equal(listing, stored) && t.canReuse(old.content) {
		e.content = t.reuse(old.content)
		return nil
	}
	e.content, err = t.add(listing, false)
	return err
}

// scan completes the entries of dir, and gives the mode 0 to those that have gone. Both lists
// are in order, and they may be the same.
func (t *taker) scan(dir int, entries, before []entry, at *place) {
	var folders sync.WaitGroup
	defer folders.Wait()
	var status unix.Stat_t
	var size int64
	var previous entry
	for i := 0; i < len(entries) && t.ctx.Err() == nil; i++ {
		e, old := &entries[i], (*entry)(nil)
		for len(before) > 0 && before[0].name < e.name {
			before = before[1:]
		}
		if len(before) > 0 && before[0].name == e.name {
			previous, old, before = before[0], &previous, before[1:]
		}
		*e = entry{name: e.name}
		err := unix.Fstatat(dir, e.name, &status, unix.AT_SYMLINK_NOFOLLOW)
		if err == nil {
			if t.describe(e, &status); !e.linked {
				size += status.Blocks * 512
			}
			switch {
			case e.is(unix.S_IFDIR):
				t.startFolder(&folders, dir, e, old, at)
			case e.linked:
				err = t.linkedFile(dir, e, old, &status)
			default:
				err = t.file(dir, e, old, status.Size)
			}
		}
		if err != nil {
			t.failed(e, at, err)
		}
	}
	t.size.Add(size)
}

// startFolder calls folder for an entry of dir, in a goroutine of the group if one is free.
func (t *taker) startFolder(group *sync.WaitGroup, dir int, e, old *entry, at *place) {
	var own *entry
	if old != nil {
		own = new(*old)
	}
	t.run(group, func() error {
		if err := t.folder(dir, e, own, at.child(e.name)); err != nil {
			t.failed(e, at, err)
		}
		return nil
	})
}

// failed ends the pass, unless the file has only gone: the host's calls may still rename and remove.
func (t *taker) failed(e *entry, at *place, err error) {
	if err == unix.ENOENT { //nolint:errorlint // straight from a call on the source, and not on the store
		e.mode = 0
	} else {
		t.fail(failedAt(at.child(e.name), err))
	}
}

func list(dir int) ([]entry, error) {
	var names []string
	for buffer := make([]byte, 8<<10); ; {
		n, err := unix.ReadDirent(dir, buffer)
		if err != nil {
			return nil, err
		} else if n == 0 {
			break
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
	slices.Sort(names)
	names = slices.Compact(names)
	entries := make([]entry, len(names))
	for i, name := range names {
		entries[i].name = name
	}
	return entries, nil
}

// A linkedFile is an inode with several names, which is stored once.
type linkedFile struct {
	sync.Mutex
	first *entry
}

func (t *taker) linkedFile(dir int, e, old *entry, status *unix.Stat_t) error {
	known, _ := t.inodes.LoadOrStore(e.inode, new(linkedFile))
	file := known.(*linkedFile)
	file.Lock()
	defer file.Unlock()
	if name := e.name; file.first != nil {
		*e = *file.first
		e.name = name
		return nil
	}
	if err := t.file(dir, e, old, status.Size); err != nil {
		return err
	}
	file.first = new(*e)
	t.size.Add(status.Blocks * 512)
	return nil
}

// file completes the entry of anything but a folder.
func (t *taker) file(dir int, e, old *entry, size int64) error {
	if old != nil && (!old.is(e.mode&unix.S_IFMT) || !t.canReuse(old.content) || e.is(unix.S_IFREG) && old.content.length != size) {
		old = nil
	}
	switch {
	case e.unchangedSince(old):
		e.target, e.xattrs, e.content = old.target, old.xattrs, t.reuse(old.content)
	case e.is(unix.S_IFLNK):
		var target [unix.PathMax]byte
		n, err := unix.Readlinkat(dir, e.name, target[:])
		e.target = string(target[:max(n, 0)])
		return err
	case e.is(unix.S_IFREG):
		return t.content(dir, e, old, size)
	}
	return nil
}

// content stores a file, unless old, which is nil or of the same size, has the same bytes.
func (t *taker) content(dir int, e, old *entry, size int64) error {
	fd, err := unix.Openat(dir, e.name, openFlags, 0)
	if err != nil {
		return err
	}
	if err := unix.SetNonblock(fd, false); err != nil { // or else os tries to poll it
		unix.Close(fd)
		return err
	}
	f := os.NewFile(uintptr(fd), e.name)
	defer f.Close()
	// A write through a mapping of the file need not change its times.
	if mayBeOpenForWriting(fd) {
		e.changed = 0
	}
	if e.xattrs, err = readXattrs(fd); err != nil {
		return err
	}
	if size >= largeFile {
		return t.largeContent(f, e, old, size)
	}
	data := make([]byte, size)
	n, err := f.ReadAt(data, 0)
	if data = data[:n]; err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if old != nil && old.content.sum == checksum(data) {
		if stored, err := t.read(old.content); err == nil && bytes.Equal(stored, data) {
			e.content = t.reuse(old.content)
			return nil
		}
	}
	e.content, err = t.add(data, e.sparse)
	return err
}

func (t *taker) largeContent(f *os.File, e, old *entry, size int64) error {
	if old != nil {
		if stored, err := os.Open(t.store.pack(old.content.pack)); err == nil {
			defer stored.Close()
			if sameLarge(t.ctx, f, stored, size) {
				e.content = t.reuse(old.content)
				return nil
			}
		}
	}
	pack, id, err := t.newPack()
	if err != nil {
		return err
	}
	defer pack.Close()
	e.content = extent{pack: id, length: size}
	return copyLarge(t.ctx, pack, f, size, &t.disk)
}
