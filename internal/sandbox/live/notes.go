package live

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"

	"github.com/agentbox/agentbox/internal/sys/filelock"
)

// lockNotes opens the file of notes in dir. It is removed under its lock, when they are taken.
func lockNotes(dir string) (*os.File, error) {
	return filelock.Lock(context.Background(), filepath.Join(dir, notesFile))
}

func appendNote(dir, note string) error {
	file, err := lockNotes(dir)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Seek(0, io.SeekEnd); err != nil {
		return err
	}
	return json.NewEncoder(file).Encode(note)
}

// TakeNotes is [Folders.Notes] for the folders whose state is in dir, from any process.
func TakeNotes(dir string) (notes []string) {
	if _, err := os.Lstat(filepath.Join(dir, notesFile)); err != nil {
		return nil
	}
	file, err := lockNotes(dir)
	if err != nil {
		return nil // they wait for the next command
	}
	defer file.Close()
	defer os.Remove(file.Name())
	for lines := json.NewDecoder(file); ; {
		var note string
		if lines.Decode(&note) != nil {
			return notes
		}
		notes = append(notes, note)
	}
}
