//go:build linux

package users

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/seccomp"
	"github.com/agentbox/agentbox/internal/wire"
)

// chown gives to the real agent what is meant for 1000. In a folder of the host's it ignores
// other users, so that what "sudo tar x" or "sudo cp -a" leaves there is the host user's.
// Only an empty folder can be given away there, as for a database's files.
func (h *handler) chown(c *seccomp.Call, call idCall) seccomp.Reply {
	uid, gid := int(int32(c.Args[call.uids[0]])), int(int32(c.Args[call.gids[0]]))
	dir, name, flags, err := chownTarget(c)
	if err != nil {
		return proceed // the kernel says what is wrong with the name
	}
	file, err := c.Open(dir, name, flags)
	if err != nil {
		// It is missing, or behind a link of /proc that only the caller can follow.
		return h.repeatTranslated(c, call)
	}
	mounted := h.Mounted != nil && h.Mounted(file) && !isEmptyFolder(file)
	unix.Close(file)
	if !mounted && uid != wire.AgentID && gid != wire.AgentID {
		return proceed
	}
	owner := func(id, agent int) int {
		if mounted && id != 0 && id != wire.AgentID {
			return -1
		}
		return translate(id, agent)
	}
	return seccomp.Reply{Err: c.Use(dir, name, flags, func(file int) error {
		err := unix.Fchownat(file, "", owner(uid, h.UID), owner(gid, h.GID), unix.AT_EMPTY_PATH)
		if err == nil && uid == wire.AgentID {
			h.Given.Add(file)
		}
		return err
	})}
}

func isEmptyFolder(file int) bool {
	fd, err := unix.Openat(file, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	folder := os.NewFile(uintptr(fd), "folder")
	defer folder.Close()
	_, err = folder.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

// chownTarget returns a call's file as fchownat takes it.
func chownTarget(c *seccomp.Call) (dir int, name string, flags int, err error) {
	switch c.Number {
	case unix.SYS_FCHOWN:
		return int(int32(c.Args[0])), "", unix.AT_EMPTY_PATH, nil
	case unix.SYS_FCHOWNAT:
		name, err = c.String(1)
		return int(int32(c.Args[0])), name, int(int32(c.Args[4])), err
	case oldLchown:
		flags = unix.AT_SYMLINK_NOFOLLOW
	}
	name, err = c.String(0)
	return unix.AT_FDCWD, name, flags, err
}
