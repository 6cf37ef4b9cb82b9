package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"runtime"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"golang.org/x/sync/errgroup"

	"github.com/agentbox/agentbox/internal/fault"
)

const maxLayers = 127 // as in Docker

// Remote parses an OCI reference and returns the options for reaching its
// registry: Docker's logins and credential helpers, and this machine's
// architecture. Only a registry on loopback is spoken to without TLS.
func Remote(ctx context.Context, ref string) (name.Reference, []remote.Option, error) {
	parsed, err := name.ParseReference(ref)
	if err != nil {
		return nil, nil, fault.Hint(fault.Inputf("%.200q is not an image reference", ref), "write [REGISTRY/]NAME[:TAG] or NAME@sha256:DIGEST, in lower case")
	}
	return parsed, []remote.Option{
		remote.WithContext(ctx),
		remote.WithAuthFromKeychain(dockerLogins{}),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}),
		remote.WithTransport(secureUnlessLoopback{remote.DefaultTransport}),
		remote.WithUserAgent("agentbox"),
	}, nil
}

// dockerLogins are Docker's. A credential helper that fails counts as having no
// login, since a public image needs none. [Explain] tells of it if one is needed.
type dockerLogins struct{}

func (dockerLogins) Resolve(r authn.Resource) (authn.Authenticator, error) {
	if login, err := authn.DefaultKeychain.Resolve(r); err == nil {
		return login, nil
	}
	return authn.Anonymous, nil
}

// secureUnlessLoopback stops the library's fallback to plain HTTP for private addresses.
type secureUnlessLoopback struct{ next http.RoundTripper }

func (t secureUnlessLoopback) RoundTrip(r *http.Request) (*http.Response, error) {
	if host := r.URL.Hostname(); r.URL.Scheme == "http" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return nil, errors.New("only a registry on loopback may go without TLS")
	}
	return t.next.RoundTrip(r)
}

// Pull returns the image that ref names. Once pulled, it is found by that
// reference and by its Pin with no network, unless refresh asks where a tag
// points now.
func (s *Store) Pull(ctx context.Context, ref string, refresh bool) (Image, error) {
	parsed, options, err := Remote(ctx, ref)
	if err != nil {
		return Image{}, err
	}
	pull := func() (Image, error) {
		image, err := s.pull(ctx, parsed, options)
		if refusal, ok := errors.AsType[*transport.Error](err); ok && refusal.StatusCode == http.StatusUnauthorized {
			// A login that has expired is refused even for a public image.
			image, err = s.pull(ctx, parsed, append(options, remote.WithAuthFromKeychain(authn.NewMultiKeychain())))
		}
		if err != nil {
			return Image{}, Explain("pull", parsed, err)
		}
		return image, writeRecord(s.recordPath(pullKey(image.Pin)), image)
	}
	if _, tagged := parsed.(name.Tag); !tagged || !refresh {
		return s.cached(ctx, pullKey(parsed.Name()), pull)
	}
	if err := s.prepare(); err != nil {
		return Image{}, err
	}
	defer s.progress("", 0, 0)
	image, err := pull()
	if err != nil {
		return Image{}, err
	}
	return image, writeRecord(s.recordPath(pullKey(parsed.Name())), image)
}

func pullKey(ref string) string { return Key("pull", runtime.GOARCH, ref) }

// pulled returns what ref came to when it was last pulled.
func (s *Store) pulled(ctx context.Context, ref string) (Image, error) {
	parsed, err := name.ParseReference(ref)
	if err != nil {
		return Image{}, err
	}
	return s.load(ctx, pullKey(parsed.Name()))
}

// Explain words the failure of something done to a registry, such as "pull", for a user.
func Explain(verb string, ref name.Reference, err error) error {
	err = fmt.Errorf("%s %s: %w", verb, ref, err)
	refusal, ok := errors.AsType[*transport.Error](err)
	if !ok {
		return err
	}
	// The registry's own words could repeat a credential.
	err = fmt.Errorf("%s %s: the registry answered %d %s", verb, ref, refusal.StatusCode, http.StatusText(refusal.StatusCode))
	login := "`docker login " + ref.Context().RegistryStr() + "`"
	switch refusal.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden:
		if _, broken := authn.DefaultKeychain.Resolve(ref.Context()); broken != nil {
			err = fault.Hint(err, "no login was sent, since Docker's credential helper failed: check credsStore and credHelpers in ~/.docker/config.json")
		}
		return fault.Hint(fault.Input(err), "check the name, or log in with "+login)
	case http.StatusTooManyRequests:
		return fault.Hint(err, "the registry limits how often it is asked: wait, or log in with "+login+" for a higher limit")
	case http.StatusNotFound:
		return fault.Hint(fault.Input(err), "check the name and the tag")
	}
	return err
}

func (s *Store) pull(ctx context.Context, ref name.Reference, options []remote.Option) (Image, error) {
	descriptor, err := remote.Get(ref, options...)
	if err != nil {
		return Image{}, err
	}
	source, err := descriptor.Image()
	if err != nil {
		return Image{}, err
	}
	manifest, err := source.Manifest()
	if err != nil {
		return Image{}, err
	}
	if len(manifest.Layers) > maxLayers {
		return Image{}, fault.Inputf("it has more than %d layers", maxLayers)
	}
	file, err := source.ConfigFile()
	switch {
	case err != nil:
		return Image{}, err
	case len(file.RootFS.DiffIDs) != len(manifest.Layers):
		return Image{}, fault.Inputf("it is not a container image")
	case file.OS != "" && file.OS != "linux", file.Architecture != "" && file.Architecture != runtime.GOARCH:
		return Image{}, fault.Inputf("it is for %.20q, and this machine needs linux/%s", file.OS+"/"+file.Architecture, runtime.GOARCH)
	}
	layers, err := s.pullLayers(ctx, "Pulling "+ref.String(), source, manifest.Layers, file.RootFS.DiffIDs)
	return Image{
		Layers:      layers,
		Pin:         ref.Context().Digest(descriptor.Digest.String()).Name(),
		Config:      configOf(file.Config),
		Annotations: manifest.Annotations,
	}, err
}

func (s *Store) pullLayers(ctx context.Context, step string, source v1.Image, blobs []v1.Descriptor, contents []v1.Hash) ([]Layer, error) {
	var (
		layers = make([]Layer, len(blobs))
		done   atomic.Int64
		total  int64
		group  errgroup.Group
	)
	for _, blob := range blobs {
		total += blob.Size
	}
	group.SetLimit(4)
	for i, blob := range blobs {
		group.Go(func() (err error) {
			if layers[i], err = s.Open(ctx, contents[i].String()); !errors.Is(err, fs.ErrNotExist) {
				done.Add(blob.Size)
				return err
			}
			s.progress(step, done.Load(), total)
			if layers[i], err = s.Put(ctx, func(w io.Writer) error { return download(w, source, blob.Digest) }); err != nil {
				return err
			}
			if layers[i].Digest != contents[i].String() {
				return fmt.Errorf("layer %d is not the one its configuration names", i+1)
			}
			s.progress(step, done.Add(blob.Size), total)
			return nil
		})
	}
	return layers, group.Wait()
}

func download(w io.Writer, source v1.Image, digest v1.Hash) error {
	blob, err := source.LayerByDigest(digest)
	if err != nil {
		return err
	}
	content, err := blob.Uncompressed()
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(w, content)
	return err
}
