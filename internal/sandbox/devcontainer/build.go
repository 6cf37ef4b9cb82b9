package devcontainer

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/sandbox/kit/consent"
	"github.com/agentbox/agentbox/internal/sandbox/kit/dockerfile"
	"github.com/agentbox/agentbox/internal/sys/fspath"
	"github.com/agentbox/agentbox/internal/sys/yamlfile"
	"github.com/agentbox/agentbox/internal/wire"
)

const (
	metadataLabel = "devcontainer.metadata"
	// featureDir holds a feature's files while it is installed.
	featureDir = "/.devcontainer-feature"
)

var (
	//go:embed install.sh
	installScript string
	//go:embed finish.sh
	finishScript string
)

// Tools are what a dev container is built with.
type Tools struct {
	dockerfile.Builder
	// Approve fails unless the user agrees to the grants. It is called again, with
	// all of them, whenever something that was fetched may have added more.
	Approve func(context.Context, []consent.Grant) error
	// Context opens a folder of the project for a build, without the files that are hidden.
	Context func(dir string) (fs.FS, error)
}

type builtImage struct {
	image.Image
	metadata []*node
}

// Build returns the image with its features, and the container. Once all other
// layers lie on that image, [Container.Finish] makes the last one.
func (c *Config) Build(ctx context.Context, tools Tools) (_ image.Image, _ *Container, err error) {
	defer func() { err = c.redactor().Error(err) }()
	built := &builtImage{}
	if err := c.fetchFeatures(ctx, tools); err != nil {
		return image.Image{}, nil, err
	}
	if err := c.buildBase(ctx, tools, built); err != nil {
		return image.Image{}, nil, err
	}
	d, err := c.approve(ctx, tools, built)
	if err != nil {
		return image.Image{}, nil, err
	}
	for _, f := range c.features {
		if f.docker {
			continue
		}
		if err := d.install(ctx, tools, f, &built.Image); err != nil {
			return image.Image{}, nil, f.at.locate(err)
		}
	}
	if d, err = c.approve(ctx, tools, built); err != nil { // with the variables that the features have set
		return image.Image{}, nil, err
	}
	built.Config = image.Config{Env: d.Env, Volumes: built.Config.Volumes}
	return built.Image, d.Container, nil
}

// fetchFeatures gets the features that are not folders, has them approved, and puts all in order.
func (c *Config) fetchFeatures(ctx context.Context, tools Tools) (err error) {
	for {
		if _, err := c.approve(ctx, tools, nil); err != nil {
			return err
		}
		missing := slices.DeleteFunc(slices.Clone(c.features), func(f *feature) bool { return f.docker || f.metadata != nil })
		if len(missing) == 0 {
			break
		}
		for _, f := range missing {
			if err := c.fetch(ctx, tools.Store, f); err != nil {
				return f.at.locate(err)
			}
		}
	}
	if c.features, err = installOrder(c.features, c.root.get("overrideFeatureInstallOrder").texts()); err != nil {
		return c.root.get("features").locate(err)
	}
	return c.failure
}

func (c *Config) buildBase(ctx context.Context, tools Tools, built *builtImage) (err error) {
	if r := c.recipe; r == nil {
		if built.Image, err = tools.From(ctx, c.image.text()); err != nil {
			return c.image.locate(err)
		}
	} else if built.Image, err = r.build(ctx, tools, c.folder.path); err != nil {
		return err
	}
	built.Layers = slices.Clone(built.Layers)
	label := built.Config.Labels[metadataLabel]
	if len(label) > maxFile {
		return fault.Inputf("the image's label %s is longer than the limit of %d bytes", metadataLabel, maxFile)
	} else if label == "" {
		return nil
	}
	root, err := c.parseJSON(metadataLabel, []byte(label))
	if err != nil {
		return fmt.Errorf("read the image's label: %w", err)
	}
	if built.metadata = []*node{root}; root.kind != yamlfile.Map {
		built.metadata = root.items()
	}
	return nil
}

