package gitrepo

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
)

// The limits on one repository's refs.
const (
	maxRefs       = 1_000_000
	maxRefName    = 1024
	maxPackedRefs = 256 << 20
)

// Refs maps HEAD, and names such as refs/heads/main, to a hash or to "ref: NAME".
type Refs map[string]string

// Resolve returns the hash that name leads to, or "".
func (r Refs) Resolve(name string) string {
	for range 5 {
		target, symbolic := strings.CutPrefix(r[name], "ref: ")
		if !symbolic {
			return r[name]
		}
		name = target
	}
	return ""
}

// ReadRefs reads a repository's refs from its files, which a sandbox may have
// written. It leaves out what git would not take for a ref.
func ReadRefs(r Repo) (Refs, error) {
	refs := Refs{}
	common, err := os.OpenRoot(r.Common)
	if err != nil {
		return nil, fmt.Errorf("read refs: %w", err)
	}
	defer common.Close()
	own, err := os.OpenRoot(r.GitDir)
	if err != nil {
		return nil, fmt.Errorf("read refs: %w", err)
	}
	defer own.Close()
	refs.readLoose(own, "HEAD")
	// Loose refs come first, as in git: one that is being packed is then in one place or the other.
	if err := refs.readFolder(common, "refs", new(int)); err != nil {
		return nil, fmt.Errorf("read the refs in %s: %w", r.Common, err)
	}
	if err := refs.readPacked(common); err != nil {
		return nil, fmt.Errorf("read the refs in %s: %w", r.Common, err)
	}
	return refs, nil
}

var errTooManyRefs = fmt.Errorf("there are more than %d", maxRefs)

func (r Refs) readFolder(root *os.Root, name string, seen *int) error {
	dir, err := root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	entries, err := dir.ReadDir(-1)
	dir.Close()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if *seen += len(entries); *seen > maxRefs {
		return errTooManyRefs
	}
	for _, entry := range entries {
		switch below := name + "/" + entry.Name(); {
		case len(below) > maxRefName:
		case entry.IsDir():
			if err := r.readFolder(root, below, seen); err != nil {
				return err
			}
		case IsRefName(below):
			r.readLoose(root, below)
		}
	}
	return nil
}

func (r Refs) readLoose(root *os.Root, name string) {
	f, err := openRegular(root, name)
	if err != nil {
		return
	}
	defer f.Close()
	content, _ := io.ReadAll(io.LimitReader(f, 2*maxRefName))
	value := strings.TrimSpace(string(content))
	if target, symbolic := strings.CutPrefix(value, "ref: "); symbolic && IsRefName(target) || IsHash(value) {
		r[name] = value
	}
}

func (r Refs) readPacked(root *os.Root) error {
	f, err := openRegular(root, "packed-refs")
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	lines := bufio.NewScanner(io.LimitReader(f, maxPackedRefs))
	for lines.Scan() {
		if hash, name, _ := strings.Cut(lines.Text(), " "); IsHash(hash) && IsRefName(name) && r[name] == "" {
			if r[name] = hash; len(r) > maxRefs {
				return errTooManyRefs
			}
		}
	}
	return lines.Err()
}

func openRegular(root *os.Root, name string) (*os.File, error) {
	f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		f.Close()
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	return f, nil
}

// IsRefName reports whether git takes name for that of a ref below refs/.
func IsRefName(name string) bool {
	forbidden := func(r rune) bool { return r <= ' ' || r == 0x7f || strings.ContainsRune(`~^:?*[\`, r) }
	if !strings.HasPrefix(name, "refs/") || len(name) > maxRefName || strings.ContainsFunc(name, forbidden) ||
		strings.Contains(name, "..") || strings.Contains(name, "@{") || strings.HasSuffix(name, ".") {
		return false
	}
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part[0] == '.' || strings.HasSuffix(part, ".lock") {
			return false
		}
	}
	return true
}
