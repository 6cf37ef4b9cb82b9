package dockerfile

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/image/layer"
	"github.com/agentbox/agentbox/internal/sys/fspath"
)

const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
)

// A splitter divides what a step has changed among its layer and its mounts.
type splitter struct {
	mounts  []*mount
	image   tree     // without the mounts
	changes *os.File // a layer, uncompressed

	entries []*change
}

// A change is one entry of a step's changes.
type change struct {
	header  *tar.Header
	path    string // absolute; of a whiteout, the path that it deletes
	deletes bool
	mount   *mount  // nil outside the mounts
	file    *change // that has the content, if this is a file or a hard link to one
	offset  int64
}

func (s *splitter) list() error {
	if _, err := s.changes.Seek(0, io.SeekStart); err != nil {
		return err
	}
	files := map[string]*change{}
	for archive := tar.NewReader(s.changes); len(s.entries) < layer.DefaultMaxEntries; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read the step's changes: %w", err)
		}
		dir, base := path.Split(path.Join("/", h.Name))
		base, deletes := strings.CutPrefix(base, whiteoutPrefix)
		c := &change{header: h, path: dir + base, deletes: deletes}
		for _, m := range s.mounts {
			if fspath.Within(m.target, c.path) {
				c.mount = m
			}
		}
		switch h.Typeflag {
		case tar.TypeReg:
			if c.offset, err = s.changes.Seek(0, io.SeekCurrent); err != nil {
				return err
			}
			c.file, files[c.path] = c, c
		case tar.TypeLink:
			c.file = files[path.Join("/", h.Linkname)]
		}
		s.entries = append(s.entries, c)
	}
	return fmt.Errorf("the step changed more than %d entries", layer.DefaultMaxEntries)
}

// touches reports whether the step has changed anything in a mount, and whether it has removed it whole.
func (s *splitter) touches(m *mount) (changed, removed bool) {
	for _, c := range s.entries {
		changed = changed || c.mount == m
		removed = removed || c.path == m.target && (c.deletes || c.header.Typeflag != tar.TypeDir)
	}
	return changed, removed
}

// write writes the changes in one mount, or with nil those in none. A hard link to a
// file on the other side becomes a file.
func (s *splitter) write(w io.Writer, part *mount) error {
	out, written := tar.NewWriter(w), map[*change]string{}
	for _, c := range s.of(part) {
		h := *c.header
		if first, linked := written[c.file]; linked {
			h.Typeflag, h.Linkname, h.Size = tar.TypeLink, first, 0
		} else if c.file != nil {
			h.Typeflag, h.Linkname, h.Size, written[c.file] = tar.TypeReg, "", c.file.header.Size, h.Name
		}
		h.Format = tar.FormatUnknown
		if err := out.WriteHeader(&h); err != nil {
			return err
		}
		if h.Typeflag != tar.TypeReg {
			continue
		}
		if _, err := io.Copy(out, io.NewSectionReader(s.changes, c.file.offset, h.Size)); err != nil {
			return err
		}
	}
	return out.Close()
}

// of returns the changes of one part, less the folders that are there only to hold a mount.
func (s *splitter) of(part *mount) []*change {
	own := slices.DeleteFunc(slices.Clone(s.entries), func(c *change) bool { return c.mount != part })
	holdsMount := func(c *change) bool {
		return s.image[c.path] == nil && slices.ContainsFunc(s.mounts, func(m *mount) bool { return fspath.Below(c.path, m.target) })
	}
	needed := map[string]bool{}
	for _, c := range own {
		for dir := path.Dir(c.path); !needed[dir] && !holdsMount(c); dir = path.Dir(dir) {
			needed[dir] = true
		}
	}
	return slices.DeleteFunc(own, func(c *change) bool { return holdsMount(c) && !needed[c.path] })
}
