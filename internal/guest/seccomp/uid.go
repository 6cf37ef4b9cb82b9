//go:build linux

package seccomp

import (
	"slices"

	"golang.org/x/sys/unix"
)

// onIDs runs then for each argument that is a uid or a gid, in the calls that set a process's or a file's.
func onIDs(then func(n int) program) program {
	return slices.Concat(
		onUIDs(then),
		on(list(unix.SYS_SETGID, unix.SYS_SETFSGID, unix.SYS_SETREGID, unix.SYS_SETRESGID), then(0)),
		on(append(list(unix.SYS_SETREGID, unix.SYS_SETRESGID, unix.SYS_FCHOWN), oldChown...), then(1)),
		on(append(list(unix.SYS_SETRESGID, unix.SYS_FCHOWN, unix.SYS_FCHOWNAT), oldChown...), then(2)),
		on(list(unix.SYS_FCHOWNAT), then(3)),
	)
}

// onUIDs is like onIDs, for a process's uids alone.
func onUIDs(then func(n int) program) program {
	return slices.Concat(
		on(list(unix.SYS_SETUID, unix.SYS_SETFSUID, unix.SYS_SETREUID, unix.SYS_SETRESUID), then(0)),
		on(list(unix.SYS_SETREUID, unix.SYS_SETRESUID), then(1)),
		on(list(unix.SYS_SETRESUID), then(2)),
	)
}

// RefuseUID returns a filter that keeps a process from taking one uid, whatever its capabilities.
func RefuseUID(uid uint32) []unix.SockFilter {
	return append(onUIDs(func(n int) program { return ifEqual(argument(n), list(uid), fail(unix.EPERM)) }), allow()...)
}

// IgnoreID returns a filter that reports success for each change of user, group or owner that
// names one id, without making it. It is for hosts where a filter can have no listener.
func IgnoreID(id uint32) []unix.SockFilter {
	return append(onIDs(func(n int) program { return ifEqual(argument(n), list(id), fail(0)) }), allow()...)
}

// IgnoreIDs is like [IgnoreID], for all ids.
func IgnoreIDs() []unix.SockFilter {
	return slices.Concat(onIDs(func(int) program { return fail(0) }), on(list(unix.SYS_SETGROUPS), fail(0)), allow())
}
