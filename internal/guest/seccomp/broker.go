//go:build linux

package seccomp

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The kernel's struct seccomp_notif and struct seccomp_notif_resp.
type (
	notification struct {
		id     uint64
		pid    uint32
		_      uint32
		number int32
		_      uint32
		_      uint64
		args   [6]uint64
	}
	response struct {
		id    uint64
		_     int64
		errno int32
		flags uint32
	}
)

// Broker carries out the listener's chmod calls without their setuid and setgid bits, so that
// package managers and archivers succeed and the bits never reach a disk. It returns when no
// process is under the filter any more.
//
// proc is a procfs of the guest's own PID namespace. Each chmod runs inside the function as,
// which must give it no more rights than the process pid has.
//
// A call of fallocate goes ahead unless allocate, given its file and range, refuses.
func Broker(listener, proc *os.File, as func(pid int, do func() error) error, allocate func(file int, offset, length int64) error) {
	b := broker{int(proc.Fd())}
	for {
		var n notification
		switch err := ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n)); {
		case errors.Is(err, unix.EINTR), errors.Is(err, unix.ENOENT): // the caller has gone
			continue
		case err != nil:
			return
		}
		r := response{id: n.id}
		var err error
		if n.number != unix.SYS_FALLOCATE {
			err = b.chmod(&n, as)
		} else if err = b.fallocate(&n, allocate); err == nil {
			r.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
		}
		if err != nil {
			errno, ok := errors.AsType[unix.Errno](err)
			if !ok {
				errno = unix.EPERM
			}
			r.errno = -int32(errno)
		}
		_ = ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r))
	}
}

type broker struct{ proc int }

func (b broker) fallocate(n *notification, allocate func(int, int64, int64) error) error {
	const takesNoSpace = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_COLLAPSE_RANGE | unix.FALLOC_FL_INSERT_RANGE
	if n.args[1]&takesNoSpace != 0 {
		return nil
	}
	file, err := unix.Openat(b.proc, fmt.Sprintf("%d/fd/%d", n.pid, int32(n.args[0])), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil // the call itself says what is wrong with its file
	}
	defer unix.Close(file)
	return allocate(file, int64(n.args[2]), int64(n.args[3]))
}

func (b broker) chmod(n *notification, as func(int, func() error) error) error {
	pid, dir, name, mode, flags := int(n.pid), unix.AT_FDCWD, "", n.args[1], 0
	var err error
	switch n.number {
	case unix.SYS_FCHMOD:
		dir, flags = int(int32(n.args[0])), unix.AT_EMPTY_PATH
	case unix.SYS_FCHMODAT2:
		flags = int(n.args[3])
		fallthrough
	case unix.SYS_FCHMODAT:
		dir, mode = int(int32(n.args[0])), n.args[2]
		name, err = readString(pid, n.args[1])
	default:
		name, err = readString(pid, n.args[0])
	}
	if err != nil {
		return err
	}
	// This is how the C library changes a file without following a link.
	if fd, err := strconv.Atoi(strings.TrimPrefix(name, "/proc/self/fd/")); err == nil && name[0] == '/' {
		dir, name, flags = fd, "", unix.AT_EMPTY_PATH
	}
	from := fmt.Sprintf("%d/fd/%d", pid, dir)
	if dir == unix.AT_FDCWD || strings.HasPrefix(name, "/") {
		from = fmt.Sprintf("%d/cwd", pid)
	}
	base, err := unix.Openat(b.proc, from, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return unix.EBADF
	}
	defer unix.Close(base)
	return as(pid, func() error { return b.change(base, name, flags, uint32(mode)&0o7777&^setID) })
}

func (b broker) change(file int, name string, flags int, mode uint32) (err error) {
	if name != "" || flags&unix.AT_EMPTY_PATH == 0 {
		// A link under /proc would be followed with the guest's rights.
		how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS}
		if flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
			how.Flags |= unix.O_NOFOLLOW
		}
		if file, err = unix.Openat2(file, name, &how); err != nil {
			return err
		}
		defer unix.Close(file)
	}
	return unix.Fchmodat(b.proc, "thread-self/fd/"+strconv.Itoa(file), mode, 0)
}

// readString returns the path at an address of another process.
func readString(pid int, address uint64) (string, error) {
	buffer := make([]byte, unix.PathMax)
	local := unix.Iovec{Base: &buffer[0], Len: unix.PathMax}
	// In two parts, because the page after the path's end may not be mapped.
	first := unix.PathMax - int(address%unix.PathMax)
	remote := []unix.RemoteIovec{{Base: uintptr(address), Len: first}, {Base: uintptr(address) + uintptr(first), Len: unix.PathMax - first}}
	n, err := unix.ProcessVMReadv(pid, []unix.Iovec{local}, remote, 0)
	if err != nil {
		return "", err
	}
	name, _, ended := bytes.Cut(buffer[:n], []byte{0})
	if !ended {
		return "", unix.ENAMETOOLONG
	}
	return string(name), nil
}

func ioctl(f *os.File, request uintptr, argument unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, f.Fd(), request, uintptr(argument)); errno != 0 {
		return errno
	}
	return nil
}
