package layer

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
)

// Merge writes the file system that the layers at paths make, lowest first, as
// one tar stream without whiteouts. Names are as Name returns them.
//
// If keep is not nil, it chooses among the entries and may change them.
func Merge(w io.Writer, paths []string, keep func(*tar.Header) bool) error {
	m := &merger{keep: keep, top: &node{}, links: map[*node][]*tar.Header{}}
	if err := walk(paths, m.add); err != nil {
		return fmt.Errorf("merge layers: %w", err)
	}
	out := tar.NewWriter(w)
	content := map[position]*node{}
	err := m.writeFolders(out, m.top, content)
	if err == nil {
		err = walk(paths, func(at position, _ *tar.Header, r io.Reader) error { return m.writeFile(out, content[at], r) })
	}
	if err != nil {
		return fmt.Errorf("merge layers: %w", err)
	}
	return out.Close()
}

type position struct{ layer, entry int }

// A node is a name in the merged tree.
type node struct {
	at       position
	header   *tar.Header // nil for a folder that is only implied
	file     *node       // the node with the content: itself, unless it is a hard link; nil for a folder
	children map[string]*node
}

type merger struct {
	keep  func(*tar.Header) bool
	top   *node
	links map[*node][]*tar.Header // the names under which a file's content is still visible
}

// add applies one entry to the tree.
func (m *merger) add(at position, header *tar.Header, _ io.Reader) error {
	parent, base := m.folder(path.Dir(header.Name), at), path.Base(header.Name)
	switch hidden, whiteout := strings.CutPrefix(base, whiteoutPrefix); {
	case base == opaqueMarker:
		for name := range parent.children {
			parent.hide(name, at.layer)
		}
	case whiteout:
		parent.hide(hidden, at.layer)
	case header.Typeflag == tar.TypeDir:
		m.folder(header.Name, at).header = header
	default:
		n := &node{at: at, header: header}
		n.file = n
		if header.Typeflag == tar.TypeLink {
			target := m.find(header.Linkname)
			if target == nil || target.file == nil {
				return fmt.Errorf("hard link to %.200q, which is not a file", header.Linkname)
			}
			n.file = target.file
		}
		parent.children[base] = n
	}
	return nil
}

// folder returns the folder called name, making it and those above it part of at's layer.
func (m *merger) folder(name string, at position) *node {
	n := m.top
	if name != "." {
		parent, base := m.folder(path.Dir(name), at), path.Base(name)
		if n = parent.children[base]; n == nil || n.file != nil {
			n = &node{}
			parent.children[base] = n
		}
	}
	if n.at = at; n.children == nil {
		n.children = map[string]*node{}
	}
	return n
}

func (m *merger) find(name string) *node {
	n := m.top
	for part := range strings.SplitSeq(strings.TrimPrefix(path.Clean("/"+name), "/"), "/") {
		if n = n.children[part]; n == nil {
			return nil
		}
	}
	return n
}

// hide removes what the layers below layer put at or under a child.
func (n *node) hide(name string, layer int) {
	child := n.children[name]
	if child == nil || child.at.layer < layer {
		delete(n.children, name)
		return
	}
	for name := range child.children {
		child.hide(name, layer)
	}
}

// writeFolders writes the folders under n, so that they precede all files, and notes the files to write.
func (m *merger) writeFolders(out *tar.Writer, n *node, content map[position]*node) error {
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		child := n.children[name]
		if child.file != nil {
			header := *child.file.header
			if header.Name = child.header.Name; m.keep == nil || m.keep(&header) {
				content[child.file.at] = child.file
				m.links[child.file] = append(m.links[child.file], &header)
			}
			continue
		}
		if child.header != nil && (m.keep == nil || m.keep(child.header)) {
			if err := out.WriteHeader(child.header); err != nil {
				return err
			}
		}
		if err := m.writeFolders(out, child, content); err != nil {
			return err
		}
	}
	return nil
}

// writeFile writes n's content under the first of its names, and the others as hard links to
// that.
func (m *merger) writeFile(out *tar.Writer, n *node, content io.Reader) error {
	for i, header := range m.links[n] {
		if i > 0 {
			header.Typeflag, header.Linkname, header.Size = tar.TypeLink, m.links[n][0].Name, 0
		}
		if err := out.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.Copy(out, content); err != nil {
			return err
		}
	}
	return nil
}

// walk visits every entry but the root, with its name made clean.
func walk(paths []string, visit func(position, *tar.Header, io.Reader) error) error {
	for i, path := range paths {
		r, err := Open(path)
		if err != nil {
			return err
		}
		if err := errors.Join(walkArchive(tar.NewReader(r), position{layer: i}, visit), r.Close()); err != nil {
			return err
		}
	}
	return nil
}

func walkArchive(archive *tar.Reader, at position, visit func(position, *tar.Header, io.Reader) error) error {
	for ; at.entry < DefaultMaxEntries; at.entry++ {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if header.Name, err = Name(header.Name); err != nil {
			return err
		}
		if header.Name == "." || header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		if header.Typeflag == tar.TypeGNUSparse {
			header.Typeflag = tar.TypeReg
		}
		header.Format = tar.FormatUnknown // a changed name may not fit the original format
		if err := visit(at, header, archive); err != nil {
			return fmt.Errorf("%.200q: %w", header.Name, err)
		}
	}
	return fmt.Errorf("more than %d entries", DefaultMaxEntries)
}
