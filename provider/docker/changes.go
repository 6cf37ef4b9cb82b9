package docker

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/image/layer"
)

const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
)

// An entry is a name in the changes that some layers make together: a folder, a file
// of any other type, or a deletion. The names of a hard-linked file share one entry.
type entry struct {
	header   *tar.Header       // nil for a deletion, and for a folder that is only implied
	children map[string]*entry // nil unless it is a folder
	opaque   bool              // the folder hides all that lower layers have in it
	content  *io.SectionReader
	linked   bool
}

func newFolder() *entry { return &entry{children: map[string]*entry{}} }

func (e *entry) deleted() bool { return e.header == nil && e.children == nil }

// apply adds the changes of uncompressed layers, lowest first.
func (e *entry) apply(layers ...*io.SectionReader) error {
	for _, l := range layers {
		// A layer's deletions are of the layers below it, wherever they stand in its archive.
		for _, visit := range []func(*entry) error{e.applyDeletion, e.applyFile} {
			if err := readLayer(l, visit); err != nil {
				return fmt.Errorf("read a layer: %w", err)
			}
		}
	}
	return nil
}

func readLayer(l *io.SectionReader, visit func(*entry) error) error {
	r := io.NewSectionReader(l, 0, l.Size())
	archive := tar.NewReader(r)
	for range layer.DefaultMaxEntries {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if header.Name, err = layer.Name(header.Name); err != nil {
			return err
		}
		if header.Name == "." || header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		at, _ := r.Seek(0, io.SeekCurrent) // which cannot fail
		if err := visit(&entry{header: header, content: io.NewSectionReader(l, at, header.Size)}); err != nil {
			return err
		}
	}
	return fmt.Errorf("more than %d entries", layer.DefaultMaxEntries)
}

func (e *entry) applyDeletion(read *entry) error {
	dir, base := path.Dir(read.header.Name), path.Base(read.header.Name)
	if base == opaqueMarker {
		folder := e.folder(dir)
		clear(folder.children)
		folder.opaque = true
	} else if name, ok := strings.CutPrefix(base, whiteoutPrefix); ok {
		e.folder(dir).children[name] = &entry{}
	}
	return nil
}

func (e *entry) applyFile(read *entry) error {
	h := read.header
	switch {
	case strings.HasPrefix(path.Base(h.Name), whiteoutPrefix):
		return nil
	case h.Typeflag == tar.TypeDir:
		e.folder(h.Name).header = h
		return nil
	case h.Typeflag == tar.TypeLink:
		if read = e.find(h.Linkname); read == nil || read.content == nil {
			return fmt.Errorf("hard link to %.200q, which is not a file", h.Linkname)
		}
		read.linked = true
	}
	e.folder(path.Dir(h.Name)).children[path.Base(h.Name)] = read
	return nil
}

// folder returns the folder at a clean relative path, and makes it if need be.
func (e *entry) folder(name string) *entry {
	if name == "." {
		return e
	}
	parent, base := e.folder(path.Dir(name)), path.Base(name)
	if old := parent.children[base]; old == nil || old.children == nil {
		parent.children[base] = &entry{children: map[string]*entry{}, opaque: old != nil}
	}
	return parent.children[base]
}

// find returns the entry at a path, or nil.
func (e *entry) find(name string) *entry {
	for part := range strings.SplitSeq(path.Clean("/" + name)[1:], "/") {
		if e = e.children[part]; e == nil {
			return nil
		}
	}
	return e
}

// listHidden gives each opaque folder a deletion for every name that it hides in below.
// Some kernels make every new folder opaque, and that must not hide the files of a new layer.
func (e *entry) listHidden(below *entry, opaque bool) {
	opaque = opaque || e.opaque
	for name, lower := range below.children {
		switch own := e.children[name]; {
		case own == nil && opaque && !lower.deleted():
			e.children[name] = &entry{}
		case own != nil && own.children != nil:
			own.listHidden(lower, opaque)
		}
	}
}

