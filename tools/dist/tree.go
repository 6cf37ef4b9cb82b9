package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"maps"
	"os"
	"path"
	"slices"
	"time"

	"github.com/klauspost/compress/gzip"
)

// A tree is files by their relative paths.
type tree map[string]file

type file struct {
	content []byte
	mode    int64
}

func (t tree) read(name, source string, mode int64) error {
	content, err := os.ReadFile(source)
	t[name] = file{content, mode}
	return err
}

// under returns a copy whose files are in dir.
func (t tree) under(dir string) tree {
	moved := tree{}
	for name, f := range t {
		moved[path.Join(dir, name)] = f
	}
	return moved
}

// pack returns a tar.gz of the files and their folders, all root's.
func (t tree) pack(modified time.Time) ([]byte, error) {
	all := maps.Clone(t)
	for name := range t {
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			all[dir+"/"] = file{mode: 0o755}
		}
	}
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	w := tar.NewWriter(compressor)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		f := all[name]
		// The writer takes a name that ends in a slash for a folder's.
		header := &tar.Header{Name: name, Mode: f.mode, Size: int64(len(f.content)), ModTime: modified, Uname: "root", Gname: "root", Format: tar.FormatGNU}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(f.content); err != nil {
			return nil, err
		}
	}
	err := errors.Join(w.Close(), compressor.Close())
	return packed.Bytes(), err
}
