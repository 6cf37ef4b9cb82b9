package dockerfile

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
)

// maxLayers leaves room, within what an overlay can stack, for other kits.
const maxLayers = 127

// A Builder builds Dockerfiles into a store.
type Builder struct {
	Store *image.Store
	// From returns the image that a reference names.
	From func(ctx context.Context, ref string) (image.Image, error)
	// Run runs a step in a sandbox on layers, and writes what it changed to w as a layer.
	Run func(ctx context.Context, layers []image.Layer, step Step, w io.Writer) error
	// Approve, unless it is nil, is called before a step that is not cached gets the network.
	// Key stands for the step, and copied says that the build has read files of its folder.
	Approve func(ctx context.Context, key string, copied bool) error
	// Notify, unless it is nil, is told where a build differs from what its Dockerfile asks for.
	Notify func(string)
	// DefaultUser, unless it is empty, takes the place of a USER that the image lacks.
	DefaultUser string
}

// Inputs are what one build is given.
type Inputs struct {
	// Folder is what COPY reads. It may be nil.
	Folder fs.FS
	// Path is the Dockerfile's in Folder, if it does not lie at the top.
	Path string
	// Args override the defaults of ARG.
	Args map[string]string
	// Owner names whose build it is. Only builds with the same one share cache mounts.
	Owner string
}

// A Result is a built image.
type Result struct {
	image.Image
	base image.Image // that it was built FROM
}

// Delta returns the layers and variables that the build added to its base, which is what a mixin is.
func (r Result) Delta() image.Image {
	env := slices.DeleteFunc(slices.Clone(r.Config.Env), func(variable string) bool { return slices.Contains(r.base.Config.Env, variable) })
	return image.Image{Layers: r.Layers[len(r.base.Layers):], Config: image.Config{Env: env}}
}

// Build builds the last stage of f, and those that it needs.
func (b Builder) Build(ctx context.Context, f *File, in Inputs) (Result, error) {
	platform := "linux/" + runtime.GOARCH
	j := &job{Builder: b, file: f, args: in.Args, owner: in.Owner, context: &buildContext{folder: in.Folder, dockerfile: cmp.Or(in.Path, path.Base(f.name))}, built: map[int]*stage{}}
	j.globals = &stage{job: j, args: []string{
		"TARGETPLATFORM=" + platform, "TARGETOS=linux", "TARGETARCH=" + runtime.GOARCH, "TARGETVARIANT=",
		"BUILDPLATFORM=" + platform, "BUILDOS=linux", "BUILDARCH=" + runtime.GOARCH, "BUILDVARIANT=",
	}}
	for _, i := range f.globals {
		if err := j.globals.apply(ctx, i); err != nil {
			return Result{}, err
		}
	}
	last, err := j.stage(ctx, len(f.stages)-1)
	if err != nil {
		return Result{}, err
	}
	return last.Result, nil
}

// WithVolumes returns an image in which the paths that VOLUME has named exist.
func (b Builder) WithVolumes(ctx context.Context, in image.Image) (image.Image, error) {
	if in.Config.Volumes == nil {
		return in, nil
	}
	volumes, err := b.Store.Layer(ctx, image.Key("volumes 1", image.Chain(in.Layers), image.Key(in.Config.Volumes...)), func(w io.Writer) error {
		files, err := layerFiles(in.Layers).tree()
		if err != nil {
			return err
		}
		out := newOutput(w, files)
		for _, volume := range in.Config.Volumes {
			if name, err := files.resolve(volume); err == nil && files[name] == nil {
				if err := out.folder(name, nil); err != nil {
					return err
				}
			}
		}
		return out.Close()
	})
	in.Layers = append(slices.Clip(in.Layers), volumes)
	return in, err
}

// A job is one build.
type job struct {
	Builder
	file    *File
	args    map[string]string
	owner   string
	context *buildContext
	globals *stage
	built   map[int]*stage

	expanded int // bytes that its arguments have come to
	exposed  int // ports
}

func (j *job) stage(ctx context.Context, index int) (*stage, error) {
	if s := j.built[index]; s != nil {
		return s, nil
	}
	from := j.file.stages[index][0]
	ref, err := j.globals.word(from, from.args[0])
	if err != nil {
		return nil, err
	}
	if err := j.checkPlatform(from); err != nil {
		return nil, err
	}
	parent, err := j.source(ctx, from, ref, index)
	if err != nil {
		return nil, err
	}
	s := &stage{job: j, index: index, Result: parent.Result, args: slices.Clone(parent.args)}
	s.Layers, s.Config.Env = slices.Clone(s.Layers), slices.Clone(s.Config.Env)
	s.Pin, s.Annotations, s.Config.OnBuild = "", nil, nil
	if len(parent.Config.OnBuild) > maxInstructions {
		return nil, from.invalid("the image has more than %d ONBUILD instructions", maxInstructions)
	}
	var triggers []instruction
	for _, text := range parent.Config.OnBuild {
		trigger, err := readTrigger(from.place, text)
		if err != nil {
			return nil, err
		}
		triggers = append(triggers, trigger)
	}
	for _, i := range append(triggers, j.file.stages[index][1:]...) {
		if err := s.apply(ctx, i); err != nil {
			return nil, err
		}
		if len(s.Layers) > maxLayers {
			return nil, fault.Input(i.errorf("the image has more than %d layers", maxLayers))
		}
	}
	j.built[index] = s
	return s, nil
}

func (j *job) notify(at instruction, format string, args ...any) {
	if j.Notify != nil {
		j.Notify(at.errorf(format, args...).Error())
	}
}

// checkPlatform says so if a stage is for another machine, since a sandbox runs only this one's programs.
func (j *job) checkPlatform(from instruction) error {
	platform, err := j.globals.word(from, from.flag("platform"))
	if err != nil || platform == "" || platform == "linux" {
		return err
	}
	arch, _, _ := strings.Cut(strings.TrimPrefix(strings.ToLower(platform), "linux/"), "/")
	if cmp.Or(map[string]string{"x86_64": "amd64", "aarch64": "arm64"}[arch], arch) != runtime.GOARCH {
		j.notify(from, "--platform is %.40q, but it is built for this machine, which is linux/%s", platform, runtime.GOARCH)
	}
	return nil
}

// source returns what FROM, COPY --from or a mount names: a stage before the given one, or an image.
func (j *job) source(ctx context.Context, i instruction, ref string, before int) (*stage, error) {
	for index, instructions := range slices.Backward(j.file.stages[:before]) {
		if args := instructions[0].args; len(args) == 3 && strings.EqualFold(args[2], ref) || i.name != "FROM" && ref == strconv.Itoa(index) {
			return j.stage(ctx, index)
		}
	}
	s := &stage{job: j}
	if ref == "scratch" {
		return s, nil
	}
	base, err := j.From(ctx, ref)
	if err != nil {
		return nil, i.errorf("%w", err)
	}
	s.Result = Result{base, base}
	return s, nil
}
