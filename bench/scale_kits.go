//go:build linux

package main

import (
	"archive/zip"
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"

	"github.com/agentbox/agentbox/internal/sys/removeall"
)

// The descriptors of two kits that bring the same files.
const (
	staticKit  = "schemaVersion: \"2\"\nkind: mixin\nname: static\n"
	copyingKit = "schemaVersion: \"3\"\nkind: mixin\nbuild: |\n  FROM scratch\n  COPY files/home/* /opt/\n"
)

func (b *bench) scaleKits() error {
	sizes := b.sizes(300)
	for _, n := range sizes {
		dir := b.place("kit", n)
		if err := writeFile(dir+"/spec.yaml", staticKit); err != nil {
			return err
		}
		if err := writeFile(dir+"/copying.yaml", copyingKit); err != nil {
			return err
		}
		for i := range n {
			if err := writeFile(fmt.Sprintf("%s/files/home/folder%d/file%d", dir, i/2, i), rand.Text()); err != nil {
				return err
			}
		}
		if err := zipFolder(dir); err != nil {
			return err
		}
	}
	// Each size has a cache of its own, which can be emptied.
	pull := func(kit string, cached bool) func(int) contender {
		return func(n int) contender {
			cache := b.place("cache", n)
			c := contender{do: b.command("env", "AGENTBOX_IMAGES="+cache, b.program, "kit", "pull", b.place("kit", n)+kit)}
			if !cached {
				c.after = func() error { return removeall.Tree(cache) }
			}
			return c
		}
	}
	// Independent measurements.
	return errors.Join(
		b.tenfold("`kit validate`, by files", sizes, 5, b.inPlace("kit", "kit", "validate", "./spec.yaml")),
		b.tenfold("`kit pull` that unpacks a ZIP file, by files", sizes, 3, pull(".zip", false)),
		b.tenfold("`kit pull` that builds a Dockerfile, by files", sizes, 3, pull("/copying.yaml", false)),
		b.tenfold("`kit pull` that finds it built, by files", sizes, 5, pull("/copying.yaml", true)))
}

// zipFolder writes dir.zip.
func zipFolder(dir string) error {
	var zipped bytes.Buffer
	w := zip.NewWriter(&zipped)
	if err := errors.Join(w.AddFS(os.DirFS(dir)), w.Close()); err != nil {
		return err
	}
	return writeFile(dir+".zip", zipped.String())
}
