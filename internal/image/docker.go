package image

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"runtime"
	"strings"
)

const (
	dockerRelease  = "trixie"
	dockerPackages = "docker-buildx docker-cli docker-compose docker.io iptables patchelf"
)

// portableScript defines the shell function portable, which makes Debian's programs run on any image.
//
//go:embed portable.sh
var portableScript string

//go:embed docker.sh
var dockerScript string

// Docker returns the layer with Docker's programs. It needs nothing of the
// layers below it, so one serves every image.
func (s *Store) Docker(ctx context.Context, borrow Borrow) (Layer, error) {
	script := portableScript + dockerScript
	l, err := s.Layer(ctx, Key("docker", runtime.GOARCH, dockerRelease, dockerPackages, script), func(w io.Writer) error {
		b := &builder{store: s, borrow: borrow}
		defer b.close()
		base, err := b.base(ctx, Base+":"+dockerRelease)
		if err != nil {
			return err
		}
		present, err := b.examine(ctx, base.Layers)
		if err != nil {
			return err
		}
		names := strings.Fields(dockerPackages)
		if err := b.index.Check(names); err != nil {
			return err
		}
		return borrow(ctx, base.Layers, func(box Sandbox) error {
			if err := b.install(ctx, box.Run, "Docker", names, present, lean, ""); err != nil {
				return err
			}
			s.progress("Setting up Docker", 0, 0)
			return box.Changes(ctx, w, func() error { return box.Run(ctx, script, nil, io.Discard) })
		})
	})
	if err != nil {
		return Layer{}, fmt.Errorf("install Docker: %w", err)
	}
	return l, nil
}
