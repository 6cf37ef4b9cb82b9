package trace

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
)

// Subdir makes a folder inside the run's and returns its path. It refuses a
// name that leads out, by links too.
func (t *Trace) Subdir(name string) (string, error) {
	root, err := os.OpenRoot(t.Dir)
	if err == nil {
		defer root.Close()
		err = root.MkdirAll(name, 0o777)
	}
	if err != nil {
		return "", fault.Inputf("write in %s: %w", t.Dir, err)
	}
	return t.path(name), nil
}

// WriteFile atomically replaces a file of the run. It is as private as the
// run's folder is.
func (t *Trace) WriteFile(name string, data []byte) error {
	dir, err := t.Subdir(path.Dir(name))
	if err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(dir, path.Base(name)), data, 0o644)
}

// WriteJSON is WriteFile of v as indented JSON.
func (t *Trace) WriteJSON(name string, v any) error {
	data, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		return err
	}
	return t.WriteFile(name, append(data, '\n'))
}

// Remove deletes a file of the run, if it is there.
func (t *Trace) Remove(name string) error {
	root, err := os.OpenRoot(t.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.Remove(name); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// Rewrite stores Run and Steps as they now stand.
func (t *Trace) Rewrite() error {
	var steps bytes.Buffer
	for _, step := range t.Steps {
		if err := encodeLine(&steps, step); err != nil {
			return err
		}
	}
	if err := t.WriteFile(StepsFile, steps.Bytes()); err != nil {
		return err
	}
	return t.WriteJSON(RunFile, t.Run)
}

// ApplicationPath returns where the recorded application is, as seen from the
// current folder. A run that was moved by other means than Keep still has the
// path as it was given.
func (t *Trace) ApplicationPath() string { return t.locate(t.Application) }

// SetApplication makes the run refer to the application at a path.
func (t *Trace) SetApplication(name string) error {
	recorded, err := t.relative(name)
	if err == nil {
		t.Application = recorded
	}
	return err
}

// locate returns a path that the run has recorded, as seen from the current folder.
func (t *Trace) locate(recorded string) string {
	if base, known := t.base(); known && recorded != "" && !filepath.IsAbs(recorded) {
		return filepath.Join(base, recorded)
	}
	return recorded
}

// relative is the reverse of locate.
func (t *Trace) relative(name string) (string, error) {
	base, _ := t.base()
	base, err := resolve(base)
	if err != nil {
		return "", err
	}
	dir, err := resolve(filepath.Dir(name)) // a link to the current build stays a link
	if err != nil {
		return "", err
	}
	return filepath.Rel(base, filepath.Join(dir, filepath.Base(name)))
}

// base returns the folder that the recorded paths are relative to.
func (t *Trace) base() (dir string, known bool) {
	dir, err := resolve(t.Dir)
	if err != nil {
		return ".", false
	}
	if t.Kept {
		return dir, true
	}
	if start := filepath.Join(dir, "../../.."); filepath.Join(start, Root) == filepath.Dir(dir) {
		return start, true
	}
	return ".", false
}

func resolve(name string) (string, error) {
	abs, err := filepath.Abs(name)
	if err != nil {
		return "", fmt.Errorf("find %s: %w", name, err)
	}
	return filepath.EvalSymlinks(abs)
}
