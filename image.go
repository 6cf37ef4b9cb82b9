package agentbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/agentbox/agentbox/internal/image/imagestore"
)

// Scratch is the Base of an image that starts from nothing but its Layers.
const Scratch = "scratch"

// An Image says what a sandbox's root file system holds. The zero value is
// Debian 13 with bash, git, curl and the other tools that scripts expect.
type Image struct {
	// Base is an OCI reference, or Scratch, in the place of Debian. A reference
	// is pulled once. "agentbox/base:bookworm" is the built-in image on that release.
	Base string `json:"base,omitempty"`
	// Desktop adds an X server, a window manager and fonts.
	Desktop bool `json:"desktop,omitempty"`
	// Packages are Debian packages to add.
	Packages []string `json:"packages,omitempty"`
	// Layers go on top. With Scratch they are the base, so the desktop and the
	// packages go on them.
	Layers []Layer `json:"layers,omitempty"`
	// Env is NAME=value for every command. It is stored, so it is no place for a secret.
	Env []string `json:"env,omitempty"`
}

// Prepare builds what is missing of an image, and returns it pinned: as Scratch
// with all its layers and variables. Acquire does this by itself. The layers are
// safe from pruning until the pool is closed.
func (p *Pool) Prepare(ctx context.Context, wanted Image) (Image, error) {
	given := storedLayers(wanted.Layers)
	for _, l := range given {
		// A layer from elsewhere than the store needs no holding.
		if _, err := p.images.Open(ctx, l.Digest); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Image{}, fmt.Errorf("prepare image: %w", err)
		}
	}
	recipe := imagestore.Recipe{Base: wanted.Base, Desktop: wanted.Desktop, Packages: wanted.Packages}
	if wanted.Base == Scratch {
		recipe.On, given = given, nil
	}
	layers, env, err := p.images.Build(ctx, recipe, p.borrowBuilder)
	if err != nil {
		return Image{}, p.secrets.Error(err)
	}
	pinned := Image{Base: Scratch, Env: slices.Concat(env, wanted.Env)}
	for _, l := range slices.Concat(layers, given) {
		pinned.Layers = append(pinned.Layers, Layer(l))
	}
	return pinned, nil
}

// addDocker puts Docker's programs on a pinned image.
func (p *Pool) addDocker(ctx context.Context, pinned *Image) error {
	programs, err := p.images.Docker(ctx, p.borrowBuilder)
	if err != nil {
		return p.secrets.Error(err)
	}
	if !slices.Contains(pinned.Layers, Layer(programs)) {
		pinned.Layers = append(slices.Clip(pinned.Layers), Layer(programs))
	}
	return nil
}

// Packages returns the version of each Debian package in an image, by name.
func (p *Pool) Packages(ctx context.Context, wanted Image) (map[string]string, error) {
	pinned, err := p.Prepare(ctx, wanted)
	if err != nil {
		return nil, err
	}
	return p.images.Packages(storedLayers(pinned.Layers))
}

// storedLayers never returns nil.
func storedLayers(layers []Layer) []imagestore.Layer {
	stored := make([]imagestore.Layer, len(layers))
	for i, l := range layers {
		stored[i] = imagestore.Layer(l)
	}
	return stored
}

func imageProgress(report func(Progress)) func(imagestore.Step) {
	if report == nil {
		return nil
	}
	return func(step imagestore.Step) { report(Progress(step)) }
}

func (p *Pool) borrowBuilder(ctx context.Context, layers []imagestore.Layer, work func(imagestore.Sandbox) error) error {
	request := Request{Image: Image{Base: Scratch}}
	for _, l := range layers {
		request.Image.Layers = append(request.Image.Layers, Layer(l))
	}
	return p.borrow(ctx, request, func(r *Runner) error { return work(imageBuilder{r}) })
}

// An imageBuilder is a Runner as the image store uses one.
type imageBuilder struct{ *Runner }

func (b imageBuilder) Run(ctx context.Context, script string, stdin io.Reader, stdout io.Writer) error {
	result, err := b.At("/", Root).Run(ctx, Command{Args: []string{"sh", "-c", script}, Streams: Streams{Stdin: stdin, Stdout: stdout}})
	if err != nil {
		return err
	}
	return result.Err()
}
