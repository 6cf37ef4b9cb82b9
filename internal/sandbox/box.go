// Package sandbox stores the sandboxes that have a name: what each was made from,
// so that it can be booted again. Running one is package supervisor's job.
package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/filelock"
)

// ErrNotFound means that no sandbox has the name.
var ErrNotFound = errors.New("there is no sandbox")

// A Box is the place of a named sandbox, which may not exist.
type Box struct {
	Name string
	Dirs home.Dirs
}

// Named returns the place of the sandbox with this name.
func Named(name string) (Box, error) {
	dirs, err := home.Find()
	return Box{name, dirs}, errors.Join(err, home.CheckName(name))
}

// All returns the sandboxes in order of name, those that a crash left unfinished included.
func All() ([]Box, error) {
	dirs, err := home.Find()
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(Box{Dirs: dirs}.Path(""))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var boxes []Box
	for _, entry := range entries {
		if entry.IsDir() && home.CheckName(entry.Name()) == nil {
			boxes = append(boxes, Box{entry.Name(), dirs})
		}
	}
	return boxes, nil
}

// Path returns the name of a file in the sandbox's folder.
func (b Box) Path(name string) string { return filepath.Join(b.Dirs.State, "sandboxes", b.Name, name) }

// CloneDir is where the sandbox's clone is, if it has one.
func (b Box) CloneDir() string { return b.Path("clone") }

// Exists reports whether there is anything of the sandbox.
func (b Box) Exists() bool {
	_, err := os.Stat(b.Path(""))
	return err == nil
}

// Lock keeps others from creating, booting or removing the sandbox. With create,
// it makes the sandbox's folder if need be.
func (b Box) Lock(ctx context.Context, create bool) (*os.File, error) {
	for {
		if create {
			if err := os.MkdirAll(b.Path(""), 0o700); err != nil {
				return nil, err
			}
		}
		lock, err := filelock.Lock(ctx, b.Path("lock"))
		if !errors.Is(err, fs.ErrNotExist) {
			return lock, err
		} else if !create {
			return nil, b.notFound()
		}
	}
}

// Load reads the record.
func (b Box) Load() (*Record, error) {
	data, err := os.ReadFile(b.Path("sandbox.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, b.notFound()
	}
	var r Record
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	switch {
	case r.Version > recordFormat:
		return nil, fault.Hint(fmt.Errorf("read sandbox %s: format %d is newer than this program", b.Name, r.Version), "upgrade agentbox")
	case err == nil && r.Plan == nil:
		err = errors.New("it names no workload")
	case err == nil:
		return &r, nil
	}
	return nil, fault.Hint(fmt.Errorf("read %s: %w", b.Path("sandbox.json"), err), "remove the sandbox: agentbox rm "+b.Name)
}

// Save stores the first record. The caller holds the lock.
func (b Box) Save(r *Record) error {
	r.Version = recordFormat
	return atomicfile.WriteJSON(b.Path("sandbox.json"), r, 0o600)
}

// Update changes the record, unless change fails, and returns it.
func (b Box) Update(ctx context.Context, change func(*Record) error) (*Record, error) {
	lock, err := filelock.Lock(ctx, b.Path("sandbox.json.lock"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, b.notFound()
	} else if err != nil {
		return nil, err
	}
	defer lock.Close()
	r, err := b.Load()
	if err == nil {
		err = change(r)
	}
	if err != nil {
		return nil, err
	}
	return r, b.Save(r)
}

func (b Box) notFound() error {
	return fault.Hint(fault.Inputf("%w named %s", ErrNotFound, b.Name), "`agentbox ls` lists those there are")
}
