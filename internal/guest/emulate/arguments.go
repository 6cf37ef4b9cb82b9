//go:build linux

package emulate

import (
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/seccomp"
)

// proceed leaves a call to the kernel. It is also the answer to most mistakes, which the kernel then names.
var proceed = seccomp.Reply{Continue: true}

// A path says which file a call is about.
type path struct {
	dir      int
	argument int // which points to the name, or noName
	flags    int
}

const noName = -1

// pathAt is that of a call whose first arguments are a folder and a name.
func pathAt(c *seccomp.Call, flags uint64) path {
	return path{dir: int(int32(c.Args[0])), argument: 1, flags: int(uint32(flags))}
}

// descriptor is the path of a call whose first argument is an open file.
func descriptor(c *seccomp.Call) path {
	return path{dir: max(-1, int(int32(c.Args[0]))), argument: noName, flags: unix.AT_EMPTY_PATH}
}

// open returns an O_PATH descriptor of the file, and the name that the caller gave.
func (p path) open(c *seccomp.Call) (fd int, name string, err error) {
	if p.argument != noName && (c.Args[p.argument] != 0 || p.flags&unix.AT_EMPTY_PATH == 0) {
		if name, err = c.String(p.argument); err != nil {
			return -1, "", err
		}
	}
	fd, err = c.Open(p.dir, name, p.flags)
	return fd, name, err
}

// throughProc reports whether a name may lead through a link in /proc, which the guest never follows for a caller.
func throughProc(name string) bool {
	return strings.HasPrefix(name, "/proc/") || strings.HasPrefix(name, "/dev/fd/") || strings.HasPrefix(name, "/dev/std")
}

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

func read[T any](c *seccomp.Call, address uint64, value *T) error {
	return c.Read(address, bytesOf(value))
}

func write[T any](c *seccomp.Call, address uint64, value *T) error {
	return writeBytes(c, address, bytesOf(value))
}

// writeBytes writes nothing to a caller that has stopped waiting, whose memory may be in other use.
func writeBytes(c *seccomp.Call, address uint64, data []byte) error {
	if !c.Waiting() {
		return unix.EINTR
	}
	return c.Write(address, data)
}
