//go:build integration && linux

package vm

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/agentbox/agentbox/internal/image/apt"
)

// An archive is Debian's packages for one architecture, from the host's own apt sources. None is ever installed.
type archive struct {
	*apt.Index
	client      *apt.Client
	arch, cache string
}

// openArchive takes the host's own release for "".
func openArchive(t *testing.T, arch, release string) *archive {
	cache, err := os.UserCacheDir()
	must(t, err)
	cache = filepath.Join(cache, "agentbox-vm")
	must(t, os.MkdirAll(cache, 0o755))
	settings, err := apt.HostSettings(t.Context())
	must(t, err)
	host, err := apt.ReadHost(os.DirFS("/"), settings, arch)
	must(t, err)
	if release != "" {
		host = host.Retarget(release)
	}
	client := apt.NewClient(settings, cache)
	t.Cleanup(client.Close)
	index, err := client.Update(t.Context(), host, arch)
	must(t, err)
	return &archive{index, client, arch, cache}
}

func (a *archive) closure(t *testing.T, names ...string) []*apt.Package {
	packages, err := a.Closure(names)
	must(t, err)
	return packages
}

// extract returns a new folder with the packages' files. Their scripts are not run.
func (a *archive) extract(t *testing.T, packages ...*apt.Package) string {
	debs, err := a.client.Download(t.Context(), packages, func(_, _ int64) {})
	must(t, err)
	dir := t.TempDir()
	shell(t, dir, `
		mkdir -p usr/{bin,lib,sbin}
		ln -s usr/* .
		for deb; do
			dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink --exclude=./usr/share/{doc,info,locale,man}
		done`, debs...)
	return dir
}

// kernel returns a folder with vmlinuz and modules. The cloud build has ext4 and
// NVMe built in, so it boots without an initramfs.
func (a *archive) kernel(t *testing.T) string {
	packages := a.closure(t, "linux-image-cloud-"+a.arch)
	versioned := regexp.MustCompile(`^linux-image-\d`)
	kernel := packages[slices.IndexFunc(packages, func(p *apt.Package) bool { return versioned.MatchString(p.Name) })]
	dir := filepath.Join(a.cache, filepath.Base(kernel.Filename())+".d")
	if _, err := os.Stat(dir); err != nil {
		shell(t, a.extract(t, kernel), `
			rm -r lib/modules/*/kernel/{drivers,arch}
			depmod -b . $(ls lib/modules)
			mkdir "$1.$$"
			mv lib/modules "$1.$$"
			mv boot/vmlinuz-* "$1.$$/vmlinuz"
			mv -T "$1.$$" "$1" || rm -r "$1.$$" # another run was first`, dir)
	}
	return dir
}
