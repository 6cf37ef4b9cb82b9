package image

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
)

const (
	// Base names the built-in image. A tag, as in "agentbox/base:bookworm", chooses Debian's release.
	Base = "agentbox/base"

	// debianImageVariable names an image to start from, in place of the host's apt sources or the official one.
	debianImageVariable = "AGENTBOX_DEBIAN_IMAGE"

	// DefaultRelease is Debian 13. It is the same on every host, so that a run recorded on one replays on another.
	DefaultRelease = "trixie"

	maxPackages = 1000

	basePackages = "bash bzip2 ca-certificates curl git less login mount nano netbase openssh-client passwd patch procps " +
		"tzdata unzip vim-tiny wget xz-utils zip"
	desktopPackages = "dbus-daemon fontconfig fonts-dejavu-core libgl1-mesa-dri openbox x11-xkb-utils xcompmgr xkb-data xvfb"
)

//go:embed desktop.sh
var desktopScript string

// Resolve returns the image that a recipe describes, building what is missing.
func (s *Store) Resolve(ctx context.Context, recipe Recipe, borrow Borrow) (Image, error) {
	packages, err := checkPackages(recipe.Packages)
	if err != nil {
		return Image{}, err
	}
	b := &builder{store: s, borrow: borrow}
	defer b.close()
	image := Image{Layers: slices.Clone(recipe.On)}
	if recipe.On == nil {
		image, err = b.base(ctx, recipe.Base)
	}
	if err == nil && recipe.Desktop {
		err = b.desktop(ctx, &image)
	}
	if err == nil && len(packages) > 0 {
		err = b.addPackages(ctx, &image, "packages", packages, whole)
	}
	return image, err
}

// checkPackages returns the names in an order that does not depend on the caller's.
func checkPackages(given []string) ([]string, error) {
	if len(given) > maxPackages {
		return nil, fault.Inputf("more than %d packages", maxPackages)
	}
	names := make([]string, len(given))
	for i, name := range given {
		if names[i] = strings.TrimSpace(name); !isName(names[i]) {
			return nil, fault.Hint(fault.Inputf("%.100q is not the name of a Debian package", name),
				"give one name at a time, in lower case, without a version")
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// isName holds for what Debian allows as the name of a package. None means anything to a shell.
func isName(s string) bool {
	const first = "abcdefghijklmnopqrstuvwxyz0123456789"
	return len(s) >= 2 && len(s) <= 200 && strings.Contains(first, s[:1]) && strings.Trim(s, first+"+-.") == ""
}

func (b *builder) base(ctx context.Context, ref string) (Image, error) {
	name, release, _ := strings.Cut(cmp.Or(ref, Base), ":")
	if name != Base {
		return b.store.Pull(ctx, ref, false)
	}
	if release != "" && !isName(release) {
		return Image{}, fault.Inputf("%.100q is not the name of a Debian release", release)
	}
	from := os.Getenv(debianImageVariable)
	if release = cmp.Or(release, DefaultRelease); from != "" {
		release = "" // the image has its own
	}
	return b.store.cached(ctx, Key("base 3", runtime.GOARCH, release, from), func() (Image, error) {
		image, err := b.debian(ctx, release, from)
		if err != nil {
			return Image{}, fmt.Errorf("build the base image: %w", err)
		}
		image.Config = Config{Env: []string{"LANG=C.UTF-8"}, Cmd: []string{"bash"}}
		return image, nil
	})
}

func (b *builder) desktop(ctx context.Context, image *Image) error {
	if err := b.addPackages(ctx, image, "the desktop", strings.Fields(desktopPackages), lean); err != nil {
		return err
	}
	return b.add(ctx, image, desktopScript, func(w io.Writer) error {
		b.store.progress("Setting up the desktop", 0, 0)
		err := b.changes(ctx, w, image.Layers, func(box Sandbox) error { return box.Run(ctx, desktopScript, nil, io.Discard) })
		if err != nil {
			return fmt.Errorf("set up the desktop: %w", err)
		}
		return nil
	})
}

// add puts a layer on image. What it does, and the layers below, are its key.
func (b *builder) add(ctx context.Context, image *Image, what string, write func(io.Writer) error) error {
	l, err := b.store.Layer(ctx, Key(Chain(image.Layers), what), write)
	image.Layers = append(image.Layers, l)
	return err
}

func (b *builder) changes(ctx context.Context, w io.Writer, layers []Layer, steps func(Sandbox) error) error {
	return b.borrow(ctx, layers, func(box Sandbox) error {
		return box.Changes(ctx, w, func() error { return steps(box) })
	})
}
