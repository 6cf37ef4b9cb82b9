package archive

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// For an instant before it takes its place, a file has a name that starts with one of these.
const (
	temporaryPrefix = ".agentbox-draft-"
	replacingPrefix = temporaryPrefix + "over-"
)

// IsTemporary reports whether a base name is one that a file has for an instant
// before it takes its place, and whether another file is in that place.
func IsTemporary(base string) (temporary, replacing bool) {
	return strings.HasPrefix(base, temporaryPrefix), strings.HasPrefix(base, replacingPrefix)
}

func temporaryName(replacing bool) string {
	if replacing {
		return replacingPrefix + rand.Text()
	}
	return temporaryPrefix + rand.Text()
}

// A draft is a file's next content. It has no name until it is whole, so nothing
// is left of it however its writer ends.
type draft struct {
	root *os.Root
	name string // that it is for
	perm fs.FileMode

	dir       *os.File // of name
	file      *os.File
	misplaced error  // why it could not be made in dir, and is in the temporary folder
	temporary string // its name in dir, once it has one
}

func newDraft(root *os.Root, name string, perm fs.FileMode) (_ *draft, err error) {
	d := &draft{root: root, name: name, perm: perm}
	parent, _ := path.Split(name)
	if d.dir, err = root.OpenFile(parent+".", os.O_RDONLY|unix.O_DIRECTORY, 0); err != nil {
		return nil, err
	}
	if d.file, err = createUnnamed(d.dir, perm); cannotReplace(err) {
		d.misplaced = d.failure(err)
		if elsewhere, missing := os.Open(os.TempDir()); missing == nil {
			defer elsewhere.Close()
			d.file, _ = createUnnamed(elsewhere, 0o600)
		}
	}
	if d.file == nil {
		d.dir.Close()
		return nil, d.failure(err)
	}
	return d, nil
}

// failure names the file that the draft is for, and not the draft.
func (d *draft) failure(err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return &fs.PathError{Op: "write", Path: d.name, Err: err}
}

func createUnnamed(dir *os.File, perm fs.FileMode) (*os.File, error) {
	if file, err := createLinkable(dir, perm); err == nil {
		return file, nil
	}
	name := temporaryName(false)
	file, err := createIn(dir, name, unix.O_CREAT|unix.O_EXCL, 0o600)
	if err == nil {
		_ = unix.Unlinkat(int(dir.Fd()), name, 0) // whoever may create it may do this
	}
	return file, err
}

func createIn(dir *os.File, name string, flags int, perm fs.FileMode) (*os.File, error) {
	fd, err := unix.Openat(int(dir.Fd()), name, flags|unix.O_RDWR|unix.O_CLOEXEC, uint32(perm))
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (d *draft) fill(content io.Reader) error {
	_, err := io.Copy(draftWriter{d}, content)
	return err
}

type draftWriter struct{ *draft }

func (w draftWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	if err != nil {
		err = w.failure(err)
	}
	return n, err
}

// publish puts the draft in its place, after prepare has seen to it unless that is nil.
func (d *draft) publish(replacing bool, modified time.Time, prepare func(*os.File) error) error {
	if d.misplaced != nil {
		return d.misplaced
	}
	if err := d.giveName(temporaryName(replacing)); err != nil {
		return d.failure(err)
	}
	if prepare != nil {
		if err := prepare(d.file); err != nil {
			return d.failure(err)
		}
	}
	if err := closeDuplicate(d.file); err != nil {
		return d.failure(err)
	}
	if err := rename(d.dir, d.temporary, path.Base(d.name)); err != nil {
		return d.failure(err)
	}
	if d.temporary = ""; modified.IsZero() {
		modified = time.Now()
	}
	// To a program that watches the folder, this is the write.
	_ = d.root.Chtimes(d.name, time.Time{}, modified) // the content is in place whatever becomes of it
	return nil
}

// closeDuplicate returns the failure that a network file system keeps for a close, and leaves f open.
func closeDuplicate(f *os.File) error {
	duplicate, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	return unix.Close(duplicate)
}

// rename replaces an empty folder too.
func rename(dir *os.File, from, to string) error {
	fd := int(dir.Fd())
	err := unix.Renameat(fd, from, fd, to)
	if errors.Is(err, unix.EISDIR) && unix.Unlinkat(fd, to, unix.AT_REMOVEDIR) == nil {
		return unix.Renameat(fd, from, fd, to)
	}
	return err
}

// giveName links the draft into its folder or, where the system cannot, moves its content to a new file there.
func (d *draft) giveName(name string) error {
	if link(d.file, d.dir, name) == nil {
		d.temporary = name
		return nil
	}
	named, err := createIn(d.dir, name, unix.O_CREAT|unix.O_EXCL, d.perm)
	if err != nil {
		return err
	}
	unnamed := d.file
	defer unnamed.Close()
	d.file, d.temporary = named, name
	if err := moveTail(named, unnamed, 0); err != nil {
		return errors.New(err.Error()) // no cause of it may pass for one that leaves the draft whole
	}
	return nil
}

// copyInto makes old's content the draft's. It lengthens old first, which is the
// step that a full disk can refuse and that can be undone.
func (d *draft) copyInto(old *os.File) error {
	was, err := old.Stat()
	if err != nil {
		return err
	}
	size, err := d.file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	if err := moveTail(old, d.file, was.Size()); err != nil {
		// Independent: truncating undoes the failed write.
		return errors.Join(d.failure(err), old.Truncate(was.Size()))
	}
	if err := moveTail(old, d.file, 0); err != nil {
		return d.failure(err)
	}
	if err := old.Truncate(size); err != nil {
		return err
	}
	return closeDuplicate(old)
}

// moveTail moves what from holds beyond offset to the same place in to. It works
// backwards and shortens from as it goes, so the content is never on the disk twice.
func moveTail(to, from *os.File, offset int64) error {
	end, err := from.Seek(0, io.SeekEnd)
	if err != nil || end <= offset {
		return err
	}
	for buffer := make([]byte, min(end-offset, 4<<20)); end > offset; {
		piece := buffer[:min(end-offset, int64(len(buffer)))]
		end -= int64(len(piece))
		if _, err := from.ReadAt(piece, end); err != nil {
			return err
		}
		if err := from.Truncate(end); err != nil {
			return err
		}
		if _, err := to.WriteAt(piece, end); err != nil {
			return err
		}
	}
	return nil
}

// discard removes whatever is left of the draft.
func (d *draft) discard() {
	if d.temporary != "" {
		_ = unix.Unlinkat(int(d.dir.Fd()), d.temporary, 0)
	}
	d.file.Close()
	d.dir.Close()
}