func (r *recipe) build(ctx context.Context, tools Tools, project string) (image.Image, error) {
	dir, name := filepath.Join(project, r.context), filepath.Join(project, r.name)
	files, err := tools.Context(dir)
	if err != nil {
		return image.Image{}, err
	}
	in := dockerfile.Inputs{Folder: files, Args: r.args, Owner: Name + " " + project}
	if fspath.Below(dir, name) {
		in.Path = fspath.Relative(dir, name)
	}
	result, err := tools.Build(ctx, r.file, in)
	return result.Image, err
}

// approve settles what is known so far, and has it approved.
func (c *Config) approve(ctx context.Context, tools Tools, built *builtImage) (*draft, error) {
	d, grants, err := c.grants(ctx, built)
	if err != nil {
		return nil, err
	}
	return d, tools.Approve(ctx, grants)
}

// install adds a feature's variables to an image, and a layer with what its script does.
func (d *draft) install(ctx context.Context, tools Tools, f *feature, to *image.Image) error {
	env := withPath(to.Config.Env)
	for _, m := range f.metadata.get("containerEnv").members() { // as ENV in a Dockerfile
		value, _, err := shell.NewLex('\\').ProcessWord(`"`+strings.ReplaceAll(m.written, `"`, `\"`)+`"`, shell.EnvsFromSlice(env))
		if err != nil || len(value) > maxValue {
			return fault.Input(m.locate(fmt.Errorf("is not a value for ENV of at most %d bytes", maxValue)))
		}
		env = setenv(env, m, value)
	}
	options := f.options()
	var optionsFile strings.Builder
	for _, option := range options {
		name, value, _ := strings.Cut(option, "=")
		fmt.Fprintf(&optionsFile, "%s=%s\n", name, quote(value))
	}
	files := slices.Concat([]file{{".", fs.ModeDir | 0o755, ""}, {"devcontainer-features.env", 0o644, optionsFile.String()}}, f.files)
	if f.dir != "" {
		folder := d.config.folder
		if folder.hides(path.Join(f.dir, featureScript)) {
			return fault.Hint(fault.Inputf("%s is hidden from sandboxes", f.dir), "show it with --include")
		}
		files = slices.DeleteFunc(files, func(one file) bool { return folder.hides(path.Join(f.dir, one.name)) })
	}
	step := dockerfile.Step{
		Title: "the feature " + f.ref, Args: []string{"/bin/sh", "-c", installScript, "install", featureDir},
		Env: slices.Concat(env, []string{"_CONTAINER_USER=" + d.containerUser, "_REMOTE_USER=" + d.Account}, options), Dir: "/", User: wire.Root,
	}
	content := digestOf(files)
	added, err := tools.Store.Layer(ctx, stepKey(to.Layers, step, content), func(w io.Writer) error {
		staged, err := tools.Store.Layer(ctx, image.Key("feature files", content), func(w io.Writer) error { return writeArchive(w, featureDir[1:], files) })
		if err != nil {
			return err
		}
		return tools.Run(ctx, append(slices.Clip(to.Layers), staged), step, w)
	})
	to.Layers, to.Config.Env = append(to.Layers, added), env
	return err
}

func stepKey(layers []image.Layer, step dockerfile.Step, content string) string {
	return image.Key("devcontainer step 1", image.Chain(layers), image.Key(step.Args...), image.Key(step.Env...), content)
}

// Finish returns the layer that goes over all others. It makes the remote user the agent, and adds the links to the project.
func (c *Container) Finish(ctx context.Context, builder dockerfile.Builder, layers []image.Layer) (image.Layer, error) {
	step := dockerfile.Step{Title: "the account " + c.Account, Args: []string{"/bin/sh", "-c", finishScript, "finish", c.Account}, Dir: "/", User: wire.Root}
	step.Offline = true
	for _, l := range c.Links {
		step.Args = append(step.Args, l.Path, l.To)
	}
	last, err := builder.Store.Layer(ctx, stepKey(layers, step, ""), func(w io.Writer) error { return builder.Run(ctx, layers, step, w) })
	if err != nil {
		return last, fmt.Errorf("set up the account %s: %w", c.Account, err)
	}
	return last, nil
}
