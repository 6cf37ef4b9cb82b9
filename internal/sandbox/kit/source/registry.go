package source

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
)

// The media types of v1 and v2 kits. A v3 kit is an ordinary image.
const (
	v1Content  types.MediaType = "application/vnd.docker.sandbox.kit.v1.content.zip"
	v2Artifact types.MediaType = "application/vnd.docker.sandbox.kit.v2"
	v2Spec     types.MediaType = "application/vnd.docker.sandbox.kit.v2.spec+yaml"
)

// plainImage is the descriptor of an image that has none.
const plainImage = `{"schemaVersion": "3", "kind": "workload"}`

func (l Loader) loadRegistry(ctx context.Context, text string) (*Source, error) {
	ref, options, err := image.Remote(ctx, text)
	if err != nil {
		return nil, err
	}
	n, err := l.noted(ref.Name(), func() (note, error) { return examine(ref, options) })
	if err != nil {
		return nil, image.Explain("pull", ref, err)
	}
	s := &Source{Ref: ref.Name(), ID: ref.Context().Name(), Pin: n.Pin, Plain: n.Schema == 0, Image: n.Schema == 0 || n.Schema == 3}
	origin := kit.Origin{Name: path.Base(ref.Context().RepositoryStr()), File: ref.String()}
	if tag, ok := ref.(name.Tag); ok {
		origin.Tag = tag.TagStr()
	}
	if s.Image {
		s.Descriptor, err = kit.Parse(origin, []byte(cmp.Or(n.Descriptor, plainImage)))
		return s, err
	}
	dir, err := l.folder(ctx, n.Pin, func(w io.Writer) error { return download(w, n, options) })
	if err != nil {
		return nil, image.Explain("pull", ref, err)
	}
	return s, s.open(dir, origin, "")
}

// examine learns from its manifest what a reference is.
func examine(ref name.Reference, options []remote.Option) (note, error) {
	top, err := remote.Get(ref, options...)
	if err != nil {
		return note{}, err
	}
	chosen, err := top.Image()
	if err != nil {
		return note{}, fault.Input(err)
	}
	manifest, err := chosen.Manifest()
	if err != nil {
		return note{}, err
	}
	var index struct{ Annotations map[string]string }
	if err := json.Unmarshal(top.Manifest, &index); err != nil {
		return note{}, err
	}
	const annotation = kit.AnnotationPrefix + "descriptor"
	n := note{Pin: ref.Context().Digest(top.Digest.String()).Name(), Descriptor: cmp.Or(manifest.Annotations[annotation], index.Annotations[annotation])}
	switch {
	case n.Descriptor != "":
		n.Schema = 3
	case manifest.Config.MediaType == v2Spec:
		n.Schema = 2
	case slices.ContainsFunc(manifest.Layers, func(l v1.Descriptor) bool { return l.MediaType == v1Content }):
		n.Schema = 1
	case !manifest.Config.MediaType.IsConfig():
		return n, fault.Inputf("it is neither a kit nor an image, but %.100q", manifest.Config.MediaType)
	}
	return n, nil
}

// download writes a v1 or v2 artifact as an archive of the folder that it was made from.
func download(w io.Writer, n note, options []remote.Option) error {
	pin, err := name.NewDigest(n.Pin)
	if err != nil {
		return err
	}
	artifact, err := remote.Image(pin, options...)
	if err != nil {
		return err
	}
	manifest, err := artifact.Manifest()
	if err != nil {
		return err
	}
	open := func(blob v1.Descriptor) (io.ReadCloser, error) {
		if blob.Size > maxFolderBytes {
			return nil, fault.Inputf("the kit is larger than the limit of %d bytes", maxFolderBytes)
		}
		l, err := artifact.LayerByDigest(blob.Digest)
		if err != nil {
			return nil, err
		}
		return l.Compressed()
	}
	wanted := map[int]types.MediaType{1: v1Content, 2: types.OCILayer}[n.Schema]
	i := slices.IndexFunc(manifest.Layers, func(l v1.Descriptor) bool { return l.MediaType == wanted })
	if i < 0 || manifest.Config.Size > 1<<20 {
		return fault.Inputf("it is not a well-formed v%d kit", n.Schema)
	}
	content, err := open(manifest.Layers[i])
	if err != nil {
		return err
	}
	defer content.Close()
	if n.Schema == 1 {
		return fromZip(w, content)
	}
	spec, err := artifact.RawConfigFile()
	if err != nil {
		return fmt.Errorf("read the descriptor: %w", err)
	}
	return fromV2(w, spec, content)
}
