package atomicfile

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// SyncFS makes durable all that was written to the file system of dir, for when
// the files are many or were written by another program.
func SyncFS(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(os.NewSyscallError("syncfs", unix.Syncfs(int(d.Fd()))), d.Close())
}
