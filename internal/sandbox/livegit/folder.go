package livegit

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"
)

// The limits on a file of a git folder.
const (
	maxIndex = 512 << 20
	maxFile  = 64 << 20
)

// A folder is a git folder, in which any entry may be a link, a FIFO or huge.
type folder struct{ *os.Root }

func openFolder(dir string) (folder, error) {
	root, err := os.OpenRoot(dir)
	return folder{root}, err
}

// read returns the content of a regular file, and when it was last changed.
func (f folder) read(name string, limit int64) ([]byte, time.Time, error) {
	file, err := f.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, time.Time{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, time.Time{}, err
	case !info.Mode().IsRegular():
		return nil, time.Time{}, fmt.Errorf("%s is not a regular file", file.Name())
	case info.Size() > limit:
		return nil, time.Time{}, fmt.Errorf("%s is over the limit of %d MiB", file.Name(), limit>>20)
	}
	data := make([]byte, info.Size())
	_, err = io.ReadFull(file, data)
	return data, info.ModTime(), err
}

// text returns a file's content, or "" if it cannot be read.
func (f folder) text(name string) string {
	data, _, _ := f.read(name, maxFile)
	return string(data)
}

// list returns the entries of a folder, or none if it cannot be read.
func (f folder) list(name string) []fs.DirEntry {
	dir, err := f.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer dir.Close()
	entries, _ := dir.ReadDir(10_000)
	return entries
}

func (f folder) has(name string) bool {
	_, err := f.Lstat(name)
	return err == nil
}

// write replaces a file in one step.
func (f folder) write(name, content string) error {
	return f.writeAs(name, []byte(content), 0o644, time.Time{})
}

// writeAs is write with a mode and, unless that is zero, a time.
func (f folder) writeAs(name string, content []byte, mode fs.FileMode, modified time.Time) error {
	const draft = "agentbox.draft"
	if err := f.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	if err := f.RemoveAll(draft); err != nil {
		return err
	}
	file, err := f.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if !modified.IsZero() {
		if err := f.Chtimes(draft, modified, modified); err != nil {
			return err
		}
	}
	if info, err := f.Lstat(name); err == nil && info.IsDir() {
		if err := f.RemoveAll(name); err != nil {
			return err
		}
	}
	return f.Rename(draft, name)
}

// copyTo copies a regular file, with its time, or a folder of such files. One that is
// missing or of another kind is left out.
func (f folder) copyTo(to folder, name string) error {
	info, err := f.Lstat(name)
	switch {
	case err != nil:
		return nil
	case info.IsDir():
		for _, entry := range f.list(name) {
			if err := f.copyTo(to, path.Join(name, entry.Name())); err != nil {
				return err
			}
		}
		return to.MkdirAll(name, 0o755)
	case !info.Mode().IsRegular():
		return nil
	}
	data, modified, err := f.read(name, maxIndex)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return to.writeAs(name, data, 0o644, modified)
}

// stamp returns a text that changes when the file does, or "" if there is no file.
func (f folder) stamp(name string) string {
	file, err := f.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return ""
	}
	// An index may be replaced by one with the same time. It ends with its checksum.
	var end [20]byte
	_, _ = file.ReadAt(end[:], max(0, info.Size()-int64(len(end))))
	return digest(fmt.Sprint(info.Sys().(*syscall.Stat_t).Ino, info.Size(), info.ModTime().UnixNano(), end))
}

// errLocked means that git is at work on a file, or has changed it since it was read.
var errLocked = errors.New("git is at work on it")

// lock takes git's lock on the file name. The lock is a link to owner, so that from its first
// moment it can be told from one of git's own, and be removed after a crash.
func (f folder) lock(name, owner string) (unlock func(), err error) {
	f.removeLock(name, owner)
	if err := f.MkdirAll(path.Dir(name), 0o755); err != nil {
		return func() {}, nil // a file is in the way, so git cannot write it either
	}
	if err := f.Symlink(owner, name+".lock"); errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("lock %s: %w", name, errLocked)
	} else if err != nil {
		return nil, err
	}
	return func() { f.removeLock(name, owner) }, nil
}

func (f folder) removeLock(name, owner string) {
	if target, _ := f.Readlink(name + ".lock"); target == owner {
		_ = f.Remove(name + ".lock")
	}
}
