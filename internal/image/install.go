package image

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image/apt"
	"github.com/agentbox/agentbox/internal/image/layer"
	"github.com/agentbox/agentbox/internal/sys/filelock"
)

// prelude starts each script. It unpacks standard input into an archive of
// packages, and makes aptget an apt-get that knows no other. It also overrules
// any setting of the image that strips packages, as Debian's slim images have.
const prelude = `set -eu
export DEBIAN_FRONTEND=noninteractive LC_ALL=C PATH=/usr/sbin:/usr/bin:/sbin:/bin
work=/var/cache/agentbox-build
mkdir -p /etc/dpkg/dpkg.cfg.d
echo 'path-include=*' >/etc/dpkg/dpkg.cfg.d/zz-agentbox
mkdir -p $work/archive $work/lists/partial $work/cache/archives/partial
cd $work/archive
tar -x --no-same-owner
aptget() {
	apt-get -qy --no-install-recommends -o APT::Sandbox::User=root -o Dpkg::Use-Pty=0 \
		-o Dpkg::Options::=--force-unsafe-io -o Dpkg::Options::=--force-confold \
		-o Dir::Etc::SourceList=$work/sources.list -o Dir::Etc::SourceParts=- \
		-o Dir::State::Lists=$work/lists -o Dir::Cache=$work/cache "$@" </dev/null
}
`

const (
	planScript = prelude + `echo "deb [trusted=yes] file:$work/archive ./" >$work/sources.list
aptget update >/dev/null
aptget --simulate install `

	tidy = `
cd /
rm -rf $work /var/cache/debconf/*-old /var/lib/dpkg/*-old /var/cache/ldconfig/aux-cache \
	/var/log/dpkg.log /var/log/alternatives.log /var/log/apt/*`
)

// An extent says how much of each package is installed.
type extent int

const (
	// lean is for the packages that agentbox chooses. It leaves out what an agent does not read.
	lean extent = iota
	// whole is for those that the user names. Some do not run, or even install, without their docs.
	whole
)

// leanOptions keep each package's licence, and the folders that some packages put links in.
var leanOptions = []string{
	"--path-exclude='/usr/share/doc/*'", "--path-include='/usr/share/doc/*/copyright'", "--path-exclude='/usr/share/info/*'",
	"--path-exclude='/usr/share/lintian/*'", "--path-exclude='/usr/share/locale/*'", "--path-exclude='/usr/share/man/*/*'",
}

// options returns apt-get's options for the extent.
func (e extent) options() string {
	if e == whole {
		return "--reinstall " // a layer below may have the package, but lean
	}
	return "-o Dpkg::Options::=" + strings.Join(leanOptions, " -o Dpkg::Options::=") + " "
}

// A builder makes the layers of one image, and reads the archive's lists only once for them all.
type builder struct {
	// writing, unless it is nil, is called once the packages to install have been fetched.
	writing func() error

	store  *Store
	borrow Borrow

	// The rest is set by connect.
	client    *apt.Client
	downloads *os.File    // a shared lock on them
	host      *apt.System // nil unless the host is Debian, and its sources are to be used
	index     *apt.Index
}

func (b *builder) connect(ctx context.Context) (err error) {
	if b.client != nil {
		return nil
	}
	settings, err := apt.HostSettings(ctx)
	if err != nil {
		return err
	}
	if id, _ := apt.Distribution(os.DirFS("/")); id == "debian" && settings != nil && os.Getenv(debianImageVariable) == "" {
		if b.host, err = apt.ReadHost(os.DirFS("/"), settings, architecture()); err != nil && !errors.Is(err, apt.ErrNoSources) {
			return err
		}
	}
	if b.downloads, err = filelock.Shared(ctx, filepath.Join(b.store.dir, aptDir+".lock")); err != nil {
		return err
	}
	b.client = apt.NewClient(settings, filepath.Join(b.store.dir, aptDir))
	return nil
}

func (b *builder) close() {
	if b.client != nil {
		b.client.Close()
		b.downloads.Close()
	}
}

// architecture is Debian's name for this machine's.
func architecture() string {
	switch runtime.GOARCH {
	case "386":
		return "i386"
	case "arm":
		return "armhf"
	case "ppc64le":
		return "ppc64el"
	}
	return runtime.GOARCH
}

func (b *builder) update(ctx context.Context, system *apt.System) (err error) {
	b.store.progress("Reading the package lists", 0, 0)
	b.index, err = b.client.Update(ctx, system, architecture())
	return err
}

