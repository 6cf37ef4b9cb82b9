package archive

import (
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// createLinkable makes a file without a name, to which link can give one.
func createLinkable(dir *os.File, perm fs.FileMode) (*os.File, error) {
	return createIn(dir, ".", unix.O_TMPFILE, perm)
}

// link tries both ways: the first needs Linux 6.10 or a capability, and a local guest has no /proc/self.
func link(file, dir *os.File, name string) error {
	if unix.Linkat(int(file.Fd()), "", int(dir.Fd()), name, unix.AT_EMPTY_PATH) == nil {
		return nil
	}
	return unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(int(file.Fd())), int(dir.Fd()), name, unix.AT_SYMLINK_FOLLOW)
}
