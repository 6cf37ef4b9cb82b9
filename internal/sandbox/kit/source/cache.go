package source

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/image/layer"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/capture"
)

// The limits of a kit's folder that comes from an archive or a repository.
const (
	maxFolderBytes   = 1 << 30
	maxFolderEntries = 100_000
)

const formatVersion = 1

// A note says what a reference came to.
type note struct {
	Version int    `json:"version"`
	Pin     string `json:"pin"`
	// Schema is that of a registry's kit, or 0 for a plain image. Descriptor is a v3 kit's.
	Schema     int    `json:"schema,omitempty"`
	Descriptor string `json:"descriptor,omitempty"`
}

// noted returns the note for ref, calling look unless there is one.
func (l Loader) noted(ref string, look func() (note, error)) (n note, err error) {
	data, _ := os.ReadFile(l.notePath(ref))
	if !l.Refresh && json.Unmarshal(data, &n) == nil && n.Version == formatVersion {
		return n, nil
	}
	if n, err = look(); err != nil {
		return n, err
	}
	n.Version = formatVersion
	if err := os.MkdirAll(l.Dir, 0o700); err != nil {
		return n, err
	}
	// Independent: either note is of use without the other.
	return n, errors.Join(atomicfile.WriteJSON(l.notePath(ref), n, 0o600), atomicfile.WriteJSON(l.notePath(n.Pin), n, 0o600))
}

func (l Loader) notePath(ref string) string { return filepath.Join(l.Dir, image.Key(ref)+".json") }

// folder returns a folder with the files of a pin. If it has to, it calls
// archive for them. The folder lies beside its layer, and is pruned with it.
func (l Loader) folder(ctx context.Context, pin string, archive func(io.Writer) error) (string, error) {
	stored, err := l.Store.Layer(ctx, image.Key("kit folder", pin), func(w io.Writer) error { return archive(capture.AtMost(w, maxFolderBytes)) })
	if err != nil {
		return "", err
	}
	dir := stored.Path + ".kit"
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	r, err := layer.Open(stored.Path)
	if err != nil {
		return "", err
	}
	defer r.Close()
	partial, err := os.MkdirTemp(filepath.Dir(dir), filepath.Base(dir)+"-*")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(partial)
	if err := layer.Unpack(r, partial, layer.Options{MaxBytes: maxFolderBytes, MaxEntries: maxFolderEntries}); err != nil {
		return "", fault.Inputf("%s: %w", pin, err)
	}
	if err := os.Rename(partial, dir); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	return dir, nil
}
