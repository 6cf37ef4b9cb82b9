package dockerfile

import (
	"archive/tar"
	"errors"
	"path"
	"slices"
	"strings"
)

const maxLinks = 40

// A tree describes a file system: a header for each absolute path.
type tree map[string]*tar.Header

// put adds an entry, and those of the folders above it that are missing.
func (t tree) put(name string, h *tar.Header) {
	t[name] = h
	for dir := path.Dir(name); t[dir] == nil; dir = path.Dir(dir) {
		t[dir] = &tar.Header{Typeflag: tar.TypeDir, Mode: 0o755}
	}
}

func (t tree) isDir(name string) bool {
	return name == "/" || t[name] != nil && t[name].Typeflag == tar.TypeDir
}

// resolve follows the links in a path, none of which can lead out of the tree.
func (t tree) resolve(name string) (string, error) {
	resolved, rest := "/", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(resolved, rest[0])
		rest = rest[1:]
		h := t[next]
		if h == nil || h.Typeflag != tar.TypeSymlink {
			resolved = next
			continue
		}
		if links++; links > maxLinks {
			return "", errors.New("too many levels of symbolic links")
		}
		if rest = append(strings.Split(h.Linkname, "/"), rest...); path.IsAbs(h.Linkname) {
			resolved = "/"
		}
	}
	return resolved, nil
}

// glob returns the paths that a source of COPY stands for, in order.
func (t tree) glob(pattern string) ([]string, error) {
	pattern = path.Join("/", pattern)
	wild := strings.IndexAny(pattern, "*?[")
	if wild < 0 || t[pattern] != nil {
		return []string{pattern}, nil
	}
	cut := strings.LastIndexByte(pattern[:wild], '/')
	dir, err := t.resolve(pattern[:cut])
	if err != nil {
		return nil, err
	}
	pattern = path.Join(dir, pattern[cut:])
	var matches []string
	for name := range t {
		if ok, err := path.Match(pattern, name); err != nil {
			return nil, err
		} else if ok && name != "/" {
			matches = append(matches, name)
		}
	}
	slices.Sort(matches)
	return matches, nil
}

// below returns those of the sorted paths that lie inside a folder, each folder
// before what it holds.
func below(sorted []string, dir string) []string {
	dir = strings.TrimSuffix(dir, "/")
	first, _ := slices.BinarySearch(sorted, dir+"/\x00")
	end, _ := slices.BinarySearch(sorted, dir+"0") // which follows the slash
	return sorted[first:end]
}
