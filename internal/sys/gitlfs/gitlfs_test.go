package gitlfs

import (
	"bytes"
	"math/rand/v2"
	"path/filepath"
	"testing"
)

func TestAPointerIsReadBackAndNothingMayComeWithIt(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for size := range 200 {
		content := make([]byte, size)
		_, _ = random.Read(content)
		pointer, _ := PointerTo(bytes.NewReader(content))
		if got, ok := ParsePointer([]byte(pointer.String())); !ok || got != pointer || got.Size != int64(size) {
			t.Fatalf("%q is read as %v", pointer, got)
		}
		at := size % (len(pointer.String()) + 1)
		padded := pointer.String()[:at] + "SECRET\n" + pointer.String()[at:]
		if _, ok := ParsePointer([]byte(padded)); ok {
			t.Fatalf("%q is taken for a pointer", padded)
		}
	}
}

func FuzzParsePointer(f *testing.F) {
	pointer, _ := PointerTo(bytes.NewReader(nil))
	f.Add([]byte(pointer.String()))
	f.Fuzz(func(t *testing.T, content []byte) {
		if pointer, ok := ParsePointer(content); ok {
			if again, _ := ParsePointer([]byte(pointer.String())); again != pointer || !filepath.IsLocal(pointer.Path()) {
				t.Errorf("%q is read as %v", content, pointer)
			}
		}
	})
}
