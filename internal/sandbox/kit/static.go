package kit

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/agentbox/agentbox/internal/wire"
)

// Where the folder of a v1 or v2 kit has files for the agent's home and for the workspace.
const (
	HomeDir      = "files/home"
	WorkspaceDir = "files/workspace"
)

const (
	maxStaticFiles = 10_000
	// maxStoredFiles bounds the files that travel in a Setup and not in a layer.
	maxStoredFiles = 8 << 20
)

// readStaticFiles sorts the files of a v1 or v2 kit. Those for the home go into
// a layer, unless they hold args: layers are shared, and values may be secret.
func (k *Kit) readStaticFiles(top value) {
	r := top.r
	if r.Folder == nil {
		return
	}
	count, room := 0, maxStoredFiles
	err := fs.WalkDir(r.Folder, "files", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case name == "files" && errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case path.Dir(name) == "files" && name != HomeDir && name != WorkspaceDir:
			k.Setup.skip(k.Name, name, "only files/home and files/workspace are copied")
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		case entry.IsDir():
			return nil
		}
		if count++; count > maxStaticFiles {
			return fmt.Errorf("files: more than %d files", maxStaticFiles)
		}
		file, err := r.readStaticFile(name)
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", name, err)
		case file == nil:
			k.HomeFiles = append(k.HomeFiles, name)
		case len(file.Content) > room:
			return fmt.Errorf("%s: the files that hold args or go to the workspace exceed %d bytes", name, maxStoredFiles)
		default:
			room -= len(file.Content)
			k.Setup.Files = append(k.Setup.Files, *file)
		}
		return nil
	})
	if err != nil {
		r.problems = append(r.problems, fmt.Errorf("%s%w", strings.TrimSuffix(r.File, path.Base(r.File)), err))
	}
}

// readStaticFile returns nil for a file that can go into a layer as it is.
func (r *reader) readStaticFile(name string) (*File, error) {
	info, err := fs.Stat(r.Folder, name)
	if err != nil || !info.Mode().IsRegular() {
		return nil, errors.New("neither a regular file nor a link to one inside the kit")
	}
	target, home := strings.CutPrefix(name, HomeDir+"/")
	if home && (len(r.Descriptor.Args) == 0 || info.Size() > maxStoredFiles) {
		return nil, nil
	}
	content, err := readFile(r.Folder, name, maxStoredFiles)
	if err != nil {
		return nil, err
	}
	if strings.Count(string(content), "kit.args.") > maxReferences {
		return nil, fmt.Errorf("more than %d references", maxReferences)
	}
	expanded, _ := Inputs{Args: r.Inputs.Args}.expand(string(content))
	file := &File{Kit: r.Name, Content: []byte(expanded), Mode: info.Mode().Perm() | 0o600, Once: true}
	switch {
	case !home: // the user's own files are never replaced
		file.Path, file.Keep = strings.TrimPrefix(name, WorkspaceDir+"/"), true
	case expanded == string(content):
		return nil, nil
	default:
		file.Path = path.Join(wire.AgentHome, target)
	}
	return file, nil
}
