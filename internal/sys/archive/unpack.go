package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
)

// The limits of one archive.
const (
	maxEntries = 5_000_000
	MaxBytes   = 1 << 40
)

// Unpack extracts an archive into root, over what is there. It never writes
// through a link or into a file that has another name too: it replaces them,
// each only once its new content is whole. An archive without its closing blocks
// is an error, since it may have been cut between two entries.
func Unpack(root *os.Root, r io.Reader) error {
	archive, buffer := tar.NewReader(endless{r}), make([]byte, bufferSize)
	for entries, room := 0, int64(MaxBytes); ; entries++ {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("read archive: %w", err)
		case entries == maxEntries || header.Size > room:
			return fmt.Errorf("the archive is over the limit of %d entries or %d GiB", maxEntries, MaxBytes>>30)
		}
		room -= max(header.Size, 0)
		if err := extract(root, header, archive, buffer); err != nil {
			return err
		}
	}
}

// An endless reader is for a stream that says itself where it ends, so running out of it is a failure.
type endless struct{ io.Reader }

func (e endless) Read(p []byte) (int, error) {
	n, err := e.Reader.Read(p)
	if err == io.EOF {
		if err = io.ErrUnexpectedEOF; n > 0 {
			err = nil
		}
	}
	return n, err
}

// ErrEscapes means that an entry's name leads out of the archive's folder.
var ErrEscapes = errors.New("the name leads out of the folder")

func extract(root *os.Root, header *tar.Header, content io.Reader, buffer []byte) error {
	name, perm := path.Clean(header.Name), fs.FileMode(header.Mode).Perm()
	if !filepath.IsLocal(name) || strings.Count(name, "/") > maxDepth {
		return fmt.Errorf("entry %.200q: %w", header.Name, ErrEscapes)
	}
	var create func(name string) error
	switch header.Typeflag {
	case tar.TypeDir:
		return root.MkdirAll(name, perm|0o700)
	case tar.TypeSymlink:
		create = func(name string) error { return root.Symlink(header.Linkname, name) }
	case tar.TypeLink:
		create = func(name string) error { return root.Link(header.Linkname, name) }
	case tar.TypeReg:
		return extractFile(root, name, header, content, buffer)
	default:
		return nil
	}
	err := withFolders(root, name, func() error { return create(name) })
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	dir, err := root.Open(path.Dir(name))
	if err != nil {
		return err
	}
	defer dir.Close()
	temporary := temporaryName(true)
	if err := create(path.Join(path.Dir(name), temporary)); err != nil {
		return err
	}
	defer root.Remove(path.Join(path.Dir(name), temporary)) //nolint:errcheck // it is there only if the rename did nothing
	if err := rename(dir, temporary, path.Base(name)); err != nil {
		return &fs.PathError{Op: "replace", Path: name, Err: err}
	}
	return nil
}

// extractFile spares a file that is small and new the cost of a draft.
func extractFile(root *os.Root, name string, header *tar.Header, content io.Reader, buffer []byte) error {
	perm := fs.FileMode(header.Mode).Perm()
	if header.Size <= int64(len(buffer)) {
		whole := buffer[:header.Size]
		if _, err := io.ReadFull(content, whole); err != nil {
			return fmt.Errorf("read archive: %w", err)
		}
		err := withFolders(root, name, func() error { return createNew(root, name, whole, perm, header.ModTime) })
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
		content = bytes.NewReader(whole)
	} else if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	return Replace(root, name, content, perm, header.ModTime)
}

func createNew(root *os.Root, name string, content []byte, perm fs.FileMode, modified time.Time) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	if _, err = file.Write(content); err == nil {
		err = file.Chmod(perm)
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, root.Remove(name))
	}
	return root.Chtimes(name, time.Time{}, modified)
}

// withFolders calls create, and again after making the folders above name if they were missing.
func withFolders(root *os.Root, name string, create func() error) error {
	if err := create(); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	return create()
}
