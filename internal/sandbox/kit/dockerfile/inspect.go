package dockerfile

import (
	"archive/tar"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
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
// It leaves a copy beside the file's layer, which would otherwise be read whole each time.
func ReadFile(layers []image.Layer, name string) (content []byte, _ error) {
	files, err := layerFiles(layers).tree()
	if err != nil {
		return nil, err
	}
	if name, _ = files.resolve(name); files[name] == nil || files[name].Typeflag != tar.TypeReg {
		return nil, nil
	}
	holder := slices.IndexFunc(layers, func(l image.Layer) bool { return l.Digest == files[name].PAXRecords[layerRecord] })
	saved := layers[holder].Path + ".file-" + image.Key(name)[:32]
	if content, err := os.ReadFile(saved); err == nil {
		return content, nil
	}
	if err := readFile(layerFiles(layers), name, func(r io.Reader) (err error) {
		content, err = io.ReadAll(io.LimitReader(r, maxRead))
		return err
	}); err != nil {
		return nil, err
	}
	return content, atomicfile.Write(saved, content, 0o600)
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