// addPackages puts a layer with the named packages on image. What is their name in messages.
func (b *builder) addPackages(ctx context.Context, image *Image, what string, names []string, e extent) error {
	err := b.add(ctx, image, "install 2 "+e.options()+strings.Join(names, " "), func(w io.Writer) error {
		present, err := b.examine(ctx, image.Layers)
		if err != nil {
			return err
		}
		if err := b.index.Check(names); err != nil {
			return err
		}
		return b.changes(ctx, w, image.Layers, func(box Sandbox) error { return b.install(ctx, box.Run, what, names, present, e, tidy) })
	})
	if err != nil {
		return fmt.Errorf("install %s: %w", what, err)
	}
	return nil
}

// examine returns the packages that layers hold, and reads the lists of the
// archive they came from: the host's mirror of it, if the host has one.
func (b *builder) examine(ctx context.Context, layers []Layer) ([]string, error) {
	if err := b.connect(ctx); err != nil {
		return nil, err
	}
	root, done, err := b.store.extract(layers, append([]string{dpkgStatus}, aptFiles...)...)
	if err != nil {
		return nil, err
	}
	defer done()
	versions, err := installed(root)
	if err != nil {
		return nil, err
	}
	if versions["apt"] == "" {
		return nil, fault.Hint(fault.Inputf("the image has no apt"), "packages and the desktop need an image based on Debian or Ubuntu")
	}
	if b.index == nil {
		err = b.updateFor(ctx, root)
	}
	return slices.Collect(maps.Keys(versions)), err
}

// updateFor reads the lists for the image whose files are at root.
func (b *builder) updateFor(ctx context.Context, root fs.FS) (err error) {
	var system *apt.System
	if id, codename := apt.Distribution(root); id == "debian" {
		if system, err = b.hostSystem(ctx, codename); err != nil {
			return err
		}
	}
	if system == nil {
		if system, err = apt.ReadImage(root, architecture()); err != nil {
			return err
		}
	}
	return b.update(ctx, system)
}

// install lets the sandbox's apt choose the packages, fetches those, and has it install them.
func (b *builder) install(ctx context.Context, run Shell, what string, names, present []string, e extent, cleanUp string) error {
	b.store.progress("Choosing packages", 0, 0)
	arguments := e.options() + strings.Join(names, " ")
	var chosen []*apt.Package
	plan := &lines{each: func(line string) {
		if rest, ok := strings.CutPrefix(line, "Inst "); ok {
			name, _, _ := strings.Cut(rest, " ")
			if p := b.index.Get(name); p != nil && !slices.Contains(chosen, p) {
				chosen = append(chosen, p)
			}
		}
	}}
	list := b.index.Candidates(slices.Concat(names, present))
	err := layer.Piped(
		func(w io.Writer) error { return writeTar(w, map[string][]byte{"Packages": list}) },
		func(r io.Reader) error { return run(ctx, planScript+arguments, r, plan) })
	if err != nil {
		return fault.Hint(err, "apt said:\n"+plan.last())
	}
	debs, err := b.download(ctx, what, chosen)
	if err != nil {
		return err
	}
	if b.writing != nil {
		if err := b.writing(); err != nil {
			return err
		}
	}
	return b.runDpkg(ctx, run, what, "aptget install "+arguments+cleanUp, chosen, debs)
}

func (b *builder) download(ctx context.Context, what string, packages []*apt.Package) ([]string, error) {
	return b.client.Download(ctx, packages, func(done, total int64) { b.store.progress("Downloading "+what, done, total) })
}

// runDpkg runs a script that installs packages, whose files are at debs, and follows its progress.
func (b *builder) runDpkg(ctx context.Context, run Shell, what, script string, packages []*apt.Package, debs []string) error {
	var done int64
	total := int64(2 * len(packages))
	output := &lines{each: func(line string) {
		if strings.HasPrefix(line, "Unpacking ") || strings.HasPrefix(line, "Setting up ") {
			done++
			b.store.progress("Installing "+what, min(done, total), total)
		}
	}}
	return layer.Piped(func(w io.Writer) error {
		archive := tar.NewWriter(w)
		for i, p := range packages {
			if err := addFile(archive, p.Filename(), debs[i]); err != nil {
				return err
			}
		}
		return archive.Close()
	}, func(r io.Reader) error { return run(ctx, prelude+script, r, output) })
}
