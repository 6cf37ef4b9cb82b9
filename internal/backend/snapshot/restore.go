package snapshot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/removeall"
)

// fewFiles is how many files are synced one by one. Beyond that, their file system
// is, which also waits for what other programs have written.
const fewFiles = 128

// Restore replaces dir with the files of a snapshot. If it fails, dir has only some
// of them. With durable, it returns once they are on the disk.
func (s Store) Restore(ctx context.Context, name, dir string, durable bool) error {
	snap, err := s.Load(name)
	if err != nil {
		return err
	}
	root, err := decodeListing(snap.Root)
	if err != nil || len(root) != 1 || !root[0].is(unix.S_IFDIR) {
		return fmt.Errorf("%w: %s", errDamaged, s.record(name))
	}
	above := filepath.Dir(dir)
	r := &restorer{workers: newWorkers(ctx), reader: reader{store: s}, disk: space{dir: above}, linksDir: dir + ".links", syncEach: durable}
	defer r.fail(nil)
	defer r.close()
	for _, old := range []string{dir, r.linksDir} {
		if err := removeall.Tree(old); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(above, 0o700); err != nil {
		return err
	}
	parent, err := os.Open(above)
	if err != nil {
		return err
	}
	root[0].name = filepath.Base(dir)
	if err := r.folder(int(parent.Fd()), &root[0], nil); err != nil {
		r.fail(err)
	}
	if r.links != nil {
		r.links.Close()
		if err := removeall.Tree(r.linksDir); err != nil {
			r.fail(err)
		}
	}
	r.finish(parent)
	defer func() {
		for _, f := range r.unsynced {
			f.Close()
		}
	}()
	switch {
	case r.ctx.Err() != nil || !durable:
		return context.Cause(r.ctx)
	case !r.syncEach:
		return atomicfile.SyncFS(above)
	}
	var syncing errgroup.Group
	for _, f := range r.unsynced {
		syncing.Go(f.Sync)
	}
	return syncing.Wait()
}

type restorer struct {
	workers
	reader
	disk space

	// A file with several names is made in linksDir first, where it can be reached
	// whatever the depth and the modes of the folders that have it.
	linksDir string
	linking  sync.Mutex
	links    *os.File
	inodes   sync.Map // by inode, the func that makes it once

	mu       sync.Mutex
	syncEach bool
	unsynced []*os.File
}

// finish closes a file, or keeps it for sync while there are few.
func (r *restorer) finish(f *os.File) {
	r.mu.Lock()
	r.syncEach = r.syncEach && len(r.unsynced) < fewFiles
	keep := r.syncEach
	if keep {
		r.unsynced = append(r.unsynced, f)
	}
	r.mu.Unlock()
	if !keep {
		f.Close()
	}
}

func (r *restorer) folder(parent int, e *entry, at *place) error {
	data, err := r.read(e.content)
	if err != nil {
		return err
	}
	entries, err := decodeListing(data)
	if err != nil {
		return err
	} else if at != nil && at.depth > maxDepth {
		return errDamaged
	}
	if err := r.disk.take(blockSize); err != nil {
		return err
	}
	if err := unix.Mkdirat(parent, e.name, 0o700); err != nil {
		return err
	}
	dir, err := unix.Openat(parent, e.name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer r.finish(os.NewFile(uintptr(dir), e.name))
	var folders sync.WaitGroup
	for i := 0; i < len(entries) && r.ctx.Err() == nil; i++ {
		switch child, at := &entries[i], at.child(entries[i].name); {
		case child.is(unix.S_IFDIR):
			r.run(&folders, func() error { return failedAt(at, r.folder(dir, child, at)) })
		case child.linked:
			err = failedAt(at, r.link(dir, child))
		default:
			err = failedAt(at, r.file(dir, child.name, child))
		}
		if err != nil {
			r.fail(err)
		}
	}
	if folders.Wait(); r.ctx.Err() != nil {
		return context.Cause(r.ctx)
	}
	return setAttributes(parent, e.name, dir, e)
}

func (r *restorer) link(dir int, e *entry) error {
	links, err := r.openLinks()
	if err != nil {
		return err
	}
	name := strconv.FormatInt(e.inode, 16)
	create, _ := r.inodes.LoadOrStore(e.inode, sync.OnceValue(func() error { return r.file(links, name, e) }))
	if err := create.(func() error)(); err != nil {
		return err
	}
	err = unix.Linkat(links, name, dir, e.name, 0)
	if errors.Is(err, unix.EMLINK) { // this is its last name
		return unix.Renameat(links, name, dir, e.name)
	}
	return err
}

func (r *restorer) openLinks() (dir int, err error) {
	r.linking.Lock()
	defer r.linking.Unlock()
	if r.links == nil {
		if err = os.Mkdir(r.linksDir, 0o700); err == nil {
			r.links, err = os.Open(r.linksDir)
		}
	}
	return int(r.links.Fd()), err
}

// file makes anything but a folder.
func (r *restorer) file(dir int, name string, e *entry) (err error) {
	if err := r.disk.take(blockSize); err != nil {
		return err
	}
	fd := -1
	switch {
	case e.is(unix.S_IFLNK):
		err = unix.Symlinkat(e.target, dir, name)
	case !e.is(unix.S_IFREG):
		err = mknod(dir, name, e)
	default:
		if fd, err = unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600); err != nil {
			return err
		}
		f := os.NewFile(uintptr(fd), name)
		defer r.finish(f)
		err = r.fill(f, e)
	}
	if err != nil {
		return err
	}
	return setAttributes(dir, name, fd, e)
}

func (r *restorer) fill(f *os.File, e *entry) error {
	if e.large() {
		pack, err := os.Open(r.store.pack(e.content.pack))
		if err != nil {
			return err
		}
		defer pack.Close()
		if info, err := pack.Stat(); err != nil || info.Size() != e.content.length {
			return fmt.Errorf("%w: %s", errDamaged, pack.Name())
		}
		return copyLarge(r.ctx, f, pack, e.content.length, &r.disk)
	}
	data, err := r.read(e.content)
	if err != nil {
		return err
	}
	if err := r.disk.take(e.content.length); err != nil {
		return err
	}
	if err := writeAt(f, data, 0, e.sparse); err != nil || !e.sparse {
		return err
	}
	return f.Truncate(e.content.length)
}

// setAttributes gives a file in dir its owner, extended attributes, mode and time.
// Only a regular file or a folder is open, as fd.
func setAttributes(dir int, name string, fd int, e *entry) error {
	// Only root can give a file away. Anyone else keeps it, as with cp.
	if e.uid != self || e.gid != self {
		if err := unix.Fchownat(dir, name, int(e.uid), int(e.gid), unix.AT_SYMLINK_NOFOLLOW); err != nil && !errors.Is(err, unix.EPERM) {
			return err
		}
	}
	if e.xattrs != "" {
		if err := writeXattrs(fd, e.xattrs); err != nil {
			return err
		}
	}
	if !e.is(unix.S_IFLNK) {
		if err := unix.Fchmodat(dir, name, uint32(e.mode&0o7777), 0); err != nil {
			return err
		}
	}
	modified := unix.Timespec{Sec: e.seconds, Nsec: e.nanoseconds}
	return unix.UtimesNanoAt(dir, name, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW)
}
