package session

import (
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/apps/trace"
)

// A digest covers the names and sizes of this many files, and the content of
// as many as fit, so that a huge game is not read for every run.
const (
	digestFiles = 10_000
	digestBytes = 64 << 20
)

// Digest identifies this build of the application. It leaves out dotfiles, the files
// named by omit, and the folders of runs that are kept beside the application.
func (a *App) Digest(omit []string) string {
	return digestFolder(a.source, a.file, func(name string, entry fs.DirEntry) bool {
		return strings.HasPrefix(entry.Name(), ".") || slices.Contains(omit, name)
	})
}

// digestFolder covers first, if that is a file, and then all in top but runs and what is skipped.
func digestFolder(top, first string, skip func(name string, entry fs.DirEntry) bool) string {
	d := digest{sha256.New(), digestBytes}
	if info, err := os.Stat(first); err == nil && info.Mode().IsRegular() {
		d.add("", first, info.Size())
	}
	files := 0
	_ = filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == top || name == first {
			return nil
		}
		skipped := skip(name, entry)
		if entry.IsDir() && (skipped || trace.IsRun(name)) {
			return fs.SkipDir
		}
		if info, err := entry.Info(); err == nil && !skipped && info.Mode().IsRegular() {
			d.add(name[len(top):], name, info.Size())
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
	bytesLeft int64
}

// add takes in one file. One that cannot be read counts by its name and size.
func (d *digest) add(label, name string, size int64) {
	fmt.Fprintf(d, "%q %d\n", label, size)
	if f, err := os.Open(name); err == nil {
		n, _ := io.CopyN(d, f, d.bytesLeft)
		d.bytesLeft -= n
		f.Close()
	}
}
