//go:build !linux

package treewatch

import "golang.org/x/sys/unix"

// Only Linux tells of the changes in a folder without an open file for each entry.
type inotify struct{}

func (*Watcher) listen(*tree) bool { return false }
func (*Watcher) readKernel()       {}
func (*Watcher) stopListening()    {}

func chmod(parent int, name string, mode uint32) error {
	return unix.Fchmodat(parent, name, mode, unix.AT_SYMLINK_NOFOLLOW)
}
