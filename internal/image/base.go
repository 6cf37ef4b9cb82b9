package image

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image/apt"
)

const (
	// Base names the built-in image. A tag, as in "agentbox/base:bookworm", chooses Debian's release.
	Base = "agentbox/base"

	// DefaultRelease is Debian 13. It is the same on every host, so that a run recorded on one replays on another.
	DefaultRelease = "trixie"

	// debianImageVariable names an image to start from, in place of the host's apt sources or the official one.
	debianImageVariable = "AGENTBOX_DEBIAN_IMAGE"

	baseName = "the base system"

	basePackages = "bash ca-certificates curl git"
	// usualTools are in the base from Debian 13 on. An earlier release is for the runs
	// and sandboxes that were made on it, which must find what they had.
	usualTools = "bzip2 less login mount nano netbase openssh-client passwd patch procps tzdata tzdata-legacy unzip vim-tiny wget xz-utils zip"
)

// furnishScript makes what the guest has added to the build's sandbox part of
// the image, so that a sandbox on it has nothing to write as it starts.
const furnishScript = `set -eu
mkdir -p /home/agent/workspace /etc/agentbox
cp -rT /etc/skel /home/agent
chown -R agent:agent /home/agent
for name in sudo su runuser; do ln -sf /dev/agentbox/guest /usr/local/bin/$name; done
touch /etc/passwd /etc/group /etc/hosts
`

func (b *builder) base(ctx context.Context, ref string) (Image, error) {
	name, release, _ := strings.Cut(cmp.Or(ref, Base), ":")
	if name != Base {
		return b.store.Pull(ctx, ref, false)
	}
	if release != "" && !isName(release) {
		return Image{}, fault.Inputf("%.100q is not the name of a Debian release", release)
	}
	image, err := b.cachedBase(ctx, release)
	if err != nil {
		return Image{}, fmt.Errorf("build the base image: %w", err)
	}
	return image, nil
}

// baseKey is the key of the base on a release, or on the default one for "".
func baseKey(release string) string {
	from := os.Getenv(debianImageVariable)
	if from == "" { // or else the default is that image's
		release = cmp.Or(release, DefaultRelease)
	}
	return Key("base 3", runtime.GOARCH, release, from)
}

func (b *builder) cachedBase(ctx context.Context, release string) (Image, error) {
	return b.store.cached(ctx, baseKey(release), func() (Image, error) {
		image, err := b.buildBase(ctx, release)
		image.Config = Config{Env: []string{"LANG=C.UTF-8"}, Cmd: []string{"bash"}}
		return image, err
	})
}

// buildBase bootstraps from the host's mirror if that has the release, and otherwise builds on a pulled image.
func (b *builder) buildBase(ctx context.Context, release string) (Image, error) {
	host, err := b.hostSystem(ctx, cmp.Or(release, DefaultRelease))
	if err != nil {
		return Image{}, err
	} else if host != nil {
		return b.bootstrap(ctx, host)
	}
	if release != "" && os.Getenv(debianImageVariable) != "" {
		return b.releaseOfOwnImage(ctx, release)
	}
	image, err := b.store.pullDebian(ctx, release, true)
	if err != nil {
		return Image{}, err
	}
	present, err := b.examine(ctx, image.Layers)
	if err != nil {
		return Image{}, fault.Hint(err, "the packages come from the mirror that the image names; for another, set "+debianImageVariable+" to an image that names it")
	}
	l, err := b.put(ctx, image.Layers, func(box Sandbox) error { return b.complete(ctx, box, present) })
	image.Layers = append(image.Layers, l)
	return image, err
}

// releaseOfOwnImage makes the base on a named release when the user has chosen the image
// to start from. If that is of another release, its mirror and its keys serve for this one.
func (b *builder) releaseOfOwnImage(ctx context.Context, release string) (Image, error) {
	own, err := b.store.pullDebian(ctx, "", false)
	if err != nil {
		return Image{}, err
	}
	root, done, err := b.store.extract(own.Layers, aptFiles...)
	if err != nil {
		return Image{}, err
	}
	defer done()
	if id, codename := apt.Distribution(root); id != "debian" || codename == release {
		return b.cachedBase(ctx, "")
	}
	system, err := apt.ReadImage(root, architecture())
	if err != nil {
		return Image{}, err
	}
	return b.bootstrap(ctx, system.Retarget(release))
}

// pullDebian returns the image that the base starts from. A copy that is
// stored will do if the registry fails, as it does at its rate limit.
func (s *Store) pullDebian(ctx context.Context, release string, refresh bool) (Image, error) {
	ref := cmp.Or(os.Getenv(debianImageVariable), "debian:"+cmp.Or(release, DefaultRelease)+"-slim")
	image, err := s.Pull(ctx, ref, refresh)
	if err == nil {
		return image, nil
	}
	if stored, missing := s.pulled(ctx, ref); missing == nil && ctx.Err() == nil {
		return stored, nil
	}
	return Image{}, fault.Hint(err, debianImageVariable+" can name a copy of the image in another registry")
}

// complete makes the base of a system that has apt and the packages present.
func (b *builder) complete(ctx context.Context, box Sandbox, present []string) error {
	names := strings.Fields(basePackages)
	if b.index.Get("tzdata-legacy") != nil { // which came with Debian 13
		names = append(names, strings.Fields(usualTools)...)
	}
	if err := b.install(ctx, box.Run, "the usual tools", names, present, lean, tidy); err != nil {
		return err
	}
	return box.Run(ctx, furnishScript, nil, io.Discard)
}
