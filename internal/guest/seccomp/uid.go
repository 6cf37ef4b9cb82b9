//go:build linux

package seccomp

import (
	"slices"

	"golang.org/x/sys/unix"
)

// RefuseUID returns a filter that keeps a process from taking one uid, whatever its capabilities.
func RefuseUID(uid uint32) []unix.SockFilter {
	refuse := func(n int) program { return ifEqual(argument(n), list(uid), fail(unix.EPERM)) }
	return slices.Concat(
		on(list(unix.SYS_SETUID, unix.SYS_SETFSUID, unix.SYS_SETREUID, unix.SYS_SETRESUID), refuse(0)),
		on(list(unix.SYS_SETREUID, unix.SYS_SETRESUID), refuse(1)),
		on(list(unix.SYS_SETRESUID), refuse(2)),
		allow(),
	)
}
