package textfile

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"
)

func TestEveryWayOfSavingGivesTheSameText(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		var text string
		for range r.IntN(12) {
			text += []string{"a", " ", "\n", "é", "日本", "🙂"}[r.IntN(6)]
		}
		saved := "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")
		little, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(saved)))
		big, _ := binary.Append(nil, binary.BigEndian, utf16.Encode([]rune(saved)))
		for _, raw := range [][]byte{[]byte(text), []byte(saved), little, big, []byte(strings.ReplaceAll(text, "\n", "\r"))} {
			if got, err := Decode(raw); err != nil || string(got) != text {
				t.Fatalf("%q became %q, %v; want %q", raw, got, err, text)
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("\xff\xfea\x00\r\x00"))
	f.Fuzz(func(t *testing.T, raw []byte) {
		if text, err := Decode(raw); err == nil && (!utf8.Valid(text) || bytes.Contains(text, []byte("\r"))) {
			t.Errorf("%q became %q", raw, text)
		}
	})
}

func TestReadNamesWhatItRefuses(t *testing.T) {
	name := filepath.Join(t.TempDir(), "notes")
	for content, want := range map[string]string{"ok\ncaf\xe9": "line 2", "\ufeff\ncaf\xe9": "line 2", "a\x00b\x00": "line 1", "0123456789+": "limit", "0123456789": ""} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := Read(name, 10)
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), name)) {
			t.Errorf("%q gave %v, want %q", content, err, want)
		}
	}
}
