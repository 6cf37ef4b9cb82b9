//go:build linux

package dockerd

import (
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/seccomp"
	"github.com/agentbox/agentbox/internal/guest/users"
)

// fileCapabilities matches the calls that may give a file capabilities, by the two sizes that those can have.
func fileCapabilities() []seccomp.Match {
	calls := []uint32{unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR}
	return []seccomp.Match{{Numbers: calls, Args: map[int]uint32{3: 20}}, {Numbers: calls, Args: map[int]uint32{3: 24}}}
}

// answer serves the calls of the daemon and of containers that their filter passes on.
func (e *Engine) answer(c *seccomp.Call) seccomp.Reply {
	switch c.Number {
	case unix.SYS_MOUNT:
		return e.mount(c)
	case unix.SYS_OPENAT:
		fd, err := e.createWithoutSetID(c)
		return seccomp.Reply{Value: int64(fd), Err: err}
	}
	return seccomp.Reply{Err: e.setAttribute(c)}
}

func (e *Engine) status(c *seccomp.Call) (status, error) {
	text, err := readProc(e.config.Proc, strconv.Itoa(c.PID)+"/status")
	return status(text), err
}

// createWithoutSetID makes a new file without the setuid and setgid bits that were asked
// for. The daemon unpacks images in that way.
func (e *Engine) createWithoutSetID(c *seccomp.Call) (int, error) {
	caller, err := e.status(c)
	if err != nil {
		return -1, err
	}
	flags := int(int32(c.Args[2]))
	if flags&unix.O_CREAT == 0 {
		return -1, unix.EPERM
	}
	umask, err := caller.number("Umask", 8)
	if err != nil {
		return -1, err
	}
	name, err := c.String(1)
	if err != nil {
		return -1, err
	}
	parent, base := path.Split(name)
	dir, err := c.Open(int(int32(c.Args[0])), parent+".", 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(dir)
	file, mode := -1, uint32(c.Args[3]&0o1777&^umask)
	if err := users.AsProcess(e.config.Proc)(c.PID, func() (err error) {
		// Only a new file: the guest must open nothing for the caller that is there already.
		file, err = unix.Openat(dir, base, flags|unix.O_EXCL|unix.O_CLOEXEC, mode)
		return err
	}); err != nil {
		return -1, err
	}
	defer unix.Close(file)
	return c.Give(file, flags&unix.O_CLOEXEC != 0)
}

// setAttribute carries out a call that matched [fileCapabilities], unless it is one. Like a setuid
// bit, capabilities have no effect in the sandbox, but in a folder of root's they would on the host.
func (e *Engine) setAttribute(c *seccomp.Call) error {
	name, err := c.String(1)
	switch {
	case err != nil || name == "security.capability":
		return err
	case !strings.HasPrefix(name, "user."):
		return unix.EPERM
	}
	value := make([]byte, uint32(c.Args[3]))
	if err := c.Read(c.Args[2], value); err != nil {
		return err
	}
	dir, target, flags := unix.AT_FDCWD, "", 0
	switch c.Number {
	case unix.SYS_FSETXATTR:
		dir, flags = int(int32(c.Args[0])), unix.AT_EMPTY_PATH
	case unix.SYS_LSETXATTR:
		flags = unix.AT_SYMLINK_NOFOLLOW
		fallthrough
	default:
		if target, err = c.String(0); err != nil {
			return err
		}
	}
	place, err := c.Open(dir, target, flags)
	if err != nil {
		return err
	}
	defer unix.Close(place)
	var info unix.Stat_t
	if err := unix.Fstat(place, &info); err != nil {
		return err
	}
	if kind := info.Mode & unix.S_IFMT; kind != unix.S_IFREG && kind != unix.S_IFDIR {
		return unix.EPERM
	}
	file, err := openProc(e.config.Proc, "thread-self/fd/"+strconv.Itoa(place), unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return err
	}
	defer file.Close()
	return users.AsProcess(e.config.Proc)(c.PID, func() error { return unix.Fsetxattr(int(file.Fd()), name, value, int(c.Args[4])) })
}
