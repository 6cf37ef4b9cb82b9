package layer_test

import (
	"archive/tar"
	"bytes"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/image/layer"
	"github.com/agentbox/agentbox/internal/image/layer/layertest"
)

func TestUnpackMakesALowerFolder(t *testing.T) {
	dir := t.TempDir()
	archive := layertest.Tar(t, "a/b/file=text", "a/link=>a/b/file", "a/symlink->/etc", ".wh.gone", "c/.wh..wh..opq")
	if err := layer.Unpack(bytes.NewReader(archive), dir, layer.Options{}); err != nil {
		t.Fatal(err)
	}
	if text, err := os.ReadFile(dir + "/a/link"); string(text) != "text" {
		t.Errorf("hard link reads %q, %v", text, err)
	}
	if target, err := os.Readlink(dir + "/a/symlink"); target != "/etc" {
		t.Errorf("symlink points at %q, %v", target, err)
	}
	if info, err := os.Lstat(dir + "/gone"); err != nil || info.Mode()&fs.ModeCharDevice == 0 {
		t.Errorf("whiteout is %v, %v", info, err)
	}
	if _, err := unix.Getxattr(dir+"/c", "user.overlay.opaque", make([]byte, 1)); err != nil {
		t.Errorf("folder is not opaque: %v", err)
	}
}

func TestUnpackDropsSetuidAndDevices(t *testing.T) {
	var archive bytes.Buffer
	w, dir := tar.NewWriter(&archive), t.TempDir()
	for _, h := range []*tar.Header{{Name: "su", Mode: 0o6755}, {Name: "null", Typeflag: tar.TypeChar, Devmajor: 1, Devminor: 3}} {
		if err := w.WriteHeader(h); err != nil {
			t.Fatal(err)
		}
	}
	if err := layer.Unpack(&archive, dir, layer.Options{}); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(dir + "/su"); err != nil || info.Mode() != 0o755 {
		t.Errorf("su is %v, %v", info, err)
	}
	if _, err := os.Lstat(dir + "/null"); err == nil {
		t.Error("a device was made")
	}
}

func TestUnpackKeepsToItsLimits(t *testing.T) {
	archive := layertest.Tar(t, "a=123", "b=456")
	for options, fits := range map[layer.Options]bool{{MaxBytes: 6, MaxEntries: 2}: true, {MaxBytes: 5}: false, {MaxEntries: 1}: false} {
		if err := layer.Unpack(bytes.NewReader(archive), t.TempDir(), options); (err == nil) != fits {
			t.Errorf("%+v: %v", options, err)
		}
	}
}

// checkConfined unpacks and merges an archive beside a file that must stay as it is.
func checkConfined(t *testing.T, archive func(outside string) []byte) {
	outside := t.TempDir()
	dir, canary := filepath.Join(outside, "a"), filepath.Join(outside, "b")
	data, saved := archive(outside), filepath.Join(t.TempDir(), "layer")
	for _, err := range []error{os.Mkdir(dir, 0o700), os.WriteFile(canary, []byte("canary"), 0o600), os.WriteFile(saved, data, 0o600)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	_ = layer.Unpack(bytes.NewReader(data), dir, layer.Options{MaxBytes: 1 << 20})
	var stat unix.Stat_t
	text, _ := os.ReadFile(canary)
	entries, _ := os.ReadDir(outside)
	if err := unix.Lstat(canary, &stat); err != nil || string(text) != "canary" || stat.Nlink != 1 || stat.Mode&0o777 != 0o600 || len(entries) != 2 {
		t.Fatalf("%q reached outside", layertest.Entries(t, bytes.NewReader(data)))
	}
	_ = layer.Merge(io.Discard, []string{saved, saved}, func(h *tar.Header) bool {
		if !filepath.IsLocal(h.Name) {
			t.Errorf("merged %q", h.Name)
		}
		return h.Size < 1<<20
	})
}

func TestNoArchiveReachesOutside(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	for range 300 {
		checkConfined(t, func(outside string) []byte {
			var entries []string
			for range 4 {
				name := pick("a", "a", "a/b", "a/c", "a/.wh.b", "b", "../b", "a/.wh...")
				target := pick("..", "../b", outside, outside+"/b", "a/b")
				entries = append(entries, name+pick("/", "=x", "->"+target, "->"+target, "=>"+target))
			}
			return layertest.Tar(t, entries...)
		})
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add(layertest.Tar(f, strings.Fields("a->.. a/b=x c=>../b .wh.d")...))
	f.Fuzz(func(t *testing.T, data []byte) { checkConfined(t, func(string) []byte { return data }) })
}
