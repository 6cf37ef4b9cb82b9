package session

import (
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentbox/agentbox/internal/apps/trace"
)

// A digest covers the names and sizes of this many files, and the content of
// as many as fit, so that a huge game is not read for every run.
const (
	digestFiles = 10_000
	digestBytes = 64 << 20
)

// Digest identifies this build of the application. It leaves out hidden files,
// and the folders of runs that are kept beside the application.
func (a *App) Digest() string {
	d := digest{sha256.New(), digestBytes}
	if info, err := os.Stat(a.file); err == nil {
		d.add("", a.file, info.Size())
	}
	files := 0
	_ = filepath.WalkDir(a.source, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == a.source || name == a.file {
			return nil
		}
		hidden := strings.HasPrefix(entry.Name(), ".")
		if entry.IsDir() && (hidden || trace.IsRun(name)) {
			return fs.SkipDir
		}
		if info, err := entry.Info(); err == nil && !hidden && info.Mode().IsRegular() {
			d.add(name[len(a.source):], name, info.Size())
		}
		if files++; files == digestFiles {
			return fs.SkipAll
		}
		return nil
	})
	return fmt.Sprintf("sha256:%x", d.Sum(nil))
}

type digest struct {
	hash.Hash
	room int64
}

// add takes in one file. One that cannot be read counts by its name and size.
func (d *digest) add(label, name string, size int64) {
	fmt.Fprintf(d, "%q %d\n", label, size)
	if f, err := os.Open(name); err == nil {
		n, _ := io.CopyN(d, f, d.room)
		d.room -= n
		f.Close()
	}
}
