package live

import (
	"fmt"
	"os"
	"slices"
	"testing"
)

func TestStateOfFormat1Opens(t *testing.T) {
	s := &state{dir: t.TempDir()}
	if err := os.CopyFS(s.dir, os.DirFS("testdata/v1")); err != nil {
		t.Fatal(err)
	}
	if _, err := s.load(); err != nil || s.record.Provider != "local" || !slices.Equal(s.record.Folders, s.record.Repos) || len(s.record.Repos) != 1 {
		t.Errorf("got %+v, %v", s.record, err)
	}
	if !Crashed(s.dir) {
		t.Error("it does not count as unfinished")
	}
	if notes, want := TakeNotes(s.dir), []string{"The first note.", "The second, on\ntwo lines."}; !slices.Equal(notes, want) {
		t.Errorf("got %q, want %q", notes, want)
	}
	if again := TakeNotes(s.dir); again != nil {
		t.Errorf("told %q twice", again)
	}
}

func TestASandboxCannotPileUpNotes(t *testing.T) {
	s := &state{dir: t.TempDir()}
	for i := range 4 * maxNotes {
		s.note(fmt.Sprint(i / 2))
	}
	if notes := s.takeNotes(); len(notes) != maxNotes+1 || notes[1] != "1" {
		t.Errorf("got %d notes: %.100q", len(notes), notes)
	}
	s.note("0")
	if notes := s.takeNotes(); len(notes) != 1 {
		t.Errorf("after those were taken, got %q", notes)
	}
}
