// Package diskusage measures a folder that a sandbox has written, however deep
// it is. The guest links it too, so it imports only leaves.
package diskusage

import (
	"context"
	"os"

	"golang.org/x/sys/unix"
)

// maxOpen bounds the folders that a walk holds open.
const maxOpen = 64

// Of returns the bytes that dir and all that it holds take on the disk.
func Of(ctx context.Context, dir string) (bytes int64, err error) {
	top, err := os.Open(dir)
	if err != nil {
		return 0, err
	}
	defer top.Close()
	Walk(top, func(_ int, _ string, file *unix.Stat_t) bool {
		bytes += Bytes(file)
		return ctx.Err() == nil
	})
	return bytes, context.Cause(ctx)
}

// Bytes is what one file takes on the disk.
func Bytes(file *unix.Stat_t) int64 { return file.Blocks * 512 }

// A Visitor is given an open folder, the name of a file in it and the file's status.
type Visitor func(dir int, name string, file *unix.Stat_t) bool

// Walk calls visit for all that top holds, until visit returns false. A file with
// several names is visited once. Walk follows no link, enters no folder of another
// file system, and leaves out what it may not read or what goes meanwhile.
func Walk(top *os.File, visit Visitor) { (&walker{visit: visit}).start(top) }

// WalkAcrossMounts is Walk that enters the folders of other file systems too.
func WalkAcrossMounts(top *os.File, visit Visitor) { (&walker{visit: visit, across: true}).start(top) }

func (w *walker) start(top *os.File) {
	w.linked, w.buffer = map[[2]uint64]bool{}, make([]byte, 32<<10)
	if dir, self := openFolder(int(top.Fd()), "."); dir >= 0 {
		if dir = w.walk(dir, &self, 0); dir >= 0 {
			unix.Close(dir)
		}
	}
}

type walker struct {
	visit   Visitor
	across  bool
	linked  map[[2]uint64]bool // the devices and inodes seen that have several names
	buffer  []byte
	stopped bool
}

// walk takes over dir, and returns the same folder open, or -1 if it was moved
// away from the walk.
func (w *walker) walk(dir int, self *unix.Stat_t, depth int) int {
	for _, name := range w.visitEntries(dir) {
		if w.stopped || dir < 0 {
			break
		}
		child, status := openFolder(dir, name)
		if child < 0 {
			continue
		} else if status.Dev != self.Dev && !w.across {
			unix.Close(child)
			continue
		}
		if depth < maxOpen {
			child = w.walk(child, &status, depth+1)
		} else {
			unix.Close(dir)
			child = w.walk(child, &status, depth+1)
			dir = reopenParent(child, self)
		}
		if child >= 0 {
			unix.Close(child)
		}
	}
	return dir
}

// visitEntries visits what dir itself holds, and returns the names of its folders.
func (w *walker) visitEntries(dir int) (folders []string) {
	var file unix.Stat_t
	for !w.stopped {
		n, err := unix.ReadDirent(dir, w.buffer)
		if err != nil || n == 0 {
			break
		}
		_, _, names := unix.ParseDirent(w.buffer[:n], -1, nil)
		for _, name := range names {
			if w.stopped || unix.Fstatat(dir, name, &file, unix.AT_SYMLINK_NOFOLLOW) != nil {
				continue
			}
			if file.Mode&unix.S_IFMT == unix.S_IFDIR {
				folders = append(folders, name)
			} else if id := [2]uint64{uint64(file.Dev), file.Ino}; w.linked[id] { //nolint:unconvert // it is shorter on macOS
				continue
			} else if file.Nlink > 1 {
				w.linked[id] = true
			}
			w.stopped = !w.visit(dir, name, &file)
		}
	}
	return folders
}

// openFolder returns -1 if it cannot.
func openFolder(parent int, name string) (dir int, status unix.Stat_t) {
	dir, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, status
	}
	if unix.Fstat(dir, &status) != nil {
		unix.Close(dir)
		return -1, status
	}
	return dir, status
}

// reopenParent returns -1 unless child is still inside the folder that want describes.
func reopenParent(child int, want *unix.Stat_t) int {
	parent, status := openFolder(child, "..")
	if parent >= 0 && (status.Dev != want.Dev || status.Ino != want.Ino) {
		unix.Close(parent)
		return -1
	}
	return parent
}
