package checkpoint

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/fault"
)

// A scan uses bare descriptors, since package os would double its time.

// openTop opens a live folder, which another sandbox may have had the folder above.
func openTop(path string) (int, error) {
	if now, err := filepath.EvalSymlinks(path); err != nil {
		return -1, err
	} else if now != path {
		return -1, errors.New("it has become a link")
	}
	fd, err := openAt(unix.AT_FDCWD, path, openFlags|unix.O_DIRECTORY)
	if err != nil {
		return -1, fault.Hint(&fs.PathError{Op: "open", Path: path, Err: err}, "if a session has taken away its permissions, give them back with `chmod u+rwx`")
	}
	return fd, nil
}

func openAt(dir int, name string, flags int) (int, error) {
	for {
		if fd, err := unix.Openat(dir, name, flags, 0); !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

func statAt(dir int, name string, stat *unix.Stat_t) error {
	for {
		if err := unix.Fstatat(dir, name, stat, unix.AT_SYMLINK_NOFOLLOW); err == nil || !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// canList reports whether this user may list and enter a folder. Tests replace it, since root may.
var canList = func(dir int, name string) bool { return unix.Faccessat(dir, name, unix.R_OK|unix.X_OK, 0) == nil }

var errTooMany = errors.New("too many files")

var listBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

func listNames(fd int, limit int64) (names []string, err error) {
	buffer := listBuffers.Get().(*[32 << 10]byte)
	defer listBuffers.Put(buffer)
	for int64(len(names)) <= limit {
		n, err := unix.ReadDirent(fd, buffer[:])
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || n == 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, slices.Grow(names, n/32))
	}
	return nil, errTooMany
}

type descriptor int

func (d descriptor) Read(p []byte) (int, error) {
	for {
		switch n, err := unix.Read(int(d), p); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return 0, err
		case n == 0:
			return 0, io.EOF
		default:
			return n, nil
		}
	}
}
