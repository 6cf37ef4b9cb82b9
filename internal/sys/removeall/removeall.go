// Package removeall deletes a folder that a sandbox has written, however deep it is and
// whatever its modes. The guest links it too, so it imports nothing of the project.
package removeall

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// maxDepth is how deep Tree goes before it moves a folder up, which keeps
// the number of open files small whatever a sandbox built.
const maxDepth = 64

// Tree deletes dir and all that it holds, folders without permissions
// included. It follows no link and enters no mount. A missing dir is no error.
func Tree(dir string) error {
	parent, err := os.Open(filepath.Dir(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer parent.Close()
	var r remover
	if err := r.remove(int(parent.Fd()), filepath.Base(dir), 0); err != nil {
		return fmt.Errorf("remove %s: %w", dir, err)
	}
	return nil
}

type remover struct {
	top   int // the folder being removed
	moved int // counts the folders moved there from below maxDepth
}

func (r *remover) remove(parent int, name string, depth int) error {
	err := unix.Unlinkat(parent, name, 0)
	if errors.Is(err, unix.EISDIR) || errors.Is(err, unix.EPERM) { // the latter on macOS
		err = unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
	}
	// A mount point is never entered: it has just failed with EBUSY, whatever it holds.
	if errors.Is(err, unix.ENOTEMPTY) || errors.Is(err, unix.EEXIST) {
		if os.Geteuid() != 0 {
			_ = unix.Fchmodat(parent, name, 0o700, 0) // if this was needed and failed, the next step reports it
		}
		if depth == maxDepth {
			return r.moveUp(parent, name)
		}
		if err = r.empty(parent, name, depth); err == nil {
			err = unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
		}
	}
	if errors.Is(err, unix.EBUSY) {
		return fmt.Errorf("%q is a mount point", name)
	} else if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

func (r *remover) moveUp(parent int, name string) error {
	for {
		r.moved++
		err := unix.Renameat(parent, name, r.top, "deep"+strconv.Itoa(r.moved))
		if !errors.Is(err, unix.ENOTEMPTY) && !errors.Is(err, unix.EEXIST) && !errors.Is(err, unix.ENOTDIR) {
			return err
		}
	}
}

func (r *remover) empty(parent int, name string, depth int) error {
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	if depth == 0 {
		r.top = fd
	}
	for {
		// Removing entries disturbs a listing, so each batch is read from the start.
		if _, err := dir.Seek(0, io.SeekStart); err != nil {
			return err
		}
		names, err := dir.Readdirnames(4096)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range names {
			if err := r.remove(fd, name, depth+1); err != nil {
				return err
			}
		}
	}
}
