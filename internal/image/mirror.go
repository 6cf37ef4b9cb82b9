package image

import (
	"context"
	"errors"
	"net/url"

	"github.com/agentbox/agentbox/internal/image/apt"
)

// aptFiles are the files of an image that say where its packages come from.
var aptFiles = []string{"etc/apt", "etc/os-release", "usr/lib/os-release", "usr/share/keyrings"}

// hostSystem returns the host's sources for a release of Debian. It returns nil if the
// host is not Debian, if its mirror lacks the release, or if its keys are too old for it.
func (b *builder) hostSystem(ctx context.Context, release string) (*apt.System, error) {
	if err := b.connect(ctx); err != nil || b.host == nil {
		return nil, err
	}
	system := b.host.Retarget(release)
	if release == b.host.Codename { // then a failure is one that the host's apt has too
		return system, nil
	}
	if err := b.client.Reach(ctx, system); errors.Is(err, apt.ErrNotOffered) {
		return nil, nil
	}
	return system, nil // any other failure comes again when the lists are read
}

// Mirrors returns the archives that apt uses in a sandbox on the built-in image. It builds
// nothing, but may pull the image that the base would be built on.
func (s *Store) Mirrors(ctx context.Context) ([]*url.URL, error) {
	if err := s.prepare(); err != nil {
		return nil, err
	}
	image, err := s.load(ctx, baseKey(""))
	if err != nil {
		b := &builder{store: s}
		defer b.close()
		if host, err := b.hostSystem(ctx, DefaultRelease); err != nil {
			return nil, err
		} else if host != nil {
			return host.Mirrors(), nil
		}
		if image, err = s.pullDebian(ctx, "", false); err != nil {
			return nil, err
		}
	}
	root, done, err := s.extract(image.Layers, aptFiles...)
	if err != nil {
		return nil, err
	}
	defer done()
	system, err := apt.ReadImage(root, architecture())
	if err != nil {
		return nil, err
	}
	return system.Mirrors(), nil
}
