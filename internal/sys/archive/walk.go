package archive

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
)

const maxDepth = 256

// A Visitor is given an entry's folder, its name from the top of the walk, and
// its description. It may return fs.SkipDir for a folder.
type Visitor func(parent *os.Root, name string, info fs.FileInfo) error

// Walk visits all that is below root, each folder before its entries and those
// in order. Unlike fs.WalkDir it takes any name that the kernel does.
func Walk(root *os.Root, visit Visitor) error { return walk(root, "", 0, visit) }

func walk(dir *os.Root, prefix string, depth int, visit Visitor) error {
	if depth > maxDepth {
		return fmt.Errorf("%.200s: folders are nested more than %d deep", prefix, maxDepth)
	}
	listing, err := dir.Open(".")
	if err != nil {
		return err
	}
	names, err := listing.Readdirnames(0)
	if listing.Close(); err != nil {
		return err
	}
	slices.Sort(names)
	for _, base := range names {
		info, err := dir.Lstat(base)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		name := path.Join(prefix, base)
		if err = visit(dir, name, info); err == nil && info.IsDir() {
			var below *os.Root
			if below, err = dir.OpenRoot(base); err == nil {
				err = walk(below, name, depth+1, visit)
				below.Close()
			}
		}
		if err != nil && !errors.Is(err, fs.SkipDir) {
			return err
		}
	}
	return nil
}
