package hide

import "golang.org/x/sys/unix"

const reusesInodes = false

// idOf returns the identity of a file or a link, which is zero if there is none.
// It leaves out the time of birth, which here anyone can set back.
func idOf(path string) fileID {
	var status unix.Stat_t
	if unix.Lstat(path, &status) != nil {
		return fileID{}
	}
	return fileID{Inode: status.Ino}
}
