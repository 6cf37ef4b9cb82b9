package atomicfile

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

// abandon leaves a draft, as a writer does that is killed halfway.
func abandon(t *testing.T, path string) {
	f, lock, err := newDraft(path)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := f.WriteString("half of a secret"); errors.Join(err, f.Close(), lock.Close()) != nil {
		t.Fatal(err)
	}
}

func TestTheNextWriteOrRemovalClearsUpAfterAKilledWriter(t *testing.T) {
	dir := t.TempDir()
	name := filepath.Join(dir, "record")
	abandon(t, name)
	err := Write(name, []byte("new"), 0o600)
	content, _ := os.ReadFile(name)
	if entries, _ := os.ReadDir(dir); err != nil || string(content) != "new" || len(entries) != 1 {
		t.Errorf("after a write: %v, %q, %v", err, content, entries)
	}
	for _, want := range []error{nil, fs.ErrNotExist} {
		abandon(t, name)
		err = Remove(name)
		if entries, _ := os.ReadDir(dir); !errors.Is(err, want) || len(entries) != 0 {
			t.Errorf("after a removal: %v, %v", err, entries)
		}
	}
}

func TestALinkInTheDraftsPlaceIsNotWrittenThrough(t *testing.T) {
	for _, link := range []func(string, string) error{os.Symlink, os.Link} {
		dir := t.TempDir()
		name, other := filepath.Join(dir, "record"), filepath.Join(dir, "other")
		if err := errors.Join(Write(other, []byte("other"), 0o600), link(other, draftName(name))); err != nil {
			t.Fatal(err)
		}
		err := Write(name, []byte("new"), 0o600)
		if content, _ := os.ReadFile(other); string(content) != "other" {
			t.Errorf("the other file has %q, after %v", content, err)
		}
	}
}

func TestWritersOfOneFileNeverMix(t *testing.T) {
	name := filepath.Join(t.TempDir(), "record")
	var writers sync.WaitGroup
	for i := range byte(8) {
		writers.Go(func() {
			for range 100 {
				err := WriteUnsynced(name, bytes.Repeat([]byte{i}, 5000), 0o600)
				if content, _ := os.ReadFile(name); err != nil || len(content) != 5000 || bytes.Count(content, content[:1]) != 5000 {
					t.Errorf("got %v and %d bytes", err, len(content))
					return
				}
			}
		})
	}
	writers.Wait()
}
