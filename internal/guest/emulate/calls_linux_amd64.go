package emulate

import (
	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/seccomp"
)

// The calls that newer architectures lack.
var oldCalls = []seccomp.Match{
	{Numbers: []uint32{unix.SYS_STAT, unix.SYS_LSTAT, unix.SYS_CHOWN, unix.SYS_LCHOWN, unix.SYS_CREAT, unix.SYS_MKDIR, unix.SYS_MKNOD, unix.SYS_SYMLINK}},
	{Numbers: []uint32{unix.SYS_OPEN}, AnyBits: map[int]uint32{1: unix.O_CREAT | temporary}},
}

func (e *Emulator) oldCall(c *seccomp.Call) seccomp.Reply {
	p := path{dir: unix.AT_FDCWD}
	if c.Number == unix.SYS_LSTAT || c.Number == unix.SYS_LCHOWN {
		p.flags = unix.AT_SYMLINK_NOFOLLOW
	}
	switch c.Number {
	case unix.SYS_STAT, unix.SYS_LSTAT:
		return e.stat(c, p, c.Args[1])
	case unix.SYS_CHOWN, unix.SYS_LCHOWN:
		return e.chown(c, p, c.Args[1], c.Args[2])
	case unix.SYS_OPEN:
		return e.open(c, p, c.Args[1], c.Args[2])
	case unix.SYS_CREAT:
		return e.open(c, p, unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC, c.Args[1])
	case unix.SYS_MKDIR:
		return e.mkdir(c, p, c.Args[1])
	case unix.SYS_MKNOD:
		return e.mknod(c, p, c.Args[1])
	case unix.SYS_SYMLINK:
		return e.symlink(c, path{dir: unix.AT_FDCWD, argument: 1})
	}
	return proceed
}
