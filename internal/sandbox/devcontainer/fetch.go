package devcontainer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/image/layer"
)

const (
	featureLayerType = "application/vnd.devcontainers.layer.v1+tar"
	fetchTimeout     = 5 * time.Minute
)

// fetch reads a feature from a registry or an address. As with an image, a reference is looked up once and then needs no network.
func (c *Config) fetch(ctx context.Context, store *image.Store, f *feature) error {
	stored, err := store.Layer(ctx, image.Key("feature", f.ref), func(w io.Writer) error {
		ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
		defer cancel()
		get := pullFeature
		if strings.HasPrefix(f.ref, "https://") {
			get = downloadFeature
		}
		files, err := get(ctx, f.ref)
		if err != nil {
			return err
		}
		return writeArchive(w, "", files)
	})
	if err != nil {
		return err
	}
	archive, err := layer.Open(stored.Path)
	if err != nil {
		return err
	}
	defer archive.Close()
	if f.files, err = readArchive(archive); err != nil {
		return err
	}
	return c.readManifest(f, f.ref)
}

func pullFeature(ctx context.Context, text string) ([]file, error) {
	repository := id(text) // publishers write their names in any case
	ref, options, err := image.Remote(ctx, repository+text[min(len(repository), len(text)):])
	if err != nil {
		return nil, err
	}
	artifact, err := remote.Image(ref, options...)
	if err != nil {
		return nil, image.Explain("pull", ref, err)
	}
	manifest, err := artifact.Manifest()
	if err != nil {
		return nil, image.Explain("pull", ref, err)
	}
	if len(manifest.Layers) == 0 || manifest.Layers[0].MediaType != featureLayerType {
		return nil, fault.Inputf("%s is not a dev container feature", ref)
	}
	blob, err := remote.Layer(ref.Context().Digest(manifest.Layers[0].Digest.String()), options...)
	if err != nil {
		return nil, image.Explain("pull", ref, err)
	}
	content, err := blob.Compressed()
	if err != nil {
		return nil, image.Explain("pull", ref, err)
	}
	defer content.Close()
	return readArchive(content)
}

func downloadFeature(ctx context.Context, address string) ([]file, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, fault.Input(err)
	}
	client := http.Client{CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		if next.URL.Scheme != "https" || len(earlier) >= 10 {
			return errors.New("it redirects to an address without TLS, or too often")
		}
		return nil
	}}
	response, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("download the feature: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fault.Inputf("download the feature: the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return readArchive(response.Body)
}
