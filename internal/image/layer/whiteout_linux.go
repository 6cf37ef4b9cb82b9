package layer

import (
	"os"

	"golang.org/x/sys/unix"
)

// makeWhiteout makes the character device 0:0, the only one that needs no privilege.
func makeWhiteout(parent *os.Root, name string) error {
	dir, err := parent.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	return os.NewSyscallError("make whiteout", unix.Mknodat(int(dir.Fd()), name, unix.S_IFCHR, 0))
}

func markOpaque(parent *os.Root, name string) error {
	dir, err := parent.Open(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	return os.NewSyscallError("mark folder opaque", unix.Fsetxattr(int(dir.Fd()), "user.overlay.opaque", []byte("y"), 0))
}
