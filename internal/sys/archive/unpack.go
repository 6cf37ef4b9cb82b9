package archive

import (
	"archive/tar"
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
// through a link or into a file that has another name too: it replaces them.
func Unpack(root *os.Root, r io.Reader) error {
	archive, buffer := tar.NewReader(r), make([]byte, bufferSize)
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

// ErrEscapes means that an entry's name leads out of the archive's folder.
var ErrEscapes = errors.New("the name leads out of the folder")

func extract(root *os.Root, header *tar.Header, content io.Reader, buffer []byte) error {
	name, perm := path.Clean(header.Name), fs.FileMode(header.Mode).Perm()
	if !filepath.IsLocal(name) || strings.Count(name, "/") > maxDepth {
		return fmt.Errorf("entry %.200q: %w", header.Name, ErrEscapes)
	}
	var create func() error
	switch header.Typeflag {
	case tar.TypeDir:
		return root.MkdirAll(name, perm|0o700)
	case tar.TypeSymlink:
		create = func() error { return root.Symlink(header.Linkname, name) }
	case tar.TypeLink:
		create = func() error { return root.Link(header.Linkname, name) }
	case tar.TypeReg:
		create = func() error {
			file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
			if err != nil {
				return err
			}
			_, err = io.CopyBuffer(struct{ io.Writer }{file}, content, buffer)
			return errors.Join(err, file.Chmod(perm), file.Close(), root.Chtimes(name, time.Time{}, header.ModTime))
		}
	default:
		return nil
	}
	err := create()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = root.MkdirAll(path.Dir(name), 0o755)
	case errors.Is(err, fs.ErrExist):
		err = root.Remove(name)
	default:
		return err
	}
	if err != nil {
		return err
	}
	return create()
}
