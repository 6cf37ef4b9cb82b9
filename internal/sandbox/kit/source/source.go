// Package source finds the kit that a reference names: built in, in a folder or
// a ZIP file, in a git repository or in a registry. What it fetches it pins and
// keeps, so that the same reference needs no network again.
package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
	"github.com/agentbox/agentbox/internal/sandbox/kit/builtin"
)

// A Source is a kit that was found. Close it when done with its files.
type Source struct {
	*kit.Descriptor
	// Ref is the reference in one spelling, and ID is Ref without a version.
	Ref, ID string
	// Pin is a reference to this very content. A folder and a built-in kit have none.
	Pin string
	// Image says that Pin is an image to pull, and Plain that it is only that and no kit.
	Image, Plain bool

	folder io.Closer
}

// Close lets go of the kit's folder.
func (s *Source) Close() {
	if s.folder != nil {
		s.folder.Close()
	}
}

// A Loader loads kits through a cache.
type Loader struct {
	Store *image.Store
	// Dir is where it notes what references came to.
	Dir string
	// Refresh asks again where a tag or a branch points.
	Refresh bool
}

// Load returns the kit that ref names.
func (l Loader) Load(ctx context.Context, ref string) (*Source, error) {
	ref = strings.TrimSpace(ref)
	path, local := strings.CutPrefix(ref, "file://")
	switch {
	case strings.HasPrefix(ref, "git+"):
		return l.loadGit(ctx, ref)
	case local || isPath(ref):
		return l.loadPath(ctx, path)
	case strings.Contains(ref, "://") && !strings.HasPrefix(ref, "oci://"):
		return nil, fault.Hint(fault.Inputf("%s is not a kit's reference", withoutUser(ref)), "a git repository is written git+https://HOST/REPO.git#dir=FOLDER&ref=REF")
	case strings.ContainsAny(ref, "/:@"):
		return l.loadRegistry(ctx, strings.TrimPrefix(ref, "oci://"))
	}
	return loadBuiltin(ref)
}

// IsLocal reports whether ref names files on this machine.
func IsLocal(ref string) bool {
	ref = strings.TrimSpace(ref)
	return strings.HasPrefix(strings.ToLower(strings.TrimPrefix(ref, "git+")), "file:") || isPath(ref)
}

func isPath(ref string) bool {
	if strings.HasPrefix(ref, ".") || filepath.IsAbs(ref) || strings.HasSuffix(ref, "/") {
		return true
	}
	// A bare word is never a folder, so that no folder can stand in for a built-in kit.
	if !strings.ContainsAny(ref, "/.") || strings.ContainsAny(ref, ":@") {
		return false
	}
	_, err := os.Stat(ref)
	return err == nil
}

func loadBuiltin(name string) (*Source, error) {
	folder, ok := builtin.Open(name)
	if !ok {
		hint := "the built-in kits are " + strings.Join(builtin.Names(), ", ") + "; write a folder as ./NAME and an image as NAME:TAG"
		if _, err := os.Stat(name); err == nil {
			hint = "for the folder here, write ./" + name
		}
		return nil, fault.Hint(fault.Inputf("there is no built-in kit named %.100q", name), hint)
	}
	d, err := kit.Open(kit.Origin{Name: name, File: "(built in)", Folder: folder}, name+".yaml")
	return &Source{Descriptor: d, Ref: name, ID: name}, err
}

func (l Loader) loadPath(ctx context.Context, path string) (*Source, error) {
	abs, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(abs)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Inputf("there is no kit at %s", path)
	} else if err != nil {
		return nil, fault.Input(err)
	}
	s := &Source{Ref: abs, ID: abs}
	switch {
	case info.IsDir():
		return s, s.open(abs, kit.Origin{Name: filepath.Base(abs), File: path}, "")
	case info.Mode().IsRegular() && strings.EqualFold(filepath.Ext(abs), ".zip"):
		return s, l.openZipFile(ctx, s, path)
	}
	return s, s.open(filepath.Dir(abs), kit.Origin{Name: filepath.Base(filepath.Dir(abs)), File: filepath.Dir(path)}, filepath.Base(abs))
}

// open reads the descriptor in a folder, out of which no link can then lead.
func (s *Source) open(dir string, origin kit.Origin, file string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return fault.Input(fmt.Errorf("open kit: %w", err))
	}
	origin.Folder = root.FS()
	if s.Descriptor, err = kit.Open(origin, file); err != nil {
		root.Close()
		return err
	}
	s.folder = root
	return nil
}