// unchanged returns the entries at and under e that have this owner, and otherwise are as in below.
func (e *entry) unchanged(below *entry, uid int) (all []*entry) {
	if below == nil {
		return nil
	}
	for name, child := range e.children {
		all = append(all, child.unchanged(below.children[name], uid)...)
	}
	a, b := e.header, below.header
	if a != nil && b != nil && a.Uid == uid && !e.linked && a.FileInfo().Mode() == b.FileInfo().Mode() &&
		a.ModTime.Unix() == b.ModTime.Unix() && a.Linkname == b.Linkname && sameContent(e.content, below.content) {
		all = append(all, e)
	}
	return all
}

func sameContent(a, b *io.SectionReader) bool {
	if a == nil || b == nil {
		return a == b
	}
	hashA, hashB := sha256.New(), sha256.New()
	return a.Size() == b.Size() && copyContent(hashA, a) == nil && copyContent(hashB, b) == nil && bytes.Equal(hashA.Sum(nil), hashB.Sum(nil))
}

func copyContent(w io.Writer, content *io.SectionReader) error {
	_, err := io.Copy(w, io.NewSectionReader(content, 0, content.Size()))
	return err
}

// drop removes entries from under e, except for folders that still hold something.
func (e *entry) drop(entries []*entry) {
	unwanted := map[*entry]bool{}
	for _, entry := range entries {
		unwanted[entry] = true
	}
	var visit func(*entry)
	visit = func(folder *entry) {
		for name, child := range folder.children {
			if visit(child); unwanted[child] && len(child.children) == 0 {
				delete(folder.children, name)
			}
		}
	}
	visit(e)
}

// addFoldersWithDeletions adds the folders of other that hold a deletion at any depth, and reports whether other does.
func (e *entry) addFoldersWithDeletions(other *entry) (found bool) {
	for name, theirs := range other.children {
		found = found || theirs.deleted()
		if theirs.children == nil {
			continue
		}
		ours := e.children[name]
		if ours == nil || ours.children == nil {
			ours = &entry{header: theirs.header, children: map[string]*entry{}}
		}
		if ours.addFoldersWithDeletions(theirs) {
			e.children[name], found = ours, true
		}
	}
	return found
}

// walk visits all that is under e, in order, each folder before what it holds.
func (e *entry) walk(dir string, visit func(name string, e *entry) error) error {
	for _, base := range slices.Sorted(maps.Keys(e.children)) {
		name, child := dir+base, e.children[base]
		if err := visit(name, child); err != nil {
			return err
		}
		if err := child.walk(name+"/", visit); err != nil {
			return err
		}
	}
	return nil
}

// changeOwner gives what one user has under e to another.
func (e *entry) changeOwner(oldUID, oldGID, uid, gid int) {
	_ = e.walk("", func(_ string, e *entry) error {
		if h := e.header; h != nil && h.Uid == oldUID {
			if h.Uid, h.Uname = uid, ""; h.Gid == oldGID {
				h.Gid, h.Gname = gid, ""
			}
		}
		return nil
	})
}

// size returns the bytes in the files under e.
func (e *entry) size() (bytes int64) {
	seen := map[*entry]bool{}
	_ = e.walk("", func(_ string, file *entry) error {
		if file.content != nil && !seen[file] {
			seen[file], bytes = true, bytes+file.content.Size()
		}
		return nil
	})
	return bytes
}

// write writes the changes under e as one layer. It marks no folder as opaque: see listHidden.
func (e *entry) write(w io.Writer) error {
	out, written := tar.NewWriter(w), map[*entry]string{}
	err := e.walk("", func(name string, e *entry) error {
		if e.deleted() {
			dir, base := path.Split(name)
			return out.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: dir + whiteoutPrefix + base})
		} else if e.header == nil {
			return nil
		}
		header := *e.header
		header.Name, header.Format = name, tar.FormatPAX // which any name fits
		if first, ok := written[e]; ok {
			header.Typeflag, header.Linkname, header.Size = tar.TypeLink, first, 0
		} else if e.linked {
			written[e] = name
		}
		if err := out.WriteHeader(&header); err != nil || header.Typeflag != tar.TypeReg {
			return err
		}
		return copyContent(out, e.content)
	})
	if err != nil {
		return err
	}
	return out.Close()
}
