package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/sys/filelock"
)

// draftName returns where a file's next content is written. There is only one such name, which
// its writer keeps locked, so the next writer can clean up after a killed one.
func draftName(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".agentbox-tmp")
}

// newDraft waits for other writers, and returns a new draft file and its lock, which stays
// held after the file is closed. It never writes to an existing file, which anyone may have
// put there.
func newDraft(path string) (*os.File, io.Closer, error) {
	for {
		f, err := os.OpenFile(draftName(path), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if errors.Is(err, fs.ErrExist) {
			if err = discardDraft(path); err == nil {
				continue
			}
		}
		if err != nil {
			return nil, nil, err
		}
		if !lockDraft(f) { // another writer took it for an abandoned draft, and removed it
			f.Close()
			continue
		}
		lock, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return nil, nil, errors.Join(err, os.Remove(f.Name()), f.Close())
		}
		return f, os.NewFile(uintptr(lock), f.Name()), nil
	}
}

// discardDraft waits for a live writer to finish, or removes the draft of a dead one.
func discardDraft(path string) error {
	f, err := os.OpenFile(draftName(path), os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	if !lockDraft(f) {
		return nil
	}
	if err := os.Remove(f.Name()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// lockDraft locks f, if the file system has locks, and reports whether f still has its name.
func lockDraft(f *os.File) bool {
	_ = filelock.LockOpen(f)
	locked, _ := f.Stat()
	named, err := os.Lstat(f.Name())
	return err == nil && os.SameFile(locked, named)
}
