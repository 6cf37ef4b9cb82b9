package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

// victim returns a folder to unpack into, and a check that the file beside it is untouched.
func victim(t *testing.T) (*os.Root, func()) {
	parent := t.TempDir()
	secret, dir := filepath.Join(parent, "secret"), filepath.Join(parent, "into")
	if err := errors.Join(os.WriteFile(secret, []byte("mine"), 0o600), os.Mkdir(dir, 0o755), os.Link(secret, dir+"/twin")); err != nil {
		t.Fatal(err)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { root.Close() })
	return root, func() {
		t.Helper()
		content, _ := os.ReadFile(secret)
		if entries, _ := os.ReadDir(parent); string(content) != "mine" || len(entries) != 2 {
			t.Errorf("the outside is now %q, %v", content, entries)
		}
	}
}

func tarOf(headers ...tar.Header) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, h := range headers {
		if h.Typeflag == 0 {
			h.Typeflag, h.Size = tar.TypeReg, 4
		}
		_ = w.WriteHeader(&h)
		_, _ = w.Write([]byte("evil"))
	}
	w.Close()
	return out.Bytes()
}

func FuzzUnpackStaysInside(f *testing.F) {
	f.Add(tarOf(tar.Header{Name: "../secret"}))
	f.Add(tarOf(tar.Header{Name: "twin"}))
	f.Add(tarOf(tar.Header{Name: "up", Typeflag: tar.TypeSymlink, Linkname: ".."}, tar.Header{Name: "up/secret"}))
	f.Add(tarOf(tar.Header{Name: "s", Typeflag: tar.TypeSymlink, Linkname: "../secret"}, tar.Header{Name: "s"}))
	f.Add(tarOf(tar.Header{Name: "h", Typeflag: tar.TypeLink, Linkname: "../secret"}, tar.Header{Name: "h"}))
	f.Fuzz(func(t *testing.T, archive []byte) {
		root, untouched := victim(t)
		_ = Unpack(root, bytes.NewReader(archive))
		untouched()
	})
}

func TestATreeSurvivesButForItsSetuidBits(t *testing.T) {
	first, _ := victim(t)
	second, _ := victim(t)
	var packed bytes.Buffer
	if err := errors.Join(
		Unpack(first, bytes.NewReader(tarOf(tar.Header{Name: "a/caf\xe9", Mode: 0o6751}, tar.Header{Name: "l", Typeflag: tar.TypeSymlink, Linkname: "/etc"}))),
		Pack(&packed, first, "."), Unpack(second, &packed),
	); err != nil {
		t.Fatal(err)
	}
	for _, root := range []*os.Root{first, second} {
		content, _ := root.ReadFile("a/caf\xe9")
		target, _ := root.Readlink("l")
		if info, err := root.Stat("a/caf\xe9"); err != nil || info.Mode() != 0o751 || string(content) != "evil" || target != "/etc" {
			t.Errorf("got %v, %q, %q, %v", info, content, target, err)
		}
	}
}
