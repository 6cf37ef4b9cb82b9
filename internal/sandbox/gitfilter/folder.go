package gitfilter

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
)

// A folder is one that a sandbox, or another user, may have written anything in.
type folder struct {
	*os.Root
	uid, gid int
}

// openFolder refuses a link, which a sandbox can put in the place of a clone's git folder.
func openFolder(name string) (folder, error) {
	named, err := os.Lstat(name)
	if err != nil {
		return folder{}, err
	}
	root, err := os.OpenRoot(name + string(filepath.Separator)) // the slash keeps it from waiting on a FIFO
	if err != nil {
		return folder{}, err
	}
	if opened, err := root.Stat("."); err != nil || !os.SameFile(named, opened) {
		root.Close()
		return folder{}, fmt.Errorf("%s is not a folder", name)
	}
	owner := named.Sys().(*syscall.Stat_t)
	return folder{root, int(owner.Uid), int(owner.Gid)}, nil
}

// read returns a regular file of at most limit bytes.
func (f folder) read(name string, limit int64) ([]byte, fs.FileInfo, error) {
	info, err := f.Lstat(name)
	if err != nil {
		return nil, nil, err
	}
	unfit := fmt.Errorf("%s is not a regular file of at most %d MiB", name, limit>>20)
	if !info.Mode().IsRegular() || info.Size() > limit {
		return nil, nil, unfit
	}
	file, err := f.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	if opened, err := file.Stat(); err != nil || !os.SameFile(info, opened) {
		return nil, nil, unfit
	}
	content, err := io.ReadAll(io.LimitReader(file, limit))
	if err == nil {
		info, err = file.Stat()
	}
	return content, info, err
}

// write replaces a file in one step, unless it has that content already.
func (f folder) write(name string, content []byte) error {
	if old, _, err := f.read(name, int64(len(content))); err == nil && bytes.Equal(old, content) {
		return nil
	}
	if err := f.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	draft := name + "." + rand.Text()
	file, err := f.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Close()); err == nil {
		err = f.giveToOwner(draft)
	}
	if err == nil {
		err = f.Rename(draft, name)
	}
	if err != nil {
		_ = f.Remove(draft)
	}
	return err
}

// giveToOwner makes name, and the folders that lead to it, the owner's, if root wrote them.
func (f folder) giveToOwner(name string) error {
	for ; os.Geteuid() == 0 && f.uid != 0 && name != "."; name = path.Dir(name) {
		if err := f.Lchown(name, f.uid, f.gid); err != nil {
			return err
		}
	}
	return nil
}
