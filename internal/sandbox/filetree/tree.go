// Package filetree reads, compares and changes the files of a tree that a sandbox can write.
// It follows no link, and changes a tree whole or not at all.
package filetree

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/agentbox/agentbox/internal/sys/archive"
)

// MaxFile is the size of the largest file that is read.
const MaxFile = 16 << 30

// A Version identifies what git would record of a file: a letter for its kind,
// and the hash of its content. It is empty if there is no such file.
type Version string

// The first letter of a Version.
const (
	Plain      = 'f'
	Executable = 'x'
	Link       = 'l'
)

// Versions maps slash-separated names to versions.
type Versions map[string]Version

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// Read returns the version of an entry of dir. A nil dir stands for a folder that does not
// exist. If to is not nil, the content is also copied to the writer that it returns.
func Read(dir *os.Root, base string, to func(fs.FileInfo) (io.Writer, error)) (Version, error) {
	if dir == nil {
		return "", nil
	}
	info, err := dir.Lstat(base)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	var (
		kind    byte
		content io.Reader
	)
	switch {
	case info.Mode().Type() == fs.ModeSymlink:
		target, err := dir.Readlink(base)
		if err != nil {
			return "", err
		}
		kind, content = Link, strings.NewReader(target)
	case !info.Mode().IsRegular():
		return "", nil
	case info.Size() > MaxFile:
		return "", fmt.Errorf("%q is over the limit of %d GiB", base, MaxFile>>30)
	default:
		file, err := archive.OpenRegular(dir, base, os.O_RDONLY, 0)
		if err != nil {
			return "", err
		}
		defer file.Close()
		if kind, content = Plain, io.LimitReader(file, info.Size()); info.Mode()&0o100 != 0 {
			kind = Executable
		}
	}
	hash := sha256.New()
	var w io.Writer = hash
	if to != nil {
		extra, err := to(info)
		if err != nil {
			return "", err
		}
		w = io.MultiWriter(hash, extra)
	}
	buffer := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	_, err = io.CopyBuffer(w, content, buffer[:])
	return NewVersion(kind, hash.Sum(nil)), err
}

// NewVersion returns the version of a file of that kind, whose content has that SHA-256 hash.
func NewVersion(kind byte, hash []byte) Version {
	return Version(base64.RawURLEncoding.AppendEncode([]byte{kind}, hash))
}

// CopyEntry copies a file or a link under a new name, and returns its version.
func CopyEntry(from *os.Root, base string, to *os.Root, name string) (Version, error) {
	var (
		source fs.FileInfo
		file   *os.File
		target strings.Builder
	)
	v, err := Read(from, base, func(info fs.FileInfo) (_ io.Writer, err error) {
		if source = info; !info.Mode().IsRegular() {
			return &target, nil
		}
		perm := fs.FileMode(0o666)
		if info.Mode()&0o100 != 0 {
			perm = 0o777
		}
		file, err = to.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, perm)
		return file, err
	})
	switch {
	case file != nil:
		if err = errors.Join(err, file.Close()); err == nil {
			err = to.Chtimes(name, source.ModTime(), source.ModTime())
		}
	case err == nil && v != "":
		err = to.Symlink(target.String(), name)
	}
	return v, err
}

// Enter opens a folder below root. It returns nil if a link or a file is in the way, or a part
// is missing. If made is not nil, it creates missing parts instead, and calls made for each.
func Enter(root *os.Root, name string, made func(parent *os.Root, base string) error) (*os.Root, error) {
	dir, err := root.OpenRoot(".")
	for base := range strings.SplitSeq(name, "/") {
		if err != nil || base == "." {
			break
		}
		parent := dir
		dir, err = enterOne(parent, base, made)
		if parent.Close(); dir == nil {
			break
		}
	}
	return dir, err
}

func enterOne(parent *os.Root, base string, made func(*os.Root, string) error) (*os.Root, error) {
	info, err := parent.Lstat(base)
	if errors.Is(err, fs.ErrNotExist) && made != nil {
		if err = parent.Mkdir(base, 0o777); err == nil {
			err = made(parent, base)
		}
		if err == nil || errors.Is(err, fs.ErrExist) {
			info, err = parent.Lstat(base)
		}
	}
	if errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	dir, err := parent.OpenRoot(base)
	if err != nil {
		return nil, err
	}
	// OpenRoot follows a link, which the folder may have been swapped for just now.
	if opened, err := dir.Stat("."); err != nil || !os.SameFile(info, opened) {
		dir.Close()
		return nil, err
	}
	return dir, nil
}

