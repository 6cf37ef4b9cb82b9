package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"
)

func openTemp(t *testing.T) *os.Root {
	root, err := os.OpenRoot(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { root.Close() })
	return root
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return data
}

func TestAnArchiveThatIsCutAnywhereFailsAndLeavesEachFileWhole(t *testing.T) {
	files := map[string][]byte{"small": noise(700), "large": noise(bufferSize + 700)}
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, name := range []string{"small", "large"} {
		_ = w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(files[name]))})
		_, _ = w.Write(files[name])
	}
	w.Close()
	for cut := 0; cut <= packed.Len(); cut += 256 {
		if cut > 4096 && cut < packed.Len()-4096 {
			continue
		}
		root := openTemp(t)
		if err := errors.Join(root.WriteFile("small", []byte("old"), 0o644), root.WriteFile("large", []byte("old"), 0o644)); err != nil {
			t.Fatal(err)
		}
		err := Unpack(root, bytes.NewReader(packed.Bytes()[:cut]))
		if (err == nil) != (cut == packed.Len()) {
			t.Errorf("%d of %d bytes gave %v", cut, packed.Len(), err)
		}
		for name, want := range files {
			if got, _ := root.ReadFile(name); !bytes.Equal(got, want) && (err == nil || string(got) != "old") {
				t.Errorf("cut at %d, %s has %d bytes", cut, name, len(got))
			}
		}
		if entries, _ := fs.ReadDir(root.FS(), "."); len(entries) != 2 {
			t.Errorf("cut at %d, the folder has %v", cut, entries)
		}
	}
}

func TestALinkThatCannotBeMadeLeavesTheOldFile(t *testing.T) {
	root := openTemp(t)
	if err := errors.Join(root.WriteFile("file", []byte("old"), 0o644), root.Mkdir("folder", 0o755)); err != nil {
		t.Fatal(err)
	}
	err := Unpack(root, bytes.NewReader(tarOf(tar.Header{Name: "file", Typeflag: tar.TypeLink, Linkname: "folder"})))
	if got, _ := root.ReadFile("file"); err == nil || string(got) != "old" {
		t.Errorf("the file has %q, after %v", got, err)
	}
}

// That is how it goes on a file system or a kernel that cannot link a file without a name.
func TestADraftThatCannotBeLinkedIsCopied(t *testing.T) {
	root, want := openTemp(t), noise(9<<20+1)
	d, err := newDraft(root, "file", 0o644)
	if err != nil {
		t.Fatal(err)
	}
	defer d.discard()
	d.file.Close()
	if d.file, err = root.Create("unnamed"); err == nil {
		err = root.Remove("unnamed")
	}
	if err == nil {
		err = d.fill(bytes.NewReader(want))
	}
	if err == nil {
		err = d.publish(false, time.Time{}, nil)
	}
	if got, _ := root.ReadFile("file"); err != nil || !bytes.Equal(got, want) {
		t.Errorf("the file has %d bytes: %v", len(got), err)
	}
}

func TestAFileWithTwoNamesKeepsThemWhateverItsNewLength(t *testing.T) {
	root := openTemp(t)
	if err := errors.Join(root.WriteFile("one", nil, 0o644), root.Link("one", "two")); err != nil {
		t.Fatal(err)
	}
	for _, size := range []int{5, 9<<20 + 1, 5 << 20, 0} {
		err := Overwrite(root, "one", bytes.NewReader(noise(size)), 0o600)
		cut, w := io.Pipe()
		w.CloseWithError(io.ErrUnexpectedEOF)
		if Overwrite(root, "one", io.MultiReader(strings.NewReader("part"), cut), 0o600) == nil {
			t.Error("a stream that was cut passed for a whole one")
		}
		if got, _ := root.ReadFile("two"); err != nil || !bytes.Equal(got, noise(size)) {
			t.Errorf("of %d bytes, the other name has %d: %v", size, len(got), err)
		}
	}
}
