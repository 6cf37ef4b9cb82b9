package atomicfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestAWriteThatFailsLeavesTheOldFileAndNothingElse(t *testing.T) {
	dir := t.TempDir()
	name := filepath.Join(dir, "record")
	if err := Write(name, []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	err := Stream(name, 0o600, func(w io.Writer) error {
		_, _ = io.WriteString(w, "half")
		return io.ErrShortWrite
	})
	content, _ := os.ReadFile(name)
	if entries, _ := os.ReadDir(dir); !errors.Is(err, io.ErrShortWrite) || string(content) != "old" || len(entries) != 1 {
		t.Errorf("got %v, %q, %v", err, content, entries)
	}
}
