//go:build linux

package emulate

import (
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"
)

// unchanged is the id -1, with which a caller keeps the id that it has.
const unchanged = ^uint32(0)

// An identity is what the kernel calls a process's credentials. Its methods follow the
// kernel's rules, and one that fails changes nothing.
type identity struct {
	user, group ids
	groups      string // sorted, and packed as getgroups returns them
	capabilities
}

// ids are a process's user ids or its group ids.
type ids struct{ real, effective, saved, file uint32 }

func allOf(id uint32) ids { return ids{id, id, id, id} }

// newIdentity returns that of a user who has just logged in.
func newIdentity(uid, gid uint32, groups []uint32) identity {
	id := identity{user: allOf(uid), group: allOf(gid), groups: packGroups(groups)}
	id.bounding = rootCapabilities
	id.exec()
	return id
}

func packGroups(groups []uint32) string {
	packed, _ := binary.Append(nil, binary.NativeEndian, slices.Sorted(slices.Values(groups))) // cannot fail for numbers
	return string(packed)
}

// owner is who owns the files that the process makes.
func (id *identity) owner() owner { return owner{id.user.file, id.group.file} }

func (id *identity) inGroup(gid uint32) bool {
	for i := 0; i < len(id.groups); i += 4 {
		if binary.NativeEndian.Uint32([]byte(id.groups[i:i+4])) == gid {
			return true
		}
	}
	return gid == id.group.file
}

// call carries out one of the calls that have no argument in memory.
func (id *identity) call(number int, args [6]uint64) (int64, error) {
	a, b, c := uint32(args[0]), uint32(args[1]), uint32(args[2])
	before, anyUser, anyGroup := id.user, id.can(unix.CAP_SETUID), id.can(unix.CAP_SETGID)
	var err error
	switch number {
	case unix.SYS_GETUID:
		return int64(id.user.real), nil
	case unix.SYS_GETEUID:
		return int64(id.user.effective), nil
	case unix.SYS_GETGID:
		return int64(id.group.real), nil
	case unix.SYS_GETEGID:
		return int64(id.group.effective), nil
	case unix.SYS_PRCTL:
		return id.prctl(args)
	case unix.SYS_SETFSUID:
		old := id.user.setFile(a, anyUser)
		id.followFileUser(old, id.user.file)
		return int64(old), nil
	case unix.SYS_SETFSGID:
		return int64(id.group.setFile(a, anyGroup)), nil
	case unix.SYS_SETUID:
		err = id.user.set(a, anyUser)
	case unix.SYS_SETGID:
		err = id.group.set(a, anyGroup)
	case unix.SYS_SETREUID:
		err = id.user.setTwo(a, b, anyUser)
	case unix.SYS_SETREGID:
		err = id.group.setTwo(a, b, anyGroup)
	case unix.SYS_SETRESUID:
		err = id.user.setThree(a, b, c, anyUser)
	case unix.SYS_SETRESGID:
		err = id.group.setThree(a, b, c, anyGroup)
	default:
		err = unix.ENOSYS
	}
	id.followUser(before, id.user)
	return 0, err
}

func (id *identity) setGroups(groups []uint32) error {
	switch {
	case !id.can(unix.CAP_SETGID):
		return unix.EPERM
	case slices.Contains(groups, unchanged):
		return unix.EINVAL
	}
	id.groups = packGroups(groups)
	return nil
}

// exec makes the changes that starting a program makes.
func (id *identity) exec() {
	id.user.saved, id.user.file = id.user.effective, id.user.effective
	id.group.saved, id.group.file = id.group.effective, id.group.effective
	id.followExec(id.user)
}

// has reports whether a process may take an id without privilege.
func (s *ids) has(id uint32) bool {
	return id == unchanged || id == s.real || id == s.effective || id == s.saved
}

func or(id, otherwise uint32) uint32 {
	if id == unchanged {
		return otherwise
	}
	return id
}

// set is setuid or setgid.
func (s *ids) set(id uint32, privileged bool) error {
	switch {
	case id == unchanged:
		return unix.EINVAL
	case privileged:
		*s = allOf(id)
	case id == s.real || id == s.saved:
		s.effective, s.file = id, id
	default:
		return unix.EPERM
	}
	return nil
}

// setTwo is setreuid or setregid.
func (s *ids) setTwo(real, effective uint32, privileged bool) error {
	if !privileged && (real != unchanged && real != s.real && real != s.effective || !s.has(effective)) {
		return unix.EPERM
	}
	s.effective = or(effective, s.effective)
	if real != unchanged || effective != unchanged && effective != s.real {
		s.saved = s.effective
	}
	s.real, s.file = or(real, s.real), s.effective
	return nil
}

// setThree is setresuid or setresgid.
func (s *ids) setThree(real, effective, saved uint32, privileged bool) error {
	if !privileged && (!s.has(real) || !s.has(effective) || !s.has(saved)) {
		return unix.EPERM
	}
	if next := (ids{or(real, s.real), or(effective, s.effective), or(saved, s.saved), or(effective, s.file)}); next != *s {
		*s, s.file = next, next.effective
	}
	return nil
}

// setFile is setfsuid or setfsgid, which report no failure.
func (s *ids) setFile(id uint32, privileged bool) (old uint32) {
	if old = s.file; privileged || s.has(id) {
		s.file = or(id, old)
	}
	return old
}
