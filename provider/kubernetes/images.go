package kubernetes

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/backend/upload"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/sys/archive"
)

// architecture is that of the layers and the guest.
const architecture = runtime.GOARCH

// images puts each stack of layers, with the guest on top, in the operator's registry.
type images struct {
	repository name.Repository
	guest      string
	version    func() (v1.Hash, error) // the guest's
	progress   func(agentbox.Progress)

	pushing chan struct{} // holds a token while an image is looked up or pushed
	mu      sync.Mutex
	known   map[string]string // references by digest, by their layers
}

func newImages(config Config) (_ *images, err error) {
	const hint = "set AGENTBOX_KUBERNETES_REGISTRY to a HOST/PATH that this machine can push to and the nodes can pull from"
	i := &images{progress: config.Progress, pushing: make(chan struct{}, 1), known: map[string]string{}}
	if config.Registry == "" {
		return nil, fault.Hint(fault.Inputf("the Kubernetes provider needs a registry"), hint)
	}
	// No default registry: images may hold private files.
	if i.repository, err = name.NewRepository(config.Registry, name.StrictValidation); err != nil || strings.Contains(config.Registry, "//") {
		return nil, fault.Hint(fault.Inputf("the Kubernetes provider's registry is not HOST/PATH, without a scheme, a password or a tag"), hint)
	}
	i.version = sync.OnceValues(func() (v1.Hash, error) {
		program, err := os.Open(i.guest)
		if err != nil {
			return v1.Hash{}, err
		}
		defer program.Close()
		hash, _, err := v1.SHA256(program)
		return hash, err
	})
	i.guest, err = upload.Guest()
	return i, err
}

// publish returns the reference of an image that the registry has.
func (i *images) publish(ctx context.Context, layers []agentbox.Layer) (string, error) {
	version, err := i.version()
	if err != nil {
		return "", err
	}
	parts := []string{version.Hex}
	for _, l := range layers {
		parts = append(parts, l.Digest)
	}
	key := image.Key(parts...)[:32]
	i.mu.Lock()
	reference := i.known[key]
	i.mu.Unlock()
	if reference != "" {
		return reference, nil
	}
	select {
	case i.pushing <- struct{}{}:
		defer func() { <-i.pushing }()
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
	digest, err := i.push(ctx, i.repository.Tag(key), layers)
	if err != nil {
		return "", err
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.known[key] = i.repository.Digest(digest.String()).String()
	return i.known[key], nil
}

// forget has an image looked up again, since the registry may have dropped it.
func (i *images) forget(reference string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	maps.DeleteFunc(i.known, func(_, known string) bool { return known == reference })
}

func (i *images) push(ctx context.Context, tag name.Tag, layers []agentbox.Layer) (v1.Hash, error) {
	options := []remote.Option{remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)}
	if found, err := remote.Head(tag, options...); err == nil {
		return found.Digest, nil
	}
	if i.progress != nil {
		const step = "Pushing the image to the registry"
		i.progress(agentbox.Progress{Step: step})
		defer i.progress(agentbox.Progress{Step: step, Finished: true})
	}
	whole, err := i.assemble(layers)
	if err != nil {
		return v1.Hash{}, fmt.Errorf("assemble the image: %w", err)
	}
	if err = remote.Write(tag, whole, options...); err == nil {
		return whole.Digest()
	} else if ctx.Err() != nil {
		return v1.Hash{}, context.Cause(ctx)
	}
	reason := "it does not answer"
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		reason = http.StatusText(refusal.StatusCode)
	}
	return v1.Hash{}, fault.Hint(fmt.Errorf("push the image to %s: %s", i.repository, reason), "check the name, and log in with `docker login`")
}

func (i *images) assemble(layers []agentbox.Layer) (v1.Image, error) {
	var all []v1.Layer
	for _, l := range layers {
		stored, err := storedLayer(l.Path)
		if err != nil {
			return nil, err
		}
		all = append(all, stored)
	}
	var guest bytes.Buffer
	if err := upload.FinishWithGuest(archive.NewWriter(&guest), i.guest); err != nil {
		return nil, err
	}
	top, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(guest.Bytes())), nil }, tarball.WithMediaType(types.OCILayer))
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	if base, err = mutate.ConfigFile(base, &v1.ConfigFile{OS: "linux", Architecture: architecture, RootFS: v1.RootFS{Type: "layers"}}); err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, append(all, top)...)
}

// storedLayer is sent as it is if it is compressed with zstd, and else with gzip.
func storedLayer(path string) (v1.Layer, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	kind := types.OCILayer
	if magic, _ := io.ReadAll(io.LimitReader(file, 4)); string(magic) == "\x28\xb5\x2f\xfd" {
		kind = types.OCILayerZStd
	}
	return tarball.LayerFromFile(path, tarball.WithMediaType(kind))
}
