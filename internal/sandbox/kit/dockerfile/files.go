package dockerfile

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image/layer"
	"github.com/agentbox/agentbox/internal/sys/textfile"
)

const (
	maxContextEntries = 500_000
	maxIgnoreFile     = 512 << 10
	maxIgnorePatterns = 1000 // each is tried on every entry
)

// files is something that COPY reads from.
type files interface {
	tree() (tree, error)
	// write writes each header, followed by the content of the file that it is keyed by.
	write(w *tar.Writer, headers map[string][]*tar.Header) error
}

type noFiles struct{}

func (noFiles) tree() (tree, error)                               { return tree{}, nil }
func (noFiles) write(*tar.Writer, map[string][]*tar.Header) error { return nil }

// readFile hands read the content of a regular file. It does nothing if there is none.
func readFile(from files, name string, read func(io.Reader) error) error {
	listed, err := from.tree()
	if err != nil {
		return err
	}
	if name, _ = listed.resolve(name); listed[name] == nil || listed[name].Typeflag != tar.TypeReg {
		return nil
	}
	h := *listed[name]
	h.Name = name[1:]
	return layer.Piped(func(w io.Writer) error {
		return from.write(tar.NewWriter(w), map[string][]*tar.Header{name: {&h}})
	}, func(r io.Reader) error {
		archive := tar.NewReader(r)
		if _, err := archive.Next(); err != nil {
			return err
		}
		return read(archive)
	})
}

// writeNames writes content under the name first, and makes the other names links to that.
func writeNames(w *tar.Writer, names []*tar.Header, first *tar.Header, content io.Reader) error {
	for _, h := range names {
		if h != first {
			h.Typeflag, h.Linkname, h.Size = tar.TypeLink, first.Name, 0
		}
		h.PAXRecords = nil
		if err := w.WriteHeader(h); err != nil {
			return err
		}
		if _, err := io.CopyN(w, content, h.Size); err != nil {
			return err
		}
	}
	return nil
}

// A buildContext is a build's folder, less .git and what .dockerignore names.
type buildContext struct {
	folder     fs.FS
	dockerfile string
	read       bool // a file of the folder has been picked
	listed     tree
	inline     map[string]string // the texts of COPY's here-documents, by a path that no file has
}

func (c *buildContext) tree() (tree, error) {
	if c.listed != nil {
		return c.listed, nil
	}
	if c.folder == nil {
		c.listed, c.inline = tree{}, map[string]string{}
		return c.listed, nil
	}
	ignored, err := c.ignored()
	if err != nil {
		return nil, fault.Inputf("read what to ignore: %w", err)
	}
	c.listed, c.inline = tree{}, map[string]string{}
	return c.listed, fs.WalkDir(c.folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return fault.Input(err)
		}
		switch skip, err := ignored.MatchesOrParentMatches(name); {
		case err != nil:
			return fault.Inputf("read what to ignore: %w", err)
		case entry.IsDir() && (name == ".git" || skip && !ignored.Exclusions()):
			return fs.SkipDir
		case skip || entry.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0:
			return nil
		case len(c.listed) >= maxContextEntries:
			return fault.Hint(fault.Inputf("the build's context has more than %d entries", maxContextEntries), "name what is not needed in .dockerignore")
		}
		return c.list(name)
	})
}

func (c *buildContext) list(name string) error {
	info, err := fs.Lstat(c.folder, name)
	if err != nil {
		return err
	}
	h := &tar.Header{Typeflag: tar.TypeDir, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime().Truncate(time.Second)}
	switch {
	case info.Mode().IsRegular():
		h.Typeflag, h.Size = tar.TypeReg, info.Size()
	case !info.IsDir():
		h.Typeflag = tar.TypeSymlink
		h.Linkname, err = fs.ReadLink(c.folder, name)
	}
	c.listed.put("/"+name, h)
	return err
}

// ignored refuses a file that it cannot read, since what that names may be secret.
func (c *buildContext) ignored() (*patternmatcher.PatternMatcher, error) {
	name := c.dockerfile + ".dockerignore"
	if _, err := fs.Lstat(c.folder, name); err != nil {
		name = ".dockerignore"
	}
	if _, err := fs.Lstat(c.folder, name); errors.Is(err, fs.ErrNotExist) {
		return patternmatcher.New(nil)
	}
	text, err := textfile.ReadFS(c.folder, name, maxIgnoreFile)
	if err != nil {
		return nil, err
	}
	patterns, err := ignorefile.ReadAll(bytes.NewReader(text))
	if len(patterns) > maxIgnorePatterns {
		err = fmt.Errorf("there are more than %d patterns", maxIgnorePatterns)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	matcher, err := patternmatcher.New(patterns)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return matcher, nil
}

// addInline makes a here-document a file, and returns its path.
func (c *buildContext) addInline(name, text string) string {
	name = path.Join("/.git", fmt.Sprint(len(c.inline)), name)
	c.inline[name], c.listed[name] = text, &tar.Header{Typeflag: tar.TypeReg, Mode: 0o644, Size: int64(len(text)), ModTime: time.Unix(0, 0)}
	return name
}

func (c *buildContext) open(name string) (io.ReadCloser, error) {
	if text, ok := c.inline[name]; ok {
		return io.NopCloser(strings.NewReader(text)), nil
	}
	return c.folder.Open(name[1:])
}

func (c *buildContext) write(w *tar.Writer, headers map[string][]*tar.Header) error {
	for _, name := range sortedKeys(headers) {
		content, err := c.open(name)
		if err != nil {
			return fault.Input(err)
		}
		if err := errors.Join(writeNames(w, headers[name], headers[name][0], content), content.Close()); err != nil {
			return fmt.Errorf("%s: %w", name[1:], err)
		}
	}
	return nil
}

// digest stands for the names, modes and content of the picked files. As in Docker, their times
// are copied but do not count.
func (c *buildContext) digest(picked []pick) (string, error) {
	hash := sha256.New()
	for _, p := range picked {
		h := c.listed[p.source]
		if _, inline := c.inline[p.source]; !inline {
			c.read = true
		}
		fmt.Fprintf(hash, "%q %v %c %o %q %d\n", p.name, p.inFolder, h.Typeflag, h.Mode, h.Linkname, h.Size)
		if h.Typeflag != tar.TypeReg {
			continue
		}
		content, err := c.open(p.source)
		if err != nil {
			return "", fault.Input(err)
		}
		_, err = io.Copy(hash, content)
		if err := errors.Join(err, content.Close()); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}
