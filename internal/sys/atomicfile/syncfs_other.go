//go:build !linux

package atomicfile

import "golang.org/x/sys/unix"

// SyncFS makes durable all that was written to the file system of dir. Here
// that takes a sync of all of them.
func SyncFS(dir string) error {
	unix.Sync() //nolint:errcheck // it has no result on some systems
	return SyncDir(dir)
}
