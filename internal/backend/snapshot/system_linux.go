package snapshot

import (
	"os"

	"golang.org/x/sys/unix"
)

func clone(to, from *os.File) error { return unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) }

func mknod(dir int, name string, e *entry) error {
	return unix.Mknodat(dir, name, uint32(e.mode), int(e.device))
}

// inMemory reports whether dir is on a tmpfs, where a write through a new mapping may change no time.
func inMemory(dir *os.File) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(int(dir.Fd()), &fs) != nil || fs.Type == unix.TMPFS_MAGIC
}

// mayBeOpenForWriting asks for a read lease, which the kernel refuses while a file is open or mapped for writing.
func mayBeOpenForWriting(fd int) bool {
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK); err != nil {
		return true
	}
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK) // closing the file would end it too
	return false
}
