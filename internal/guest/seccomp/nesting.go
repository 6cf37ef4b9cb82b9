//go:build linux

package seccomp

import (
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// nesting returns the rules that come first in a container engine's filter. It may make every
// namespace but a user's, and enter and rearrange those that it has made. Its mounts go to the
// profile's Handle, and so does the creation of a setuid or setgid file, which archives ask for.
func nesting(unless func(program) program, brokered program) program {
	return slices.Concat(
		// Runtimes do without these only on a kernel that seems to lack them.
		on(list(
			unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_MOUNT_SETATTR, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT,
			unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_SETXATTRAT,
		), unless(fail(unix.ENOSYS))),
		on(list(unix.SYS_SETNS, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT), allow()),
		on(list(unix.SYS_CLONE, unix.SYS_UNSHARE), slices.Concat(ifAny(argument(0), unix.CLONE_NEWUSER, unless(fail(unix.EPERM))), allow())),
		on(list(unix.SYS_MOUNT), unless(brokered)),
		on(list(unix.SYS_OPENAT), ifAny(argument(2), creates, ifAny(argument(3), setID, brokered))),
	)
}

// Give installs a copy of file among the caller's descriptors, and returns its number there.
func (c *Call) Give(file int, closeOnExec bool) (int, error) {
	request := struct { // the kernel's struct seccomp_notif_addfd
		id                      uint64
		_, source, _, openFlags uint32
	}{id: c.id, source: uint32(file)}
	if closeOnExec {
		request.openFlags = unix.O_CLOEXEC
	}
	for {
		fd, _, errno := unix.Syscall(unix.SYS_IOCTL, c.broker.Listener.Fd(), unix.SECCOMP_IOCTL_NOTIF_ADDFD, uintptr(unsafe.Pointer(&request)))
		if errno == 0 {
			return int(fd), nil
		} else if errno != unix.EINTR {
			return -1, errno
		}
	}
}
