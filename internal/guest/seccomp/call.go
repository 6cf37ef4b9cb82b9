//go:build linux

package seccomp

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Call is a system call whose caller waits for the broker. All that it points to is
// the workload's, and may change at any moment.
type Call struct {
	PID    int // of the calling thread, in the guest's PID namespace
	Number int
	Args   [6]uint64
	Next   uint64 // the address that the call returns to

	id     uint64
	broker *Broker
}

// A Reply ends a call with Err or Value, or with Continue lets the kernel carry it out.
type Reply struct {
	Value    int64
	Err      error
	Continue bool
}

// Waiting reports whether the caller still waits, and so whether PID is still its id.
func (c *Call) Waiting() bool {
	return ioctl(c.broker.Listener, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id)) == nil
}

// String returns the path that an argument points to.
func (c *Call) String(argument int) (string, error) {
	const short = 256 // as most paths are
	address := c.Args[argument]
	if start := make([]byte, min(short, unix.PathMax-address%unix.PathMax)); c.Read(address, start) == nil {
		if name, _, ended := bytes.Cut(start, []byte{0}); ended {
			return string(name), nil
		}
	}
	buffer := make([]byte, unix.PathMax)
	local := unix.Iovec{Base: &buffer[0], Len: unix.PathMax}
	// In two parts, because the page after the path's end may not be mapped.
	first := unix.PathMax - int(address%unix.PathMax)
	remote := []unix.RemoteIovec{{Base: uintptr(address), Len: first}, {Base: uintptr(address) + uintptr(first), Len: unix.PathMax - first}}
	n, err := unix.ProcessVMReadv(c.PID, []unix.Iovec{local}, remote, 0)
	if err != nil {
		return "", err
	}
	name, _, ended := bytes.Cut(buffer[:n], []byte{0})
	if !ended {
		return "", unix.ENAMETOOLONG
	}
	return string(name), nil
}

// Read fills data from the caller's memory.
func (c *Call) Read(address uint64, data []byte) error {
	return c.transfer(unix.ProcessVMReadv, address, data)
}

// Write copies data to the caller's memory.
func (c *Call) Write(address uint64, data []byte) error {
	return c.transfer(unix.ProcessVMWritev, address, data)
}

func (c *Call) transfer(move func(int, []unix.Iovec, []unix.RemoteIovec, uint) (int, error), address uint64, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	n, err := move(c.PID, []unix.Iovec{{Base: &data[0], Len: uint64(len(data))}}, []unix.RemoteIovec{{Base: uintptr(address), Len: len(data)}}, 0)
	if err == nil && n < len(data) {
		return unix.EFAULT
	}
	return err
}

// File returns a copy of one of the caller's descriptors.
func (c *Call) File(fd int) (int, error) {
	opened, err := unix.Openat(int(c.broker.Proc.Fd()), strconv.Itoa(c.PID)+"/status", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	file := os.NewFile(uintptr(opened), "status")
	defer file.Close()
	status, err := io.ReadAll(file)
	if err != nil {
		return -1, err
	}
	_, rest, _ := strings.Cut(string(status), "\nTgid:\t")
	line, _, _ := strings.Cut(rest, "\n")
	leader, err := strconv.Atoi(line)
	if err != nil {
		return -1, err
	}
	process, err := unix.PidfdOpen(leader, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(process)
	return unix.PidfdGetfd(process, fd, 0)
}

// Open returns an O_PATH descriptor of what the caller means by the first three arguments
// of a call such as fstatat. Flags may have AT_EMPTY_PATH and AT_SYMLINK_NOFOLLOW.
func (c *Call) Open(dir int, name string, flags int) (int, error) {
	place, err := c.locate(dir, name, flags)
	if err != nil {
		return -1, err
	}
	if place.name == "" && place.flags&unix.AT_EMPTY_PATH != 0 {
		return place.base, nil
	}
	defer place.close()
	return place.open()
}

// Use runs do on the file that [Call.Open] would return. Both finding it and do have only the caller's rights.
func (c *Call) Use(dir int, name string, flags int, do func(file int) error) error {
	place, err := c.locate(dir, name, flags)
	if err != nil {
		return err
	}
	defer place.close()
	return c.broker.As(c.PID, func() error {
		file, err := place.open()
		if err != nil {
			return err
		}
		defer unix.Close(file)
		return do(file)
	})
}

// A location is a name of the caller's, with the folders that it starts from. Finding those
// takes the guest's rights, while opening it may be done with the caller's.
type location struct {
	proc, root, base int
	name             string
	flags            int
}

func (c *Call) locate(dir int, name string, flags int) (_ location, err error) {
	// This is how the C library changes a file without following a link.
	if fd, err := strconv.Atoi(strings.TrimPrefix(name, "/proc/self/fd/")); err == nil && name[0] == '/' {
		dir, name, flags = fd, "", unix.AT_EMPTY_PATH
	}
	l := location{proc: int(c.broker.Proc.Fd()), root: -1, base: -1, name: name, flags: flags}
	open := func(entry string) (int, error) {
		return unix.Openat(l.proc, strconv.Itoa(c.PID)+entry, unix.O_PATH|unix.O_CLOEXEC, 0)
	}
	if name != "" {
		if l.root, err = open("/root"); err != nil {
			return l, err
		}
	}
	switch {
	case strings.HasPrefix(name, "/"):
	case dir == unix.AT_FDCWD:
		l.base, err = open("/cwd")
	default:
		l.base, err = open("/fd/" + strconv.Itoa(dir))
	}
	if err != nil {
		l.close()
		return l, unix.EBADF
	}
	return l, nil
}

func (l location) close() {
	for _, fd := range []int{l.root, l.base} {
		if fd >= 0 {
			unix.Close(fd)
		}
	}
}

// open resolves the name in the caller's root, which in a container or a chroot is not the guest's.
func (l location) open() (int, error) {
	if l.name == "" && l.flags&unix.AT_EMPTY_PATH != 0 {
		return unix.FcntlInt(uintptr(l.base), unix.F_DUPFD_CLOEXEC, 0)
	}
	name := l.name
	if l.base >= 0 {
		fd, err := l.resolve(l.base, name, unix.RESOLVE_BENEATH)
		if !errors.Is(err, unix.EXDEV) {
			return fd, err
		}
		// It leaves its folder, by ".." or by a link.
		name = strings.TrimPrefix(l.path(l.base), strings.TrimSuffix(l.path(l.root), "/")) + "/" + name
	}
	return l.resolve(l.root, name, unix.RESOLVE_IN_ROOT)
}

func (l location) resolve(dir int, name string, scope uint64) (int, error) {
	// A link under /proc would be followed with the guest's rights.
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: scope | unix.RESOLVE_NO_MAGICLINKS}
	if l.flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
		how.Flags |= unix.O_NOFOLLOW
	}
	const tries = 100 // any rename or mount on the machine makes a walk over ".." fail
	for try := 1; ; try++ {
		if fd, err := unix.Openat2(dir, name, &how); !errors.Is(err, unix.EAGAIN) || try == tries {
			return fd, err
		}
	}
}

func (l location) path(fd int) string {
	buffer := make([]byte, unix.PathMax)
	n, _ := unix.Readlinkat(l.proc, "thread-self/fd/"+strconv.Itoa(fd), buffer)
	return string(buffer[:max(n, 0)])
}
