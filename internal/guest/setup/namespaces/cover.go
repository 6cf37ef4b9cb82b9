//go:build linux

package namespaces

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/spawn"
	"github.com/agentbox/agentbox/internal/wire"
	"github.com/agentbox/agentbox/internal/wire/guestconfig"
)

// Cover returns what serves [wire.OpCover]. The workload shares the guest's mounts, and its filter keeps it from undoing one.
func Cover(config *guestconfig.Config) func(context.Context, wire.Cover) (struct{}, error) {
	return func(_ context.Context, c wire.Cover) (struct{}, error) {
		if !config.Docker {
			return struct{}{}, cover(c, moveOnto)
		}
		return struct{}{}, spawn.OnSpareThread(func() error {
			if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
				return fmt.Errorf("copy the mounts: %w", err)
			}
			return cover(c, lockOnto)
		})
	}
}

func cover(c wire.Cover, attach func(standIn *os.File, target int) error) error {
	source := path.Join(wire.StandIns, c.Folder, c.Name)
	if path.Dir(path.Dir(source)) != wire.StandIns {
		return fmt.Errorf("%q is no stand-in", source)
	}
	target, err := unix.Openat2(unix.AT_FDCWD, c.Target, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return nil
	} else if err != nil {
		return fmt.Errorf("open its place: %w", err)
	}
	defer unix.Close(target)
	var below unix.Statfs_t
	if err := unix.Fstatfs(target, &below); err != nil {
		return err
	}
	standIn, err := guestconfig.Clone(source, 0)
	if err != nil {
		return fmt.Errorf("open the stand-in: %w", err)
	}
	defer standIn.Close()
	if !c.ReadOnly && below.Flags&unix.ST_RDONLY == 0 {
		if err := unix.MountSetattr(int(standIn.Fd()), "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return fmt.Errorf("make the stand-in writable: %w", err)
		}
	}
	err = attach(standIn, target)
	if err != nil && !errors.Is(err, unix.ENOENT) { // the host has replaced it again, and will ask again
		return fmt.Errorf("mount the stand-in: %w", err)
	}
	return nil
}

func moveOnto(tree *os.File, target int) error {
	return unix.MoveMount(int(tree.Fd()), "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// lockOnto mounts a stand-in so that not even a privileged container can take it away. The calling
// thread must have a copy of the guest's mounts to itself, from which they spread to all others.
//
// Of a tree that spreads to Docker's namespaces, the kernel locks every mount but the lowest. So two
// stand-ins go there, one on top of the other, and then the lower is pulled out from under the upper.
func lockOnto(standIn *os.File, target int) error {
	proc, err := newProc()
	if err != nil {
		return err
	}
	defer proc.Close()
	if err := unix.Fchdir(int(proc.Fd())); err != nil {
		return err
	}
	pair, err := stackTwice(standIn)
	if err != nil {
		return err
	}
	defer pair.Close()
	if err := moveOnto(pair, target); err != nil {
		return err
	}
	// The upper one is unmounted only here, since the lower is private by then, and the lower one everywhere.
	err = unix.MountSetattr(int(pair.Fd()), "", unix.AT_EMPTY_PATH, &unix.MountAttr{Propagation: unix.MS_PRIVATE})
	for i := 0; i < 2 && err == nil; i++ {
		err = unix.Unmount("thread-self/fd/"+strconv.Itoa(int(pair.Fd())), unix.MNT_DETACH)
	}
	if errors.Is(err, unix.EINVAL) { // they went with the file below
		return unix.ENOENT
	}
	return err
}

// stackTwice returns a detached tree of two mounts of the stand-in. It puts them together on the stand-in's own path.
func stackTwice(standIn *os.File) (*os.File, error) {
	clone := func(flags uint) (*os.File, error) {
		fd, err := unix.OpenTree(int(standIn.Fd()), "", unix.AT_EMPTY_PATH|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|flags)
		return os.NewFile(uintptr(fd), standIn.Name()), err
	}
	if err := unix.MoveMount(int(standIn.Fd()), "", unix.AT_FDCWD, standIn.Name(), unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return nil, err
	}
	upper, err := clone(0)
	if err != nil {
		return nil, err
	}
	defer upper.Close()
	if err := moveOnto(upper, int(standIn.Fd())); err != nil {
		return nil, err
	}
	return clone(unix.AT_RECURSIVE)
}
