package image

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
)

const (
	maxPackages     = 1000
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
