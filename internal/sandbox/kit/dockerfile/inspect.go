package dockerfile

import (
	"archive/tar"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/image"
)

// maxRead is the most that ReadFile returns.
const maxRead = 8 << 20

// Distinct leaves out each layer that comes again later, since an overlay takes none twice.
// The file system stays the same.
func Distinct(layers []image.Layer) (distinct []image.Layer) {
	for i, l := range layers {
		if !slices.Contains(layers[i+1:], l) {
			distinct = append(distinct, l)
		}
	}
	return distinct
}

// ReadFile returns the start of a file of an image, or nil if it has no such file.
func ReadFile(layers []image.Layer, name string) (content []byte, err error) {
	err = readFile(layerFiles(layers), name, func(r io.Reader) error {
		content, err = io.ReadAll(io.LimitReader(r, maxRead))
		return err
	})
	return content, err
}

// A Listing tells which files an image has.
type Listing struct {
	files tree
	path  string
}

// List reads the names of an image's files.
func List(of image.Image) (Listing, error) {
	files, err := layerFiles(of.Layers).tree()
	return Listing{files, SearchPath(of.Config.Env)}, err
}

// SearchPath returns the PATH that an image's variables give.
func SearchPath(env []string) string {
	if dirs, set := getenv(env, "PATH"); set {
		return dirs
	}
	return StockPath
}

// Has reports whether an absolute path leads to anything.
func (l Listing) Has(name string) bool {
	name, err := l.files.resolve(name)
	return err == nil && l.files[name] != nil
}

// HasProgram reports whether a program is on the image's PATH.
func (l Listing) HasProgram(program string) bool {
	return slices.ContainsFunc(strings.Split(l.path, ":"), func(dir string) bool {
		name, _ := l.files.resolve(path.Join("/", dir, program))
		h := l.files[name]
		return h != nil && h.Typeflag != tar.TypeDir && h.Mode&0o111 != 0
	})
}
