//go:build linux

package users

import (
	"encoding/binary"
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/seccomp"
	"github.com/agentbox/agentbox/internal/wire"
)

// maxGroups is the kernel's limit for setgroups.
const maxGroups = 65536

// translated returns a call's arguments with the agent's real ids in the place of 1000.
func (h *handler) translated(c *seccomp.Call, call idCall) [6]uint64 {
	args := c.Args
	replace := func(places []int, agent int) {
		for _, n := range places {
			if uint32(args[n]) == wire.AgentID {
				args[n] = uint64(agent)
			}
		}
	}
	replace(call.uids, h.UID)
	replace(call.gids, h.GID)
	return args
}

// repeatTranslated has the caller make its call again with the real ids. The kernel thus checks its rights.
func (h *handler) repeatTranslated(c *seccomp.Call, call idCall) seccomp.Reply {
	args := h.translated(c, call)
	if args == c.Args {
		return proceed
	}
	return h.tracer().replace(c, func(t *tracee) (uint64, error) { return t.call(uint64(c.Number), args[:]...) })
}

func (h *handler) setIDs(c *seccomp.Call, call idCall) seccomp.Reply {
	// A change of the real or the effective id alone is temporary, as in sshd and its PAM modules.
	// The caller then stays root, whose files are the agent's.
	const saved = 2
	permanent := h.View != nil && len(call.uids) > 0 && c.Number != unix.SYS_SETFSUID
	for _, n := range call.uids {
		permanent = permanent && (uint32(c.Args[n]) == wire.AgentID || n == saved && int32(c.Args[n]) == -1)
	}
	if !permanent {
		return h.repeatTranslated(c, call)
	}
	return h.tracer().replace(c, func(t *tracee) (uint64, error) {
		uid := uint64(h.UID)
		if _, err := t.call(unix.SYS_SETRESUID, uid, uid, uid); err != nil {
			return 0, err
		}
		return 0, h.becomeAgent(t)
	})
}

// becomeAgent moves a thread that has the agent's real uid into the agent's user namespace, and
// takes its capabilities as setuid would. The kernel moves no process that has several threads,
// so such a one is moved when it next executes a program.
func (h *handler) becomeAgent(t *tracee) error {
	header, held := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3, Pid: int32(t.tid)}, [2]unix.CapUserData{}
	if err := unix.Capget(&header, &held[0]); err != nil {
		return err
	}
	// A program such as setpriv keeps them to change its groups afterwards. They end at its exec.
	var kept [2]unix.CapUserData
	if keep, _ := t.call(unix.SYS_PRCTL, unix.PR_GET_KEEPCAPS); keep == 1 {
		kept[0].Permitted, kept[1].Permitted = held[0].Permitted, held[1].Permitted
	}
	const noFile = ^uint64(0)
	view, err := t.call(unix.SYS_SETNS, noFile, unix.CLONE_NEWUSER)
	if err != nil {
		return err
	}
	_, err = t.call(unix.SYS_SETNS, view, unix.CLONE_NEWUSER)
	_, _ = t.call(unix.SYS_CLOSE, view) // it closes on exec in any case
	if t.awaitsExec = errors.Is(err, unix.EINVAL) && !h.inView(t.tid); err != nil && !errors.Is(err, unix.EINVAL) {
		return err
	}
	request, _ := binary.Append(nil, binary.NativeEndian, unix.CapUserHeader{Version: header.Version}) // fails only for types without a fixed size
	sets := uint64(len(request))
	request, _ = binary.Append(request, binary.NativeEndian, kept)
	err = t.with(request, func(address uint64) error {
		_, err := t.call(unix.SYS_CAPSET, address, address+sets)
		return err
	})
	// Joining gave it every capability there, and the request was in memory that others may write.
	if err != nil || unix.Capget(&header, &held[0]) != nil || held != kept {
		_ = unix.Kill(t.tid, unix.SIGKILL)
	}
	return err
}

// setns is refused, but for the two calls of becomeAgent. The first asks for the namespace's file.
func (h *handler) setns(c *seccomp.Call) seccomp.Reply {
	switch {
	case int(h.tracer().current.Load()) != c.PID || c.Args[1] != unix.CLONE_NEWUSER:
		return seccomp.Reply{Err: unix.EPERM}
	case int32(c.Args[0]) >= 0:
		return proceed
	}
	fd, err := c.Give(int(h.View.Fd()), true)
	return seccomp.Reply{Value: int64(fd), Err: err}
}

func (h *handler) setGroups(c *seccomp.Call) seccomp.Reply {
	count := uint32(c.Args[0])
	if count > maxGroups {
		return proceed
	}
	list, changed := make([]byte, 4*count), false
	if c.Read(c.Args[1], list) != nil {
		return proceed
	}
	for gid := range slices.Chunk(list, 4) {
		if binary.NativeEndian.Uint32(gid) == wire.AgentID {
			binary.NativeEndian.PutUint32(gid, uint32(h.GID))
			changed = true
		}
	}
	if !changed {
		return proceed
	}
	return h.tracer().replace(c, func(t *tracee) (uint64, error) {
		return 0, t.with(list, func(address uint64) error {
			_, err := t.call(unix.SYS_SETGROUPS, uint64(count), address)
			return err
		})
	})
}
