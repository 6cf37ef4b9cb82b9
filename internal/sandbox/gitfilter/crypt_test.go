package gitfilter

import (
	"strings"
	"testing"
)

var keyFile = "\x00GITCRYPTKEY\x00\x00\x00\x02" + "\x00\x00\x00\x01\x00\x00\x00\x04name\x00\x00\x00\x00" +
	"\x00\x00\x00\x03\x00\x00\x00\x20" + strings.Repeat("a", 32) + "\x00\x00\x00\x05\x00\x00\x00\x40" + strings.Repeat("h", 64) + "\x00\x00\x00\x00"

func TestOnlyAWholeKeyFileIsAKey(t *testing.T) {
	for size := range len(keyFile) + 1 {
		if _, ok := parseCryptKey([]byte(keyFile[:size])); ok != (size == len(keyFile)) {
			t.Errorf("%d of %d bytes: got %v", size, len(keyFile), ok)
		}
	}
}

func FuzzParseCryptKey(f *testing.F) {
	f.Add([]byte(keyFile))
	f.Fuzz(func(t *testing.T, file []byte) {
		if key, ok := parseCryptKey(file); ok && len(key.encrypt([]byte("text"))) != 26 {
			t.Error("the key does not work")
		}
	})
}
