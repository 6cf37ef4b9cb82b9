package archive

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// maxLinks is the longest chain of links that Overwrite follows.
const maxLinks = 40

// Overwrite stores content in a regular file, or in what a link leads to. If that
// fails, or this process is killed, the old content stays and nothing else is left.
// A file that exists keeps its mode, owner, attributes and other names. A new one
// gets perm, less the umask.
//
// Where no other file can take the old one's place, as when it is a mount point,
// the content is copied into it once all of that has arrived.
func Overwrite(root *os.Root, name string, content io.Reader, perm fs.FileMode) error {
	old, err := OpenRegular(root, name, os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return replace(root, followLinks(root, name), content, perm, time.Time{}, nil)
	} else if err != nil {
		return err
	}
	defer old.Close()
	name = followLinks(root, name)
	d, err := newDraft(root, name, 0o600)
	if err != nil {
		return err
	}
	defer d.discard()
	if err := d.fill(content); err != nil {
		return err
	}
	if links(old) > 1 {
		return d.copyInto(old)
	}
	err = d.publish(true, time.Time{}, func(f *os.File) error { return copyAttributes(f, old) })
	if cannotReplace(err) {
		return d.copyInto(old)
	}
	return err
}

// Replace is Overwrite that keeps nothing of what has the name, and follows no
// link there. The file gets exactly perm, and the time modified unless that is zero.
func Replace(root *os.Root, name string, content io.Reader, perm fs.FileMode, modified time.Time) error {
	return replace(root, name, content, perm, modified, func(f *os.File) error { return f.Chmod(perm) })
}

func replace(root *os.Root, name string, content io.Reader, perm fs.FileMode, modified time.Time, prepare func(*os.File) error) error {
	info, missing := root.Lstat(name)
	d, err := newDraft(root, name, perm)
	if err != nil {
		return err
	}
	defer d.discard()
	writable := missing == nil && info.Mode().IsRegular()
	if d.misplaced != nil && !writable {
		return d.misplaced
	}
	if err := d.fill(content); err != nil {
		return err
	}
	if err = d.publish(missing == nil, modified, prepare); !writable || !cannotReplace(err) {
		return err
	}
	old, refused := OpenRegular(root, name, os.O_WRONLY, 0)
	if refused != nil {
		return err
	}
	defer old.Close()
	if opened, _ := old.Stat(); !os.SameFile(info, opened) || links(old) > 1 {
		return err
	}
	return d.copyInto(old)
}

// cannotReplace reports whether err leaves it open to write into the old file.
func cannotReplace(err error) bool {
	for _, cause := range []error{fs.ErrPermission, errors.ErrUnsupported, unix.EROFS, unix.EBUSY, unix.EXDEV, unix.EINVAL, unix.ENOENT} {
		if errors.Is(err, cause) {
			return true
		}
	}
	return false
}

// followLinks returns the name that the links at name lead to, which need not exist.
// The name is not cleaned, since ".." after a link is not the folder before it.
func followLinks(root *os.Root, name string) string {
	for range maxLinks {
		target, err := root.Readlink(name)
		if err != nil {
			break
		} else if path.IsAbs(target) {
			return target // which root refuses
		}
		dir, _ := path.Split(name)
		name = dir + target
	}
	return name
}

// links counts the names of an open file.
func links(f *os.File) uint64 {
	info, err := f.Stat()
	if err != nil {
		return 0
	}
	return uint64(info.Sys().(*syscall.Stat_t).Nlink) //nolint:unconvert // it is narrower on some systems
}

// copyAttributes gives f the owner, the mode and the extended attributes of old.
func copyAttributes(f, old *os.File) error {
	var have, want unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &have); err != nil {
		return err
	}
	if err := unix.Fstat(int(old.Fd()), &want); err != nil {
		return err
	}
	names, value := make([]byte, 64<<10), make([]byte, 64<<10) // the most that Linux allows of each
	n, _ := unix.Flistxattr(int(old.Fd()), names)              // a file system may have none
	for name := range strings.SplitSeq(string(names[:max(n, 0)]), "\x00") {
		if name == "" || strings.HasPrefix(name, "security.") { // those are the system's to give
			continue
		}
		n, err := unix.Fgetxattr(int(old.Fd()), name, value)
		if err != nil {
			return err
		}
		if err := unix.Fsetxattr(int(f.Fd()), name, value[:n], 0); err != nil {
			return err
		}
	}
	if have.Uid != want.Uid || have.Gid != want.Gid {
		if err := f.Chown(int(want.Uid), int(want.Gid)); err != nil {
			return err
		}
	}
	return f.Chmod(fs.FileMode(want.Mode).Perm())
}
