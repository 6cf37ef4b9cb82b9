//go:build linux

package namespaces

import (
	"context"
	"errors"
	"fmt"
	"path"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/wire"
	"github.com/agentbox/agentbox/internal/wire/guestconfig"
)

// Cover serves [wire.OpCover]. The workload shares the guest's mounts, and its filter keeps it from undoing one.
func Cover(_ context.Context, c wire.Cover) (none struct{}, _ error) {
	source := path.Join(wire.StandIns, c.Folder, c.Name)
	if path.Dir(path.Dir(source)) != wire.StandIns {
		return none, fmt.Errorf("%q is no stand-in", source)
	}
	target, err := unix.Openat2(unix.AT_FDCWD, c.Target, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return none, nil
	} else if err != nil {
		return none, fmt.Errorf("open its place: %w", err)
	}
	defer unix.Close(target)
	var below unix.Statfs_t
	if err := unix.Fstatfs(target, &below); err != nil {
		return none, err
	}
	standIn, err := guestconfig.Clone(source, 0)
	if err != nil {
		return none, fmt.Errorf("open the stand-in: %w", err)
	}
	defer standIn.Close()
	if !c.ReadOnly && below.Flags&unix.ST_RDONLY == 0 {
		if err := unix.MountSetattr(int(standIn.Fd()), "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return none, fmt.Errorf("make the stand-in writable: %w", err)
		}
	}
	err = unix.MoveMount(int(standIn.Fd()), "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
	if err != nil && !errors.Is(err, unix.ENOENT) { // the host has replaced it again, and will ask again
		return none, fmt.Errorf("mount the stand-in: %w", err)
	}
	return none, nil
}
