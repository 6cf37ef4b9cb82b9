// Package image makes and keeps the file systems that sandboxes start from.
//
// A Store holds layers, named by their content, and records that say which
// layers a recipe or a registry's image came to. Any number of processes may
// share one. Nothing from an image or a package ever runs on the host: the steps
// that execute code run in a Sandbox that the caller supplies.
package image

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image/imagestore"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/filelock"
)

const formatVersion = 1

// The folders of a store.
const (
	layersDir  = "layers"  // HEX, and beside it HEX.*: its lock and what was derived from it
	recordsDir = "records" // a record for each key
	keptDir    = "kept"    // a record for each sandbox that outlives its maker
	scratchDir = "tmp"
	aptDir     = "apt"
)

// The types that a pool uses too are declared where it can import them.
type (
	Layer   = imagestore.Layer
	Recipe  = imagestore.Recipe
	Sandbox = imagestore.Sandbox
	Borrow  = imagestore.Borrow
	Step    = imagestore.Step
)

// An Image is a file system and the way to use it.
type Image struct {
	Layers      []Layer           `json:"-"`             // lowest first
	Pin         string            `json:"pin,omitempty"` // repository@digest, if it was pulled
	Config      Config            `json:"config,omitzero"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

type record struct {
	Version int      `json:"version"`
	Digests []string `json:"layers"`
	Image
}

// Progress is told of slow work. Total is 0 if it is not known, and a step ends
// when the next begins or with an empty one. Calls may come from several goroutines.
type Progress func(step string, done, total int64)

// A Store is a folder of images. Every layer it returns is safe from pruning,
// by any process, until Close. It is safe for concurrent use.
type Store struct {
	dir      string
	progress Progress

	mu   sync.Mutex
	held map[string]*os.File // by digest
}

// NewStore returns the store in dir, which is made when first needed. Progress may be nil.
func NewStore(dir string, progress Progress) *Store {
	if progress == nil {
		progress = func(string, int64, int64) {}
	}
	return &Store{dir: dir, progress: progress, held: map[string]*os.File{}}
}

// Close lets go of the layers the store has returned.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, lock := range s.held {
		lock.Close()
	}
	clear(s.held)
}

// Key makes one cache key of several parts.
func Key(parts ...string) string {
	hash := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// Chain is the part of a key that stands for the layers something is built on.
func Chain(layers []Layer) string { return Key(digests(layers)...) }

// Paths returns where the layers are stored.
func Paths(layers []Layer) []string {
	paths := make([]string, len(layers))
	for i, l := range layers {
		paths[i] = l.Path
	}
	return paths
}

func digests(layers []Layer) []string {
	all := make([]string, len(layers))
	for i, l := range layers {
		all[i] = l.Digest
	}
	return all
}

// Layer returns the layer cached under key. If there is none, write makes its
// tar stream, while other callers with the same key wait.
func (s *Store) Layer(ctx context.Context, key string, write func(io.Writer) error) (Layer, error) {
	image, err := s.cached(ctx, Key("layer", key), func() (Image, error) {
		l, err := s.Put(ctx, write)
		return Image{Layers: []Layer{l}}, err
	})
	if err != nil {
		return Layer{}, err
	}
	return image.Layers[0], nil
}

func (s *Store) cached(ctx context.Context, key string, build func() (Image, error)) (Image, error) {
	if image, err := s.load(ctx, key); !errors.Is(err, fs.ErrNotExist) {
		return image, err
	}
	if err := s.prepare(); err != nil {
		return Image{}, err
	}
	defer s.progress("", 0, 0)
	path := filepath.Join(s.dir, scratchDir, key+".lock")
	lock, err := filelock.TryLock(path)
	if errors.Is(err, filelock.ErrHeld) {
		s.progress("Waiting for another build of this image", 0, 0)
		lock, err = filelock.Lock(ctx, path)
	}
	if err != nil {
		return Image{}, err
	}
	defer lock.Close()
	defer os.Remove(path)
	if image, err := s.load(ctx, key); !errors.Is(err, fs.ErrNotExist) {
		return image, err
	}
	image, err := build()
	if err != nil {
		return Image{}, err
	}
	return image, writeRecord(s.recordPath(key), image)
}

// load fails with fs.ErrNotExist unless the record and all its layers are there.
func (s *Store) load(ctx context.Context, key string) (Image, error) {
	r, used, err := readRecord(s.recordPath(key))
	if err != nil {
		return Image{}, err
	}
	if time.Since(used) > time.Hour { // often enough for Prune, and most starts write nothing
		_ = os.Chtimes(s.recordPath(key), time.Time{}, time.Now())
	}
	for _, digest := range r.Digests {
		l, err := s.Open(ctx, digest)
		if err != nil {
			return Image{}, err
		}
		r.Layers = append(r.Layers, l)
	}
	return r.Image, nil
}

func (s *Store) recordPath(key string) string { return filepath.Join(s.dir, recordsDir, key+".json") }

func (s *Store) prepare() error {
	for _, name := range []string{layersDir, recordsDir, keptDir, scratchDir, aptDir} {
		if err := os.MkdirAll(filepath.Join(s.dir, name), 0o700); err != nil {
			return fault.Hint(fmt.Errorf("make the image store: %w", err), "set AGENTBOX_IMAGES to a folder you can write")
		}
	}
	return nil
}

func writeRecord(path string, image Image) error {
	return atomicfile.WriteJSON(path, record{formatVersion, digests(image.Layers), image}, 0o600)
}

// readRecord also returns when the record was last used. A damaged one counts as missing.
func readRecord(path string) (r record, used time.Time, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return r, used, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return r, used, err
	}
	err = json.Unmarshal(data, &r)
	if r.Version > formatVersion {
		return r, used, fault.Hint(fmt.Errorf("read %s: its format, %d, is newer than this agentbox", path, r.Version), "upgrade agentbox")
	}
	if err != nil || r.Version != formatVersion {
		return r, used, fmt.Errorf("read %s: it is damaged: %w", path, fs.ErrNotExist)
	}
	return r, info.ModTime(), nil
}

func (s *Store) layerPath(digest string) (string, error) {
	name, ok := strings.CutPrefix(digest, "sha256:")
	if sum, err := hex.DecodeString(name); !ok || err != nil || len(sum) != sha256.Size {
		return "", fmt.Errorf("%.100q is not a SHA-256 digest", digest)
	}
	return filepath.Join(s.dir, layersDir, name), nil
}
