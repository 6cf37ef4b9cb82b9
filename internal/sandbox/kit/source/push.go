package source

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"runtime"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/image/layer"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
)

// PushImage publishes a built v3 kit, and returns its pin.
func (l Loader) PushImage(ctx context.Context, ref string, built image.Image) (string, error) {
	published, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: built.Config.OCI(),
	})
	if err != nil {
		return "", err
	}
	for _, stored := range built.Layers {
		blob, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return layer.Open(stored.Path) }, tarball.WithMediaType(types.OCILayer))
		if err != nil {
			return "", err
		}
		if published, err = mutate.AppendLayers(published, blob); err != nil {
			return "", err
		}
	}
	return l.push(ctx, ref, mutate.Annotations(published, built.Annotations).(v1.Image))
}

// PushArtifact publishes a v1 or v2 kit in its own schema's form, and returns its pin.
func (l Loader) PushArtifact(ctx context.Context, ref string, d *kit.Descriptor, k *kit.Kit) (string, error) {
	var content bytes.Buffer
	a := artifact{config: static.NewLayer(d.Text(), v2Spec)}
	pack, mediaType := packV2, types.OCILayer
	if d.Schema == 1 {
		a.config, pack, mediaType = static.NewLayer([]byte("{}"), "application/vnd.oci.empty.v1+json"), packV1, v1Content
	}
	if err := pack(&content, d); err != nil {
		return "", err
	}
	a.content = static.NewLayer(content.Bytes(), mediaType)
	config, _ := partial.Descriptor(a.config) // a static layer cannot fail
	blob, _ := partial.Descriptor(a.content)
	manifest := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: *config, Layers: []v1.Descriptor{*blob}, Annotations: map[string]string{
		kit.AnnotationPrefix + "name":    k.Name,
		kit.AnnotationPrefix + "kind":    strings.Replace(string(k.Kind), string(kit.Workload), "sandbox", 1),
		"org.opencontainers.image.title": k.Name,
	}}
	if manifest.ArtifactType = string(v2Artifact); d.Schema == 1 {
		manifest.ArtifactType = "application/vnd.docker.sandbox.kit.v1"
	}
	a.manifest, _ = json.Marshal(manifest)
	published, _ := partial.CompressedToImage(a)
	return l.push(ctx, ref, published)
}

func (l Loader) push(ctx context.Context, text string, published v1.Image) (string, error) {
	ref, options, err := image.Remote(ctx, strings.TrimPrefix(text, "oci://"))
	if err != nil {
		return "", err
	}
	if err := remote.Write(ref, published, options...); err != nil {
		return "", image.Explain("push", ref, err)
	}
	// Whoever pushed a tag means the new content by it.
	l.Refresh = true
	n, err := l.noted(ref.Name(), func() (note, error) { return examine(ref, options) })
	return n.Pin, err
}

// eachFile visits the files that a v1 or v2 kit copies, by their names in a v2 layer and in the folder.
func eachFile(folder fs.FS, visit func(published, local string, mode fs.FileMode, content []byte) error) error {
	folders := v2Folders()
	return fs.WalkDir(folder, "files", func(name string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) || err == nil && entry.IsDir() {
			return nil
		}
		for published, local := range folders {
			if rest, ok := strings.CutPrefix(name, local); ok && err == nil {
				info, statErr := fs.Stat(folder, name)
				content, readErr := fs.ReadFile(folder, name)
				if err := errors.Join(statErr, readErr); err != nil {
					return err
				}
				return visit(published+rest, name, info.Mode(), content)
			}
		}
		return err
	})
}

func packV2(w io.Writer, d *kit.Descriptor) error {
	compressed := gzip.NewWriter(w)
	out := tar.NewWriter(compressed)
	err := eachFile(d.Folder, func(name, _ string, mode fs.FileMode, content []byte) error {
		return addFile(out, name, mode, int64(len(content)), bytes.NewReader(content))
	})
	return errors.Join(err, out.Close(), compressed.Close())
}

func packV1(w io.Writer, d *kit.Descriptor) error {
	out := zip.NewWriter(w)
	add := func(_, name string, mode fs.FileMode, content []byte) error {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate}
		header.SetMode(mode)
		file, err := out.CreateHeader(header)
		if err == nil {
			_, err = file.Write(content)
		}
		return err
	}
	if err := add("", "spec.yaml", 0o644, d.Text()); err != nil {
		return errors.Join(err, out.Close())
	}
	return errors.Join(eachFile(d.Folder, add), out.Close())
}

// An artifact is a manifest with two blobs.
type artifact struct {
	manifest        []byte
	config, content v1.Layer
}

func (a artifact) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }
func (a artifact) RawManifest() ([]byte, error)        { return a.manifest, nil }

func (a artifact) RawConfigFile() ([]byte, error) {
	r, _ := a.config.Compressed()
	return io.ReadAll(r)
}

func (a artifact) LayerByDigest(v1.Hash) (partial.CompressedLayer, error) { return a.content, nil }
