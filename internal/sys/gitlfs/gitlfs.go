// Package gitlfs reads and writes Git LFS's pointers and its store of objects.
package gitlfs

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"regexp"
	"strconv"
	"sync"
	"syscall"
)

// MaxPointer is the size of the largest pointer that Git LFS reads.
const MaxPointer = 1023

// A Pointer is what git stores in the place of a file's content.
type Pointer struct {
	OID  string // the content's SHA-256, in hexadecimal
	Size int64
}

// The pattern is compiled at its first use, since the guest links this package.
var pointerPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\Aversion https://(?:git-lfs|hawser)\.github\.com/spec/v1\r?\n` +
		`(?:ext-\d-\w+ sha256:[0-9a-f]{64}\r?\n)*oid sha256:([0-9a-f]{64})\r?\nsize (\d{1,18})[\r\n]*\z`)
})

// ParsePointer reports whether content is a pointer and nothing else.
func ParsePointer(content []byte) (Pointer, bool) {
	if len(content) > MaxPointer {
		return Pointer{}, false
	}
	match := pointerPattern().FindSubmatch(content)
	if match == nil {
		return Pointer{}, false
	}
	size, err := strconv.ParseInt(string(match[2]), 10, 64)
	return Pointer{string(match[1]), size}, err == nil
}

// PointerTo returns the pointer for all that content holds.
func PointerTo(content io.Reader) (Pointer, error) {
	sum := sha256.New()
	size, err := io.Copy(sum, content)
	return Pointer{hex.EncodeToString(sum.Sum(nil)), size}, err
}

// String returns the pointer as Git LFS writes it.
func (p Pointer) String() string {
	return fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", p.OID, p.Size)
}

// Path returns the object's name below a folder of objects.
func (p Pointer) Path() string { return path.Join(p.OID[:2], p.OID[2:4], p.OID) }

// ErrDamaged means that an object is not what its pointer says.
var ErrDamaged = errors.New("the content does not match its pointer")

// Open opens the object in the folder objects of root. It checks the size, but not the hash.
func (p Pointer) Open(root *os.Root, objects string) (*os.File, error) {
	f, err := root.OpenFile(path.Join(objects, p.Path()), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() != p.Size {
		f.Close()
		return nil, ErrDamaged
	}
	return f, nil
}

// Store adds the object to the store at the folder store of root, durably, if content
// matches the pointer.
func (p Pointer) Store(root *os.Root, store string, content io.Reader) error {
	draft, name := path.Join(store, "tmp", rand.Text()), path.Join(store, "objects", p.Path())
	if err := root.MkdirAll(path.Dir(draft), 0o777); err != nil {
		return err
	}
	f, err := root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer func() { f.Close(); _ = root.Remove(draft) }()
	if found, err := PointerTo(io.TeeReader(io.LimitReader(content, p.Size+1), f)); err != nil {
		return err
	} else if found != p {
		return ErrDamaged
	}
	if err := f.Sync(); err != nil {
		return err
	}
	if err := root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	if err := root.Rename(draft, name); err != nil {
		return err
	}
	dir, err := root.OpenFile(path.Dir(name), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}
