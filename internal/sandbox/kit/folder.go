package kit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/textfile"
)

// Open parses the descriptor in origin.Folder, for which origin.File names the
// folder. Unless file names the descriptor, it is NAME.yaml, spec.yaml, or else
// the only one there.
func Open(origin Origin, file string) (*Descriptor, error) {
	if file == "" {
		var err error
		if file, err = find(origin); err != nil {
			return nil, err
		}
	}
	origin.File = strings.TrimSuffix(origin.File, "/") + "/" + file
	raw, err := readFile(origin.Folder, file, maxDescriptor)
	if err != nil {
		return nil, fault.Inputf("read %s: %w", origin.File, err)
	}
	return Parse(origin, raw)
}

func find(origin Origin) (string, error) {
	for _, name := range []string{origin.Name + ".yaml", origin.Name + ".yml", "spec.yaml", "spec.yml"} {
		if _, err := fs.Stat(origin.Folder, name); !errors.Is(err, fs.ErrNotExist) {
			return name, nil
		}
	}
	entries, err := fs.ReadDir(origin.Folder, ".")
	if err != nil {
		return "", fault.Inputf("read %s: %w", origin.File, err)
	}
	var found []string
	for _, entry := range entries {
		if name := entry.Name(); isDockerfile(name) || slices.Contains([]string{".yaml", ".yml"}, path.Ext(name)) {
			text, _ := readText(origin.Folder, name)
			if isDockerfile(name) {
				text = commentBlock(text)
			}
			if bytes.Contains(text, []byte("schemaVersion")) {
				found = append(found, name)
			}
		}
	}
	switch len(found) {
	case 0:
		return "", fault.Hint(fault.Inputf("%s holds no kit descriptor", origin.File),
			fmt.Sprintf("a kit's folder has %s.yaml (schema 3) or spec.yaml (schemas 1 and 2)", origin.Name))
	case 1:
		return found[0], nil
	}
	return "", fault.Hint(fault.Inputf("%s holds several kit descriptors: %s", origin.File, strings.Join(found, ", ")), "name the file itself")
}

func isDockerfile(name string) bool { return strings.HasSuffix(strings.ToLower(name), "dockerfile") }

// readFile refuses anything but a regular file, since opening a pipe would block.
func readFile(folder fs.FS, name string, limit int64) ([]byte, error) {
	info, err := fs.Stat(folder, name)
	switch pathErr, ok := errors.AsType[*fs.PathError](err); {
	case ok:
		return nil, pathErr.Err
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("not a regular file")
	case info.Size() > limit:
		return nil, fmt.Errorf("larger than the limit of %d bytes", limit)
	}
	file, err := folder.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

func readText(folder fs.FS, name string) ([]byte, error) {
	raw, err := readFile(folder, name, maxDescriptor)
	if err != nil {
		return nil, err
	}
	return textfile.Decode(raw)
}

// companion reads the text file that v names in the kit's folder.
func (v value) companion() []byte {
	name := path.Clean(v.text())
	if !v.want(fs.ValidPath(name), "a path inside the kit's folder") || v.open() {
		return nil
	}
	text, err := readText(v.r.Folder, name)
	if err != nil {
		v.fail("read %s: %w", v.written(), err)
	}
	return text
}

// beside names, for messages, a file in the descriptor's folder.
func (d *Descriptor) beside(name string) string {
	return strings.TrimSuffix(d.File, path.Base(d.File)) + path.Clean(name)
}
