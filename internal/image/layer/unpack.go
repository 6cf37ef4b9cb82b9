package layer

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"
)

// The limits that apply where Options sets none.
const (
	DefaultMaxBytes   = 64 << 30
	DefaultMaxEntries = 2_000_000
	maxDepth          = 256
)

// Owner is a numeric user and group on the host.
type Owner struct{ UID, GID int }

// Options says how to unpack. The zero value is usable.
type Options struct {
	// Owner is given every entry. Nil leaves them to the calling user: the
	// archive's own owners are never applied.
	Owner *Owner
	// Recorded, unless it is nil, has the archive's owner of each file and folder stored as
	// wire.OwnerAttribute, if that is not root or the agent. It counts those.
	Recorded *int
	// MaxBytes bounds the total size of the files.
	MaxBytes int64
	// MaxEntries bounds the number of entries.
	MaxEntries int
}

// Unpack extracts the tar stream r into the existing folder dir, in the form
// that a lower folder of an overlay mounted with userxattr takes: deletions
// become whiteouts and opaque folders.
//
// Nothing outside dir is read or changed. Setuid and setgid bits, extended
// attributes, devices and pipes are dropped. The owner can always read a file
// and enter and change a folder, as root could. After an error dir holds part
// of the layer.
func Unpack(r io.Reader, dir string, opts Options) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return fmt.Errorf("unpack layer: %w", err)
	}
	defer root.Close()
	u := &unpacker{root: root, owner: opts.Owner, recorded: opts.Recorded, hasOwner: map[string]bool{}, times: map[string]time.Time{}, buffer: make([]byte, 256<<10)}
	defer u.leave()
	if err := u.run(tar.NewReader(r), cmp.Or(opts.MaxBytes, DefaultMaxBytes), cmp.Or(opts.MaxEntries, DefaultMaxEntries)); err != nil {
		return fmt.Errorf("unpack layer: %w", err)
	}
	return nil
}

type unpacker struct {
	root     *os.Root
	owner    *Owner
	recorded *int
	hasOwner map[string]bool      // the folders whose owner was recorded
	times    map[string]time.Time // of folders, set last because filling a folder changes its time
	buffer   []byte

	// The folder of the last entry stays open, since its siblings come next.
	parent     *os.Root
	parentName string
}

func (u *unpacker) run(archive *tar.Reader, maxBytes int64, maxEntries int) error {
	if err := u.chown(u.root, "."); err != nil {
		return err
	}
	room := maxBytes
	for entries := 0; ; entries++ {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			u.setFolderTimes()
			return nil
		case err != nil:
			return err
		case entries == maxEntries:
			return fmt.Errorf("more than %d entries", maxEntries)
		case header.Size > room:
			return fmt.Errorf("more than %d bytes of files", maxBytes)
		}
		room -= max(header.Size, 0)
		if err := u.entry(header, archive); err != nil {
			return fmt.Errorf("%.200q: %w", header.Name, err)
		}
	}
}

func (u *unpacker) entry(header *tar.Header, content io.Reader) error {
	name, err := Name(header.Name)
	if err != nil || name == "." || header.Typeflag == tar.TypeXGlobalHeader {
		return err
	}
	parent, err := u.enter(path.Dir(name))
	if err != nil {
		return err
	}
	base := path.Base(name)
	if hidden, ok := strings.CutPrefix(base, whiteoutPrefix); ok {
		return u.hide(parent, hidden)
	}
	mode := header.FileInfo().Mode() & (fs.ModePerm | fs.ModeSticky)
	if header.Typeflag == tar.TypeDir {
		u.times[name] = header.ModTime
		if err := u.folder(parent, base, mode|0o700); err != nil {
			return err
		}
		return u.recordFolderOwner(parent, base, header)
	}
	create := func() error { return u.create(parent, base, header, mode|0o400, content) }
	if err := create(); !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := parent.RemoveAll(base); err != nil {
		return err
	}
	return create()
}

// create makes an entry other than a folder. If the name exists, it fails with fs.ErrExist
// before reading any content.
func (u *unpacker) create(parent *os.Root, base string, header *tar.Header, mode fs.FileMode, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse:
		file, err := parent.OpenFile(base, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.CopyBuffer(struct{ io.Writer }{file}, content, u.buffer)
		if err == nil {
			err = u.chown(parent, base)
		}
		if err == nil {
			err = u.recordOwner(file, header)
		}
		if err == nil {
			err = file.Chmod(mode)
		}
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
		return parent.Chtimes(base, time.Time{}, header.ModTime)
	case tar.TypeSymlink:
		if err := parent.Symlink(header.Linkname, base); err != nil {
			return err
		}
		return u.chown(parent, base)
	case tar.TypeLink:
		target, err := Name(header.Linkname)
		if err != nil {
			return err
		}
		return u.root.Link(target, path.Join(u.parentName, base))
	}
	return nil
}

func (u *unpacker) folder(parent *os.Root, base string, mode fs.FileMode) error {
	info, err := parent.Lstat(base)
	replaces := err == nil && !info.IsDir()
	if replaces {
		if err := parent.Remove(base); err != nil {
			return err
		}
	}
	if err := parent.Mkdir(base, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if replaces { // the file that it replaces hid the lower layers' folder, so it must too
		if err := markOpaque(parent, base); err != nil {
			return err
		}
	}
	if err := u.chown(parent, base); err != nil {
		return err
	}
	return parent.Chmod(base, mode)
}

// hide records that the lower layers' entry called name is deleted.
func (u *unpacker) hide(parent *os.Root, name string) error {
	switch {
	case whiteoutPrefix+name == opaqueMarker:
		return markOpaque(parent, ".")
	case name == "" || name == "." || name == "..":
		return errors.New("whiteout names no entry")
	}
	// A whiteout never applies to its own layer.
	if info, err := parent.Lstat(name); err == nil {
		if info.IsDir() {
			return markOpaque(parent, name)
		}
		return nil
	}
	if err := makeWhiteout(parent, name); err != nil {
		return err
	}
	return u.chown(parent, name)
}

// enter opens the folder called name, first making it if the archive did not.
func (u *unpacker) enter(name string) (*os.Root, error) {
	if u.parent != nil && u.parentName == name {
		return u.parent, nil
	}
	dir, err := u.root.OpenRoot(name)
	if errors.Is(err, fs.ErrNotExist) && name != "." {
		var above *os.Root
		if above, err = u.enter(path.Dir(name)); err != nil {
			return nil, err
		}
		if err := u.folder(above, path.Base(name), 0o755); err != nil {
			return nil, err
		}
		dir, err = u.root.OpenRoot(name)
	}
	if err != nil {
		return nil, err
	}
	u.leave()
	u.parent, u.parentName = dir, name
	return dir, nil
}

func (u *unpacker) leave() {
	if u.parent != nil {
		u.parent.Close()
	}
}

func (u *unpacker) chown(parent *os.Root, base string) error {
	if u.owner == nil {
		return nil
	}
	return parent.Lchown(base, u.owner.UID, u.owner.GID)
}

// setFolderTimes sets the folders' modification times. Some caches, such as fontconfig's, are
// checked against them.
func (u *unpacker) setFolderTimes() {
	for name, modified := range u.times {
		_ = u.root.Chtimes(name, time.Time{}, modified) // a later entry may have replaced the folder
	}
}
