//go:build linux

package guestconfig

import (
	"os"

	"golang.org/x/sys/unix"
)

// Clone returns a detached mount of a folder or a file, whose path has no link.
// With unix.AT_RECURSIVE in flags, the mounts below come along.
func Clone(path string, flags uint) (*os.File, error) {
	// The path was checked with its links resolved, so a link in it now was added since, and is
	// refused.
	place, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return nil, err
	}
	defer unix.Close(place)
	fd, err := unix.OpenTree(place, "", unix.AT_EMPTY_PATH|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|flags)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

// Restrict makes a detached mount fit for a sandbox: without devices or setuid
// programs, and cut off from the mounts it was cloned from, which would
// otherwise gain whatever is mounted on it. If owners is not nil, it is a user
// namespace through whose mapping the files' owners are seen.
func Restrict(tree *os.File, writable bool, owners *os.File) error {
	attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV, Propagation: unix.MS_PRIVATE}
	if !writable {
		attr.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	if owners != nil {
		attr.Attr_set |= unix.MOUNT_ATTR_IDMAP
		attr.Userns_fd = uint64(owners.Fd())
	}
	return unix.MountSetattr(int(tree.Fd()), "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attr)
}
