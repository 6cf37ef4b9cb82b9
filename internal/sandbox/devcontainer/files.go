package devcontainer

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image/layer"
)

// The limits of one feature, which is held in memory from when it is read and approved until it is installed.
const (
	maxFeatureBytes   = 32 << 20
	maxFeatureEntries = 10_000
)

// A file is one of a feature's: a regular one, a folder, or a link whose content is its target.
type file struct {
	name    string
	mode    fs.FileMode
	content string
}

type fileList struct {
	files []file
	size  int
}

func (l *fileList) add(name string, mode fs.FileMode, content io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(content, int64(maxFeatureBytes-l.size+1)))
	l.files, l.size = append(l.files, file{name, mode.Type() | mode.Perm(), string(data)}), l.size+len(data)
	if l.size > maxFeatureBytes || len(l.files) > maxFeatureEntries {
		return fault.Inputf("the feature has more than the limit of %d bytes or %d files", maxFeatureBytes, maxFeatureEntries)
	}
	return err
}

// readFolder follows no link.
func readFolder(root *os.Root, dir string) ([]file, error) {
	var list fileList
	folder, err := fs.Sub(root.FS(), dir)
	if err != nil {
		return nil, err
	}
	err = fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		info, err := entry.Info()
		switch {
		case err != nil:
			return err
		case info.IsDir() && info.Name() == ".git":
			return fs.SkipDir
		case info.IsDir():
			return list.add(name, info.Mode(), strings.NewReader(""))
		case info.Mode().Type() == fs.ModeSymlink:
			target, err := fs.ReadLink(folder, name)
			if err != nil {
				return err
			}
			return list.add(name, info.Mode(), strings.NewReader(target))
		case !info.Mode().IsRegular():
			return nil
		}
		content, err := folder.Open(name)
		if err != nil {
			return err
		}
		defer content.Close()
		return list.add(name, info.Mode(), content)
	})
	return list.files, err
}

// readArchive takes a tar archive, which publishers may have compressed whatever its name says.
func readArchive(r io.Reader) (_ []file, err error) {
	buffered := bufio.NewReader(r)
	if r = buffered; hasPrefix(buffered, "\x1f\x8b") {
		if r, err = gzip.NewReader(buffered); err != nil {
			return nil, fault.Input(err)
		}
	}
	var list fileList
	for in := tar.NewReader(io.LimitReader(r, 2*maxFeatureBytes)); ; {
		h, err := in.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, io.LimitReader(buffered, maxFeatureBytes)) // a blob's digest is checked at its last byte
			return list.files, err
		} else if err != nil {
			return nil, fault.Inputf("read the feature's archive: %w", err)
		}
		name, err := layer.Name(h.Name)
		if err != nil {
			return nil, fault.Input(err)
		}
		switch mode := h.FileInfo().Mode(); h.Typeflag {
		case tar.TypeReg, tar.TypeDir:
			err = list.add(name, mode, in)
		case tar.TypeSymlink:
			err = list.add(name, mode, strings.NewReader(h.Linkname))
		case tar.TypeLink:
			if i := slices.IndexFunc(list.files, func(f file) bool { return f.name == path.Clean(h.Linkname) }); i >= 0 {
				err = list.add(name, list.files[i].mode, strings.NewReader(list.files[i].content))
			}
		}
		if err != nil {
			return nil, err
		}
	}
}

func hasPrefix(r *bufio.Reader, prefix string) bool {
	start, _ := r.Peek(len(prefix))
	return string(start) == prefix
}

// writeArchive writes files as a tar archive, below dir.
func writeArchive(w io.Writer, dir string, files []file) error {
	out := tar.NewWriter(w)
	for _, f := range files {
		h := &tar.Header{Typeflag: tar.TypeReg, Name: path.Join(dir, f.name), Mode: int64(f.mode.Perm()), Size: int64(len(f.content))}
		switch f.mode.Type() {
		case fs.ModeDir:
			h.Typeflag, h.Size = tar.TypeDir, 0
		case fs.ModeSymlink:
			h.Typeflag, h.Linkname, h.Size = tar.TypeSymlink, f.content, 0
		}
		if err := out.WriteHeader(h); err != nil {
			return err
		}
		if _, err := io.WriteString(out, f.content[:h.Size]); err != nil {
			return err
		}
	}
	return out.Close()
}

func digestOf(files []file) string {
	hash := sha256.New()
	for _, f := range files {
		fmt.Fprintf(hash, "%q %o %d %s", f.name, f.mode, len(f.content), f.content)
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}
