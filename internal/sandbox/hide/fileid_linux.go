package hide

import "golang.org/x/sys/unix"

// reusesInodes says that a new file may get the inode of one that was just deleted.
const reusesInodes = true

// idOf returns the identity of a file or a link, which is zero if there is none.
func idOf(path string) fileID {
	var status unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_INO|unix.STATX_BTIME, &status) != nil {
		return fileID{}
	}
	if status.Mask&unix.STATX_BTIME == 0 {
		return fileID{Inode: status.Ino}
	}
	return fileID{status.Ino, status.Btime.Sec*1e9 + int64(status.Btime.Nsec)}
}
