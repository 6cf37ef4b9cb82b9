//go:build linux

package emulate

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/seccomp"
	"github.com/agentbox/agentbox/internal/wire"
)

const pathFlags = unix.AT_SYMLINK_NOFOLLOW | unix.AT_EMPTY_PATH

// seenBy returns the owner of a file as a process sees it. To the agent, however it
// logged in, root's files are its own.
func (e *Emulator) seenBy(id *identity, f *file) owner {
	if f.Uid != 0 { // the host's, such as /dev/null
		if who, ok := e.owners.recall(f); ok {
			return who
		}
		return owner{f.Uid, f.Gid}
	}
	if f.Mnt_id == e.workloadProc && f.isDir() {
		// This is how ps and start-stop-daemon find whose a process is.
		if pid := strings.TrimPrefix(e.owners.name(f), "/proc/"); strings.Trim(pid, "0123456789") == "" {
			if who, alive := e.processes.effective(f.fd, "."); alive {
				return who
			}
		}
	}
	who := e.owners.get(f)
	if who == root && id.user.file == wire.AgentID {
		return agent
	}
	return who
}

// status serves the stat family. It calls answer only if the kernel would name the wrong owner.
func (e *Emulator) status(c *seccomp.Call, p path, answer func(fd int, who owner) error) seccomp.Reply {
	if p.flags&^(pathFlags|unix.AT_NO_AUTOMOUNT|unix.AT_STATX_SYNC_TYPE) != 0 {
		return proceed
	}
	fd, name, err := p.open(c)
	if err != nil {
		return proceed
	}
	defer unix.Close(fd)
	if p.flags&unix.AT_SYMLINK_NOFOLLOW != 0 && strings.HasPrefix(name, "/proc/self/") {
		return proceed // it asks about a descriptor's link, and Open has given the file
	}
	f, err := inspect(fd)
	if err != nil {
		return proceed
	}
	id := e.processes.identity(c.PID)
	who := e.seenBy(&id, &f)
	if who == root || who == (owner{f.Uid, f.Gid}) {
		return proceed
	}
	return seccomp.Reply{Err: answer(fd, who)}
}

func (e *Emulator) stat(c *seccomp.Call, p path, address uint64) seccomp.Reply {
	return e.status(c, p, func(fd int, who owner) error {
		var status unix.Stat_t
		if err := unix.Fstat(fd, &status); err != nil {
			return err
		}
		status.Uid, status.Gid = who.uid, who.gid
		return write(c, address, &status)
	})
}

func (e *Emulator) statx(c *seccomp.Call) seccomp.Reply {
	p := pathAt(c, c.Args[2])
	return e.status(c, p, func(fd int, who owner) error {
		var status unix.Statx_t
		if err := unix.Statx(fd, "", p.flags|unix.AT_EMPTY_PATH, int(uint32(c.Args[3])), &status); err != nil {
			return err
		}
		status.Uid, status.Gid = who.uid, who.gid
		return write(c, c.Args[4], &status)
	})
}

func (e *Emulator) chown(c *seccomp.Call, p path, uid, gid uint64) seccomp.Reply {
	if p.flags&^pathFlags != 0 {
		return seccomp.Reply{Err: unix.EINVAL}
	}
	fd, name, err := p.open(c)
	if err != nil && throughProc(name) {
		return seccomp.Reply{} // such as /dev/stdout, which every user can use already
	} else if err != nil {
		return seccomp.Reply{Err: err}
	}
	defer unix.Close(fd)
	f, err := inspect(fd)
	if err != nil {
		return seccomp.Reply{Err: err}
	}
	id := e.processes.identity(c.PID)
	old := e.seenBy(&id, &f)
	wanted := owner{or(uint32(uid), old.uid), or(uint32(gid), old.gid)}
	switch {
	case wanted == old:
		return seccomp.Reply{}
	case !id.can(unix.CAP_CHOWN) && (old.uid != id.user.file || wanted.uid != old.uid || !id.inGroup(wanted.gid)):
		return seccomp.Reply{Err: unix.EPERM}
	}
	return seccomp.Reply{Err: e.owners.set(&f, wanted)}
}
