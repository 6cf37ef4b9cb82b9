package image

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/agentbox/agentbox/internal/image/apt"
	"github.com/agentbox/agentbox/internal/image/layer"
)

// bootstrap unpacks enough packages for dpkg to run, has dpkg install those
// properly and apt the rest, and merges both stages into one layer.
func (b *builder) bootstrap(ctx context.Context, system *apt.System) (Image, error) {
	if err := b.update(ctx, system); err != nil {
		return Image{}, err
	}
	// Naming these settles two choices: which awk, and that /usr needs no converting.
	names := append([]string{"base-passwd", "mawk"}, b.index.Essential()...)
	if b.index.Get("usr-is-merged") != nil {
		names = append(names, "usr-is-merged")
	}
	essential, err := b.index.Closure(names)
	if err != nil {
		return Image{}, err
	}
	first, err := b.index.Closure(append(names, "apt")) // which begins with essential
	if err != nil {
		return Image{}, err
	}
	debs, err := b.download(ctx, baseName, first)
	if err != nil {
		return Image{}, err
	}
	seed, err := b.seed(ctx, debs[:len(essential)])
	if err != nil {
		return Image{}, err
	}
	var files, present []string
	for _, p := range first {
		files, present = append(files, "'./"+strings.ReplaceAll(p.Filename(), "'", `'\''`)+"'"), append(present, p.Name)
	}
	rest, err := b.put(ctx, []Layer{seed}, func(box Sandbox) error {
		if err := b.runDpkg(ctx, box.Run, baseName, "dpkg "+strings.Join(leanOptions, " ")+" --force-depends --force-confnew --install "+strings.Join(files, " "), first, debs); err != nil {
			return err
		}
		return b.complete(ctx, box, present)
	})
	if err != nil {
		return Image{}, err
	}
	merged, err := b.store.Put(ctx, func(w io.Writer) error { return layer.Merge(w, []string{seed.Path, rest.Path}, nil) })
	return Image{Layers: []Layer{merged}}, err
}

func (b *builder) put(ctx context.Context, layers []Layer, steps func(Sandbox) error) (Layer, error) {
	return b.store.Put(ctx, func(w io.Writer) error { return b.changes(ctx, w, layers, steps) })
}

// seed makes a layer of the files in debs and the settings that dpkg and apt start from.
func (b *builder) seed(ctx context.Context, debs []string) (Layer, error) {
	dir, done, err := b.store.Scratch()
	if err != nil {
		return Layer{}, err
	}
	defer done()
	var (
		parts    = make([]string, len(debs), len(debs)+1)
		group    errgroup.Group
		finished atomic.Int64
	)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, deb := range debs {
		parts[i] = filepath.Join(dir, strconv.Itoa(i))
		group.Go(func() error {
			b.store.progress("Unpacking "+baseName, finished.Add(1), int64(len(debs)))
			if err := ctx.Err(); err != nil {
				return err
			}
			return writeFile(parts[i], func(f *os.File) error { return unpackDeb(f, deb) })
		})
	}
	if err := group.Wait(); err != nil {
		return Layer{}, err
	}
	parts = append(parts, filepath.Join(dir, "links"), filepath.Join(dir, "settings"))
	if err := writeFile(parts[len(debs)], func(f *os.File) error { return writeLinks(f) }); err != nil {
		return Layer{}, err
	}
	if err := writeFile(parts[len(debs)+1], func(f *os.File) error { return b.writeSettings(f) }); err != nil {
		return Layer{}, err
	}
	return b.store.Put(ctx, func(w io.Writer) error { return layer.Merge(w, parts, nil) })
}

// aliases are the folders that Debian has moved to /usr, and links to from the root.
func aliases() []string {
	if runtime.GOARCH == "amd64" || runtime.GOARCH == "ppc64le" {
		return []string{"bin", "lib", "lib64", "sbin"}
	}
	return []string{"bin", "lib", "sbin"}
}

func inUsr(name string) string {
	name = path.Clean("/" + name)[1:]
	if top, _, _ := strings.Cut(name, "/"); slices.Contains(aliases(), top) {
		return "usr/" + name
	}
	return name
}

// unpackDeb writes a package's files as a tar stream, with the aliases resolved.
func unpackDeb(w io.Writer, deb string) error {
	file, err := os.Open(deb)
	if err != nil {
		return err
	}
	defer file.Close()
	data, err := apt.Data(file)
	if err != nil {
		return err
	}
	defer data.Close()
	in, out := tar.NewReader(data), tar.NewWriter(w)
	for {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return out.Close()
		} else if err != nil {
			return fmt.Errorf("read .deb: %w", err)
		}
		if header.Typeflag == tar.TypeLink {
			header.Linkname = inUsr(header.Linkname)
		}
		name := inUsr(header.Name)
		if name == "" || slices.Contains(aliases(), path.Clean(header.Name)) || excluded(name) {
			continue
		}
		if header.Name = name; strings.HasPrefix(name, "usr/share/base-passwd/") && header.Typeflag == tar.TypeReg {
			header.Name = "etc/" + strings.TrimSuffix(path.Base(name), ".master") // the guest needs passwd and group to start
		}
		if err := out.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.Copy(out, in); err != nil {
			return err
		}
	}
}

// excluded holds for all that leanOptions may leave out. Dpkg adds what it keeps of it.
func excluded(name string) bool {
	return slices.ContainsFunc([]string{"doc", "info", "lintian", "locale", "man"}, func(folder string) bool {
		return strings.HasPrefix(name, "usr/share/"+folder+"/")
	})
}

func writeLinks(w io.Writer) error {
	archive := tar.NewWriter(w)
	links := map[string]string{"usr/bin/awk": "mawk"} // until mawk registers itself
	for _, alias := range aliases() {
		links[alias] = "usr/" + alias
	}
	for name, target := range links {
		if err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777}); err != nil {
			return err
		}
	}
	return archive.Close()
}

func (b *builder) writeSettings(w io.Writer) error {
	files, err := b.index.Export()
	if err != nil {
		return err
	}
	maps.Copy(files, map[string][]byte{
		"etc/resolv.conf":                []byte("nameserver 127.0.0.1\n"),
		dpkgStatus:                       nil,
		"etc/dpkg/dpkg.cfg.d/agentbox":   []byte("force-unsafe-io\n"),
		"etc/apt/apt.conf.d/10-agentbox": []byte("Acquire::Languages \"none\";\nAPT::Keep-Downloaded-Packages \"false\";\n"),
		"usr/sbin/policy-rc.d":           []byte("#!/bin/sh\n# Installing a package starts no service.\nexit 101\n"),
	})
	return writeTar(w, files)
}
