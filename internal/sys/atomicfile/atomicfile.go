// Package atomicfile replaces files so that a reader, even after a power cut,
// finds the old content or the new and never a mixture.
package atomicfile

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Write replaces the file at path, and returns once the change is on the disk.
func Write(path string, data []byte, perm fs.FileMode) error {
	return Stream(path, perm, writing(data))
}

// Stream is like Write, with the content that write produces. If that fails, nothing is
// replaced.
func Stream(path string, perm fs.FileMode, write func(io.Writer) error) error {
	if err := replace(path, write, perm, (*os.File).Sync); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// WriteUnsynced is like Write, but does not wait for the disk. It is for a record that need
// not survive a power cut.
func WriteUnsynced(path string, data []byte, perm fs.FileMode) error {
	return StreamUnsynced(path, perm, writing(data))
}

// StreamUnsynced is Stream without waiting for the disk.
func StreamUnsynced(path string, perm fs.FileMode, write func(io.Writer) error) error {
	return replace(path, write, perm, func(*os.File) error { return nil })
}

// WriteJSON is like Write, with v as indented JSON.
func WriteJSON(path string, v any, perm fs.FileMode) error {
	data, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		return err
	}
	return Write(path, append(data, '\n'), perm)
}

// Remove removes the file at path, and any draft that a killed writer left beside it.
func Remove(path string) error {
	if err := discardDraft(path); err != nil {
		return err
	}
	return os.Remove(path)
}

// SyncDir makes the names in dir durable, as needed after a rename or removal.
func SyncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

func writing(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

func replace(path string, write func(io.Writer) error, perm fs.FileMode, sync func(*os.File) error) error {
	f, lock, err := newDraft(path)
	if err != nil {
		return err
	}
	defer lock.Close()
	err = write(f)
	if err == nil {
		err = f.Chmod(perm)
	}
	if err == nil {
		err = sync(f)
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		os.Remove(f.Name())
	}
	return err
}
