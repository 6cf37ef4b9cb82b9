package image

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/backend/idrange"
	"github.com/agentbox/agentbox/internal/backend/owners"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/filelock"
)

// Keep saves layers from pruning until Forget is called with the same id. It is
// for a sandbox that outlives the Store that returned them.
func (s *Store) Keep(id string, layers []Layer) error {
	if err := s.prepare(); err != nil {
		return err
	}
	return writeRecord(s.keptPath(id), Image{Layers: layers})
}

// Forget undoes Keep. It may be repeated.
func (s *Store) Forget(id string) error {
	if err := atomicfile.Remove(s.keptPath(id)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (s *Store) keptPath(id string) string { return filepath.Join(s.dir, keptDir, Key(id)+".json") }

// Pruned says what Prune removed.
type Pruned struct {
	Layers int   `json:"layers"`
	Bytes  int64 `json:"bytes"`
}

// Prune removes the layers and downloads that nothing has used for the time
// given. It never removes a layer that is kept, or held by an open Store.
func (s *Store) Prune(unused time.Duration) (Pruned, error) {
	var pruned Pruned
	s.clearScratch()
	cutoff := time.Now().Add(-unused)
	// Independent: each prunes a folder of its own.
	err := errors.Join(s.pruneLayers(cutoff, &pruned), s.pruneDownloads(cutoff, &pruned))
	if err != nil {
		err = fmt.Errorf("prune images: %w", err)
	}
	return pruned, err
}

func (s *Store) pruneLayers(cutoff time.Time, pruned *Pruned) error {
	files := map[string][]string{} // by layer: the archive, then what was derived from it
	for _, path := range s.list(layersDir) {
		if name, suffix, _ := strings.Cut(filepath.Base(path), "."); name != "" && suffix != "lock" {
			files[name] = append(files[name], path)
		}
	}
	for _, path := range s.list(recordsDir) {
		if r, used, err := readRecord(path); err == nil && used.After(cutoff) {
			r.spare(files)
		}
	}
	locks := map[string]*os.File{}
	for name := range files {
		if lock, err := filelock.TryLock(filepath.Join(s.dir, layersDir, name+".lock")); err == nil {
			defer lock.Close()
			locks[name] = lock
		}
	}
	// Keep is called by a holder, so only now can no more be said about these layers.
	for _, path := range s.list(keptDir) {
		r, _, err := readRecord(path)
		if _, statErr := os.Stat(path); err != nil && statErr == nil && filepath.Ext(path) == ".json" {
			return err
		}
		r.spare(files)
	}
	for name, lock := range locks {
		if files[name] == nil {
			continue
		}
		if err := s.discard(files[name], pruned); err != nil {
			return err
		}
		os.Remove(lock.Name())
		pruned.Layers++
	}
	for _, path := range s.list(recordsDir) {
		if r, _, err := readRecord(path); err == nil && slices.ContainsFunc(r.Digests, s.missing) {
			os.Remove(path)
		}
	}
	return nil
}

func (r record) spare(files map[string][]string) {
	for _, digest := range r.Digests {
		delete(files, strings.TrimPrefix(digest, "sha256:"))
	}
}

func (s *Store) missing(digest string) bool {
	path, _ := s.layerPath(digest)
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func (s *Store) pruneDownloads(cutoff time.Time, pruned *Pruned) error {
	lock, err := filelock.TryLock(filepath.Join(s.dir, aptDir+".lock"))
	if err != nil {
		return nil // a build is using them, or there is no store
	}
	defer lock.Close()
	return s.discard(slices.DeleteFunc(s.list(aptDir), func(path string) bool {
		info, err := os.Stat(path)
		return err != nil || info.ModTime().After(cutoff)
	}), pruned)
}

// discard moves paths away before it deletes them, so that an interruption
// leaves no half of an unpacked layer to be taken for the whole.
func (s *Store) discard(paths []string, pruned *Pruned) error {
	dir, done, err := s.Scratch()
	if err != nil {
		return err
	}
	defer done()
	for _, path := range paths {
		if err := os.Rename(path, filepath.Join(dir, filepath.Base(path))); err != nil {
			return err
		}
	}
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error { // it counts what it can read
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				pruned.Bytes += info.Size()
			}
		}
		return nil
	})
	return removeScratch(dir)
}

// removeScratch deletes a folder in which an unpacked layer's other users may own files.
func removeScratch(dir string) error {
	program, _ := home.Program("agentbox-guest") // only the local provider unpacks such layers, and it has one
	return owners.Remove(context.Background(), idrange.Helper{Program: program}, dir)
}

func (s *Store) clearScratch() {
	for _, path := range s.list(scratchDir) {
		dir, isLock := strings.CutSuffix(path, ".lock")
		if !isLock {
			continue
		}
		if lock, err := filelock.TryLock(path); err == nil {
			if removeScratch(dir) == nil {
				os.Remove(path)
			}
			lock.Close()
		}
	}
}

// list returns the paths in one of the store's folders, in order.
func (s *Store) list(folder string) (paths []string) {
	entries, _ := os.ReadDir(filepath.Join(s.dir, folder))
	for _, entry := range entries {
		paths = append(paths, filepath.Join(s.dir, folder, entry.Name()))
	}
	return paths
}
