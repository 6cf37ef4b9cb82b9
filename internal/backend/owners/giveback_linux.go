package owners

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/backend/idrange"
	"github.com/agentbox/agentbox/internal/sys/diskusage"
)

type inode struct{ device, number uint64 }

func inodeOf(file *unix.Stat_t) inode { return inode{file.Dev, file.Ino} }

// A returner gives back one loan.
type returner struct {
	Loan
	ids idrange.Blocks
	// trees has for each folder of another user the outermost one above it, with only such folders between.
	trees    map[inode]inode
	spared   map[inode]bool // the trees that had other owners before
	excepted map[inode]bool // those of Except, and the folders found in them
}

func (l Loan) giveBack(ctx context.Context, inHelper bool) error {
	if inHelper {
		l.UID, l.GID = 0, 0
	}
	fd, err := unix.Openat2(unix.AT_FDCWD, l.Path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if isGone(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("open %s: %w", l.Path, err)
	}
	top := os.NewFile(uintptr(fd), l.Path)
	defer top.Close()
	r := returner{Loan: l, ids: idrange.Lent().UIDs, trees: map[inode]inode{}, spared: map[inode]bool{}, excepted: map[inode]bool{}}
	for _, name := range l.Except {
		var status unix.Stat_t
		if unix.Lstat(name, &status) == nil {
			r.excepted[inodeOf(&status)] = true
		}
	}
	walk := func(visit func(dir int, name string, file *unix.Stat_t)) {
		var status unix.Stat_t
		if unix.Fstat(fd, &status) == nil && r.isOthers(&status) {
			visit(fd, "", &status)
		}
		diskusage.WalkAcrossMounts(top, func(dir int, name string, file *unix.Stat_t) bool {
			if !r.isExcepted(dir, file) && r.isOthers(file) {
				visit(dir, name, file)
			}
			return ctx.Err() == nil
		})
	}
	found := false
	walk(func(dir int, name string, file *unix.Stat_t) { found = true; r.survey(dir, name, file) })
	if !found {
		return context.Cause(ctx)
	}
	var failure error
	walk(func(dir int, name string, file *unix.Stat_t) {
		if r.isOld(file) || r.spared[r.treeOf(dir, name, file)] {
			return
		}
		if err := r.take(dir, name); err != nil && !isGone(err) && !errors.Is(err, unix.EROFS) && failure == nil {
			failure = fmt.Errorf("change the owner of %q in %s: %w", name, l.Path, err)
		}
	})
	return errors.Join(failure, context.Cause(ctx))
}

func isGone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

func (r *returner) isOthers(file *unix.Stat_t) bool {
	return r.ids.Has(file.Uid) || r.ids.Has(file.Gid)
}

func (r *returner) isExcepted(dir int, file *unix.Stat_t) bool {
	var parent unix.Stat_t
	inside := len(r.excepted) > 0 && unix.Fstat(dir, &parent) == nil && r.excepted[inodeOf(&parent)]
	if inside && file.Mode&unix.S_IFMT == unix.S_IFDIR {
		r.excepted[inodeOf(file)] = true
	}
	return inside || r.excepted[inodeOf(file)]
}

func (r *returner) isOld(file *unix.Stat_t) bool {
	changed := file.Ctim.Nano()
	if file.Ctim.Nsec == 0 { // the file system rounds its times down
		changed += int64(2 * time.Second)
	}
	return changed < r.Since
}

// treeOf returns the tree that a file is in, or else the file itself.
func (r *returner) treeOf(dir int, name string, file *unix.Stat_t) inode {
	var parent unix.Stat_t
	if name != "" && unix.Fstat(dir, &parent) == nil {
		if tree, ok := r.trees[inodeOf(&parent)]; ok {
			return tree
		}
	}
	return inodeOf(file)
}

func (r *returner) survey(dir int, name string, file *unix.Stat_t) {
	tree := r.treeOf(dir, name, file)
	// The loan's own folder is no tree, or one old file in it would keep all of it from its owner.
	if name != "" && file.Mode&unix.S_IFMT == unix.S_IFDIR && r.ids.Has(file.Uid) {
		r.trees[inodeOf(file)] = tree
	}
	if r.isOld(file) {
		r.spared[tree] = true
	}
}

// take changes the owner of a name in dir, or of dir itself if that is "". It judges the
// file again once it is open, since another sandbox may still write in the folder.
func (r *returner) take(dir int, name string) (err error) {
	fd := dir
	if name != "" {
		if fd, err = unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err != nil {
			return err
		}
		defer unix.Close(fd)
	}
	var file unix.Stat_t
	if err := unix.Fstat(fd, &file); err != nil || !r.isOthers(&file) {
		return err
	}
	uid, gid := -1, -1
	if r.ids.Has(file.Uid) {
		uid = r.UID
	}
	if r.ids.Has(file.Gid) {
		gid = r.GID
	}
	err = unix.Fchownat(fd, "", uid, gid, unix.AT_EMPTY_PATH)
	if errors.Is(err, unix.EPERM) && uid >= 0 && regroup(fd, int(file.Uid), r.GID) == nil {
		err = unix.Fchownat(fd, "", uid, -1, unix.AT_EMPTY_PATH)
	}
	if err != nil || uid < 0 || file.Mode&unix.S_IFMT != unix.S_IFDIR || file.Mode&0o700 == 0o700 {
		return err
	}
	return unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), file.Mode&0o7777|0o700) // or else it could not be emptied
}

// regroup changes a file's group as its owner. A helper has no right over a file whose group it
// lacks, as one that was made in a setgid folder of a shared project.
func regroup(fd, owner, gid int) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Setfsuid(owner); err != nil {
		return err
	}
	defer unix.Setfsuid(0) //nolint:errcheck // it is the thread's real id
	return unix.Fchownat(fd, "", -1, gid, unix.AT_EMPTY_PATH)
}
