package workspace

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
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
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/agentbox/agentbox/internal/sys/archive"
)

const maxFile = 16 << 30

// A version identifies what git would record of a file: a letter for its kind,
// and the hash of its content. It is empty if there is no such file.
type version string

const (
	plain      = 'f'
	executable = 'x'
	link       = 'l'
)

// versions maps slash-separated names to versions.
type versions map[string]version

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// read returns the version of an entry of dir. A nil dir stands for a folder that does not
// exist. If to is not nil, the content is also copied to the writer that it returns.
func read(dir *os.Root, base string, to func(fs.FileInfo) (io.Writer, error)) (version, error) {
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
		kind, content = link, strings.NewReader(target)
	case !info.Mode().IsRegular():
		return "", nil
	case info.Size() > maxFile:
		return "", fmt.Errorf("%q is over the limit of %d GiB", base, maxFile>>30)
	default:
		file, err := archive.OpenRegular(dir, base, os.O_RDONLY, 0)
		if err != nil {
			return "", err
		}
		defer file.Close()
		if kind, content = plain, io.LimitReader(file, info.Size()); info.Mode()&0o100 != 0 {
			kind = executable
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
	return version(base64.RawURLEncoding.AppendEncode([]byte{kind}, hash.Sum(nil))), err
}

// copyEntry copies a file or a link under a new name, and returns its version.
func copyEntry(from *os.Root, base string, to *os.Root, name string) (version, error) {
	var (
		source fs.FileInfo
		file   *os.File
		target strings.Builder
	)
	v, err := read(from, base, func(info fs.FileInfo) (_ io.Writer, err error) {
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

// enter opens a folder below root. It returns nil if a link or a file is in the way, or a part
// is missing. If made is not nil, it creates missing parts instead, and calls made for each.
func enter(root *os.Root, name string, made func(parent *os.Root, base string) error) (*os.Root, error) {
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
	return parent.OpenRoot(base)
}

// inFolder calls do with the folder that holds name, as enter returns it.
func inFolder(root *os.Root, name string, do func(dir *os.Root, base string) error) error {
	dir, err := enter(root, path.Dir(name), nil)
	if err != nil {
		return err
	}
	if dir != nil {
		defer dir.Close()
	}
	return do(dir, path.Base(name))
}

// versionOf returns the version of one file below root.
func versionOf(root *os.Root, name string) (v version, err error) {
	err = inFolder(root, name, func(dir *os.Root, base string) error {
		v, err = read(dir, base, nil)
		return err
	})
	return v, err
}

// scan returns the versions of those of names that are below root, a folder at
// a time on every CPU. If into is not nil, it also copies them there.
func scan(ctx context.Context, root *os.Root, names []string, into *os.Root) (versions, error) {
	folders := map[string][]string{}
	for _, name := range names {
		folders[path.Dir(name)] = append(folders[path.Dir(name)], name)
	}
	var mu sync.Mutex
	found := make(versions, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, folder := range slices.Sorted(maps.Keys(folders)) { // in order, since neighbouring folders share disk blocks
		group.Go(func() error {
			return scanFolder(ctx, root, folder, folders[folder], into, func(name string, v version) {
				mu.Lock()
				defer mu.Unlock()
				found[name] = v
			})
		})
	}
	return found, group.Wait()
}

func scanFolder(ctx context.Context, root *os.Root, folder string, names []string, into *os.Root, note func(string, version)) error {
	from, err := enter(root, folder, nil)
	if from == nil {
		return err
	}
	defer from.Close()
	visit := func(base string) (version, error) { return read(from, base, nil) }
	if into != nil {
		to, err := enter(into, folder, func(*os.Root, string) error { return nil })
		if to == nil {
			return errors.Join(fmt.Errorf("make folder %q", folder), err)
		}
		defer to.Close()
		visit = func(base string) (version, error) { return copyEntry(from, base, to, base) }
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

// isWorkingFile reports whether a name that came from a sandbox is safe to use for a working
// file: it is below the top, and not in a git folder under any spelling.
func isWorkingFile(name string) bool {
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
