package image

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/image/apt"
	"github.com/agentbox/agentbox/internal/image/layer"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
)

const dpkgStatus = "var/lib/dpkg/status"

// Packages returns the version of each Debian package installed in layers, by name.
func (s *Store) Packages(layers []Layer) (map[string]string, error) {
	if len(layers) == 0 {
		return nil, nil
	}
	top, err := s.layerPath(layers[len(layers)-1].Digest)
	if err != nil {
		return nil, err
	}
	var versions map[string]string
	saved := top + ".packages-" + Chain(layers)[:16]
	if data, err := os.ReadFile(saved); err == nil && json.Unmarshal(data, &versions) == nil {
		return versions, nil
	}
	root, done, err := s.extract(layers, dpkgStatus)
	if err != nil {
		return nil, err
	}
	defer done()
	if versions, err = installed(root); err != nil {
		return nil, err
	}
	data, _ := json.Marshal(versions)
	return versions, atomicfile.WriteUnsynced(saved, data, 0o600)
}

func installed(root fs.FS) (map[string]string, error) {
	status, err := fs.ReadFile(root, dpkgStatus)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return apt.Installed(string(status)), nil
}

// extract returns the named files and folders of an image, which last until done.
func (s *Store) extract(layers []Layer, names ...string) (files fs.FS, done func(), err error) {
	dir, remove, err := s.Scratch()
	if err != nil {
		return nil, nil, err
	}
	keep := func(h *tar.Header) bool {
		if h.Typeflag == tar.TypeSymlink && path.IsAbs(h.Linkname) { // so that it stays in the image
			h.Linkname = strings.Repeat("../", strings.Count(h.Name, "/")) + h.Linkname[1:]
		}
		return slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(h.Name+"/", name+"/") })
	}
	err = layer.Piped(
		func(w io.Writer) error { return layer.Merge(w, Paths(layers), keep) },
		func(r io.Reader) error {
			return layer.Unpack(r, dir, layer.Options{MaxBytes: 256 << 20, MaxEntries: 10_000})
		})
	var root *os.Root
	if err == nil {
		root, err = os.OpenRoot(dir)
	}
	if err != nil {
		remove()
		return nil, nil, err
	}
	return root.FS(), func() { root.Close(); remove() }, nil
}
