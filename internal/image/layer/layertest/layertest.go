// Package layertest writes and reads small layers for tests, in a notation of
// one entry a string: "dir/", "file=content", "symlink->target" or "hardlink=>target".
package layertest

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
)

// Tar returns an archive of the entries, in their order.
func Tar(t testing.TB, entries ...string) []byte {
	t.Helper()
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, entry := range entries {
		header, content := &tar.Header{Typeflag: tar.TypeDir, Name: entry, Mode: 0o755}, ""
		if name, target, ok := strings.Cut(entry, "->"); ok && !strings.Contains(name, "=") {
			header.Typeflag, header.Name, header.Linkname = tar.TypeSymlink, name, target
		} else if name, target, ok := strings.Cut(entry, "=>"); ok && !strings.Contains(name, "=") {
			header.Typeflag, header.Name, header.Linkname = tar.TypeLink, name, target
		} else if !strings.HasSuffix(entry, "/") {
			header.Name, content, _ = strings.Cut(entry, "=")
			header.Typeflag, header.Size = tar.TypeReg, int64(len(content))
		}
		if err := archive.WriteHeader(header); err != nil {
			t.Fatal(err)
		}
		if _, err := io.WriteString(archive, content); err != nil {
			t.Fatal(err)
		}
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// Entries returns an archive's entries, sorted.
func Entries(t testing.TB, r io.Reader) (entries []string) {
	t.Helper()
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			slices.Sort(entries)
			return entries
		} else if err != nil {
			t.Fatal(err)
		}
		content, err := io.ReadAll(archive)
		if err != nil {
			t.Fatal(err)
		}
		mark := map[byte]string{tar.TypeDir: "/", tar.TypeSymlink: "->", tar.TypeLink: "=>", tar.TypeReg: "="}[header.Typeflag]
		entries = append(entries, strings.TrimSuffix(header.Name, "/")+mark+header.Linkname+string(content))
	}
}