// InFolder calls do with the folder that holds name, as Enter returns it.
func InFolder(root *os.Root, name string, do func(dir *os.Root, base string) error) error {
	dir, err := Enter(root, path.Dir(name), nil)
	if err != nil {
		return err
	}
	if dir != nil {
		defer dir.Close()
	}
	return do(dir, path.Base(name))
}

// VersionOf returns the version of one file below root.
func VersionOf(root *os.Root, name string) (v Version, err error) {
	err = InFolder(root, name, func(dir *os.Root, base string) error {
		v, err = Read(dir, base, nil)
		return err
	})
	return v, err
}

// Scan returns the versions of those of names that are below root, a folder at
// a time on every CPU. If into is not nil, it also copies them there.
func Scan(ctx context.Context, root *os.Root, names []string, into *os.Root) (Versions, error) {
	folders := map[string][]string{}
	for _, name := range names {
		folders[path.Dir(name)] = append(folders[path.Dir(name)], name)
	}
	var mu sync.Mutex
	found := make(Versions, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, folder := range slices.Sorted(maps.Keys(folders)) { // in order, since neighbouring folders share disk blocks
		group.Go(func() error {
			return scanFolder(ctx, root, folder, folders[folder], into, func(name string, v Version) {
				mu.Lock()
				defer mu.Unlock()
				found[name] = v
			})
		})
	}
	return found, group.Wait()
}

func scanFolder(ctx context.Context, root *os.Root, folder string, names []string, into *os.Root, note func(string, Version)) error {
	from, err := Enter(root, folder, nil)
	if from == nil {
		return err
	}
	defer from.Close()
	visit := func(base string) (Version, error) { return Read(from, base, nil) }
	if into != nil {
		to, err := Enter(into, folder, func(*os.Root, string) error { return nil })
		if to == nil {
			return errors.Join(fmt.Errorf("make folder %q", folder), err)
		}
		defer to.Close()
		visit = func(base string) (Version, error) { return CopyEntry(from, base, to, base) }
	}
	for _, name := range names {
		v, err := visit(path.Base(name))
		if err != nil {
			return fmt.Errorf("%q: %w", name, err)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if v != "" {
			note(name, v)
		}
	}
	return nil
}

// IsWorkingFile reports whether a name that came from a sandbox is safe to use for a working
// file: it is below the top, and not in a git folder under any spelling.
func IsWorkingFile(name string) bool {
	if !filepath.IsLocal(name) || path.Clean(name) != name || name == "." {
		return false
	}
	for part := range strings.SplitSeq(name, "/") {
		// File systems that ignore case also skip invisible characters and final dots.
		bare := strings.Map(func(r rune) rune {
			if r >= 0x200c && r <= 0x206f || r == 0xfeff {
				return -1
			}
			return r
		}, strings.ToLower(strings.TrimRight(part, ". ")))
		if bare == ".git" || bare == "git~1" || strings.HasPrefix(bare, stagingPrefix) {
			return false
		}
	}
	return true
}

// MarshalJSON quotes the names that are not valid UTF-8, and those that start with a quote.
func (v Versions) MarshalJSON() ([]byte, error) {
	safe := make(map[string]Version, len(v))
	for name, version := range v {
		if !utf8.ValidString(name) || name[0] == '"' {
			name = strconv.Quote(name)
		}
		safe[name] = version
	}
	return json.Marshal(safe)
}

// UnmarshalJSON undoes MarshalJSON.
func (v *Versions) UnmarshalJSON(data []byte) error {
	var safe map[string]Version
	err := json.Unmarshal(data, &safe)
	*v = make(Versions, len(safe))
	for name, version := range safe {
		if unquoted, err := strconv.Unquote(name); err == nil && name[0] == '"' {
			name = unquoted
		}
		(*v)[name] = version
	}
	return err
}

// WithRoot calls do with dir open.
func WithRoot(dir string, do func(*os.Root) error) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return do(root)
}
