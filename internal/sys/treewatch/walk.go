package treewatch

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// maxPath is the length past which no program can name a file.
const maxPath = 4096

// A walk goes through a folder of a tree.
type walk struct {
	*tree
	// opened is called for each folder before it is read, and found for each entry. Either may be nil.
	opened func(dir *os.File) (goOn bool)
	found  func(dir *os.File, entry fs.DirEntry)
	// unlock makes a folder readable to its owner if it can only be entered. Otherwise
	// a program could keep changes from the watcher, in a folder that others can still use.
	unlock bool
}

// from walks the folder at path, which is the tree's top or lies below it. What is gone,
// unreadable or no folder by now is passed over. It returns false if opened did.
func (k walk) from(path string) bool {
	dir := k.open(unix.AT_FDCWD, k.top, k.top)
	for name := range strings.SplitSeq(path[len(k.top):], "/") {
		if parent := dir; parent != nil && name != "" {
			dir = k.open(int(parent.Fd()), name, parent.Name()+"/"+name)
			parent.Close()
		}
	}
	return k.folder(dir)
}

func (k walk) open(parent int, name, path string) *os.File {
	const flags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	fd, err := unix.Openat(parent, name, flags, 0)
	var status unix.Stat_t
	if errors.Is(err, unix.EACCES) && k.unlock && unix.Fstatat(parent, name, &status, unix.AT_SYMLINK_NOFOLLOW) == nil {
		mode := uint32(status.Mode) //nolint:unconvert // it is shorter on macOS
		if mode&0o500 == 0o100 && chmod(parent, name, mode&0o777|0o400) == nil {
			fd, err = unix.Openat(parent, name, flags, 0)
		}
	}
	if err != nil {
		return nil
	}
	return os.NewFile(uintptr(fd), path)
}

// folder closes dir, which may be nil.
func (k walk) folder(dir *os.File) bool {
	if dir == nil {
		return true
	}
	defer dir.Close()
	if k.opened != nil && !k.opened(dir) {
		return false
	}
	entries, _ := dir.ReadDir(-1) // one that was removed meanwhile has none
	for _, entry := range entries {
		if k.found != nil {
			k.found(dir, entry)
		}
		path := dir.Name() + "/" + entry.Name()
		enter := k.visit(path, entry.IsDir()) && entry.IsDir() && len(path) < maxPath
		if enter && !k.folder(k.open(int(dir.Fd()), entry.Name(), path)) {
			return false
		}
	}
	return true
}
