package sandboxcmd

import (
	"cmp"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/devcontainer"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
)

// imageFlags name an image of the user's own, and say how to build it.
type imageFlags struct {
	image           *string // nil unless it was given
	context, target string
	args            []string
	devContainer    *string // nil unless it was given
}

func (f *imageFlags) add(set *pflag.FlagSet) {
	set.Func("image", "run on your own image: a `REF`, a Dockerfile, or a folder that has one", func(value string) error {
		f.image = &value
		return nil
	})
	set.StringVar(&f.context, "image-context", "", "the `DIR` that the Dockerfile copies from (default: its own)")
	set.StringVar(&f.target, "target", "", "build the Dockerfile's `STAGE` (default: the last)")
	set.StringArrayVar(&f.args, "build-arg", nil, "give an ARG of the Dockerfile a value, as `NAME[=VALUE]`")
	set.Func("devcontainer", "run in the first folder's dev container, or with =`PATH` in that one of several", func(value string) error {
		f.devContainer = &value
		return nil
	})
	set.Lookup("devcontainer").NoOptDefVal = devcontainer.Default
}

// parse returns nil if no image was named.
func (f *imageFlags) parse() (image *workload.Image, err error) {
	if f.devContainer != nil {
		if f.image != nil || f.context != "" || f.target != "" || f.args != nil {
			return nil, fault.Inputf("--devcontainer decides the image, so it cannot go with --image, --image-context, --target or --build-arg")
		}
		return &workload.Image{DevContainer: cmp.Or(*f.devContainer, devcontainer.Default)}, nil
	}
	if f.image != nil {
		if image, err = workload.ParseImage(*f.image); err != nil {
			return nil, err
		}
	}
	if image == nil || image.Ref != "" {
		if f.context != "" || f.target != "" || f.args != nil {
			return nil, fault.Inputf("--image-context, --target and --build-arg need --image with a Dockerfile")
		}
		return image, nil
	}
	d := &image.Dockerfile
	d.Context, d.Target, d.Args = cmp.Or(f.context, d.Context), f.target, map[string]string{}
	for i, arg := range f.args {
		name, value, given := strings.Cut(arg, "=")
		if name == "" {
			return nil, fault.Inputf("--build-arg number %d has no name", i+1)
		}
		if !given {
			value, given = os.LookupEnv(name)
		}
		if given {
			d.Args[name] = value
		}
	}
	return image, nil
}
