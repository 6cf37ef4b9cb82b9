// Package archive copies trees of files as tar streams, between a sandbox and
// the host in either direction, and writes single files. It changes nothing outside
// the root it is given, loses no file to an interrupted write, and carries no owners, devices or setuid bits.
package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
)

const bufferSize = 256 << 10

// Pack writes an archive of what the folder called name holds, or of the one
// file that it is, under its base name. Links below name are not followed.
func Pack(w io.Writer, root *os.Root, name string) error {
	info, err := root.Stat(name)
	if err != nil {
		return err
	}
	archive := NewWriter(w)
	if !info.IsDir() {
		if err := archive.Add(root, name, path.Base(name), info); err != nil {
			return err
		}
		return archive.Close()
	}
	dir, err := root.OpenRoot(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := Walk(dir, func(parent *os.Root, name string, info fs.FileInfo) error {
		return archive.Add(parent, info.Name(), name, info)
	}); err != nil {
		return err
	}
	return archive.Close()
}

// A Writer writes files to an archive.
type Writer struct {
	*tar.Writer
	// Amend, if not nil, may change each header before it is written.
	Amend  func(*tar.Header, fs.FileInfo)
	buffer []byte
}

// NewWriter returns a Writer, which the caller must close.
func NewWriter(w io.Writer) *Writer {
	return &Writer{Writer: tar.NewWriter(w), buffer: make([]byte, bufferSize)}
}

// Add writes the entry of root called name, which info describes, under the
// name as. It leaves out anything but a file, a folder or a link.
func (w *Writer) Add(root *os.Root, name, as string, info fs.FileInfo) (err error) {
	header := &tar.Header{Name: as, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime().Truncate(1e9)}
	if info.Mode()&fs.ModeSticky != 0 {
		header.Mode |= 0o1000
	}
	switch info.Mode().Type() {
	case 0:
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
	case fs.ModeDir:
		header.Typeflag, header.Name = tar.TypeDir, as+"/"
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = root.Readlink(name); err != nil {
			return err
		}
	default:
		return nil
	}
	if w.Amend != nil {
		w.Amend(header, info)
	}
	if err := w.WriteHeader(header); err != nil || header.Typeflag != tar.TypeReg {
		return err
	}
	file, err := OpenRegular(root, name, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if n, err := io.CopyBuffer(w.Writer, io.LimitReader(file, header.Size), w.buffer); err != nil || n == header.Size {
		return err
	}
	return fmt.Errorf("%s shrank while it was being read", as)
}

// errIrregular means that a name is not that of a regular file.
var errIrregular = errors.New("not a regular file")

// OpenRegular opens a file, and neither hangs on a pipe nor accepts one.
func OpenRegular(root *os.Root, name string, flag int, perm fs.FileMode) (*os.File, error) {
	file, err := root.OpenFile(name, flag|syscall.O_NONBLOCK|syscall.O_NOCTTY, perm)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, &fs.PathError{Op: "open", Path: name, Err: errIrregular}
	}
	return file, nil
}
