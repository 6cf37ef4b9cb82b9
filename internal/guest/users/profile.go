//go:build linux

package users

import (
	"encoding/binary"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/account"
	"github.com/agentbox/agentbox/internal/guest/seccomp"
	"github.com/agentbox/agentbox/internal/guest/spawn"
	"github.com/agentbox/agentbox/internal/wire"
)

// A Sandbox is what [Map.Profile] needs to know besides the ids.
type Sandbox struct {
	Spawner *spawn.Spawner
	// Proc is a procfs of the guest's own PID namespace.
	Proc *os.File
	// Mounted, if not nil, reports whether a file is in a folder of the host's. No such
	// file is given to another user than root and the agent.
	Mounted func(file int) bool
	// Given, if not nil, notes the files that are given to the agent.
	Given *account.Given
	// GuestUID, if not 0, is the real uid of a guest that the workload can see. Root then
	// lacks CAP_KILL, and the broker sends its signals to all processes but that uid's.
	GuestUID int
}

// A handler answers the intercepted calls.
type handler struct {
	*Map
	Sandbox
	tracer func() *tracer
}

// The call that start-stop-daemon makes to recognise a daemon is told from others by its buffer's size.
const daemonCheckSize = 256

// Profile returns the filter for all users but the agent. It passes on only rare calls, so that
// other work runs at full speed.
func (m *Map) Profile(s Sandbox) seccomp.Profile {
	h := &handler{Map: m, Sandbox: s}
	h.tracer = sync.OnceValue(func() *tracer { return newTracer(s.Spawner, h.becomeAgent) })
	p := seccomp.Profile{Handle: h.handle}
	intercept := func(args map[int]uint32, numbers ...uint32) {
		p.Intercept = append(p.Intercept, seccomp.Match{Numbers: numbers, Args: args})
	}
	intercept(map[int]uint32{3: daemonCheckSize}, unix.SYS_READLINKAT)
	intercept(map[int]uint32{2: daemonCheckSize}, oldReadlink...)
	if s.GuestUID != 0 {
		intercept(nil, unix.SYS_KILL)
		intercept(map[int]uint32{0: unix.AF_NETLINK, 2: unix.NETLINK_AUDIT}, unix.SYS_SOCKET)
	}
	if m.UID == wire.AgentID && m.GID == wire.AgentID {
		return p
	}
	for _, call := range idCalls() {
		for _, n := range slices.Concat(call.uids, call.gids) {
			if call.chown && s.Mounted != nil { // dpkg's many calls for root stay in the kernel
				p.Intercept = append(p.Intercept, seccomp.Match{Numbers: []uint32{call.number}, AnyBits: map[int]uint32{n: ^uint32(0)}})
			} else {
				intercept(map[int]uint32{n: wire.AgentID}, call.number)
			}
		}
	}
	intercept(nil, unix.SYS_SETGROUPS)
	if m.View != nil {
		intercept(map[int]uint32{1: unix.SOL_SOCKET, 2: unix.SO_PEERCRED}, unix.SYS_GETSOCKOPT)
		p.Decide = []seccomp.Match{{Numbers: []uint32{unix.SYS_SETNS}}}
	}
	return p
}

// An idCall is a system call, and those of its arguments that are ids.
type idCall struct {
	number     uint32
	uids, gids []int
	chown      bool
}

var idCalls = sync.OnceValue(func() []idCall {
	one, two, three := []int{0}, []int{0, 1}, []int{0, 1, 2}
	calls := []idCall{
		{number: unix.SYS_SETUID, uids: one}, {number: unix.SYS_SETFSUID, uids: one},
		{number: unix.SYS_SETREUID, uids: two}, {number: unix.SYS_SETRESUID, uids: three},
		{number: unix.SYS_SETGID, gids: one}, {number: unix.SYS_SETFSGID, gids: one},
		{number: unix.SYS_SETREGID, gids: two}, {number: unix.SYS_SETRESGID, gids: three},
		{unix.SYS_FCHOWNAT, []int{2}, []int{3}, true},
	}
	for _, number := range append([]uint32{unix.SYS_FCHOWN}, oldChown...) {
		calls = append(calls, idCall{number, []int{1}, []int{2}, true})
	}
	return calls
})

var proceed = seccomp.Reply{Continue: true}

func (h *handler) handle(c *seccomp.Call) seccomp.Reply {
	switch {
	case c.Number == unix.SYS_SETNS:
		return h.setns(c)
	case c.Number == unix.SYS_SOCKET:
		// A container's root may not write to the audit log, and su refuses to work unless there is none.
		return seccomp.Reply{Err: unix.EPROTONOSUPPORT}
	case h.inView(c.PID): // it has become the agent, and 1000 is its own id there
		return proceed
	case c.Number == unix.SYS_KILL:
		return h.kill(c)
	case c.Number == unix.SYS_GETSOCKOPT:
		return h.peerCredentials(c)
	case c.Number == unix.SYS_SETGROUPS:
		return h.setGroups(c)
	}
	i := slices.IndexFunc(idCalls(), func(call idCall) bool { return int(call.number) == c.Number })
	switch {
	case i < 0:
		return h.readProgramLink(c)
	case idCalls()[i].chown:
		return h.chown(c, idCalls()[i])
	}
	return h.setIDs(c, idCalls()[i])
}

// inView reports whether a thread is in the agent's user namespace.
func (h *handler) inView(pid int) bool {
	var theirs, view unix.Stat_t
	return h.View != nil && unix.Fstatat(int(h.Proc.Fd()), strconv.Itoa(pid)+"/ns/user", &theirs, 0) == nil &&
		unix.Fstat(int(h.View.Fd()), &view) == nil && theirs.Ino == view.Ino
}

// isRoot reports whether a thread could become any user.
func (h *handler) isRoot(pid int) bool {
	c, err := credentialsOf(h.Proc, pid)
	return err == nil && c.Capabilities&(1<<unix.CAP_SETUID) != 0
}

// peerCredentials tells a service that a client is the agent, where the kernel would say root.
func (h *handler) peerCredentials(c *seccomp.Call) seccomp.Reply {
	socket, err := c.File(int(int32(c.Args[0])))
	if err != nil {
		return proceed
	}
	defer unix.Close(socket)
	peer, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil || int(peer.Uid) != h.UID || !h.inView(int(peer.Pid)) {
		return proceed
	}
	var room [4]byte
	if c.Read(c.Args[4], room[:]) != nil || int32(binary.NativeEndian.Uint32(room[:])) < unix.SizeofUcred {
		return proceed
	}
	s, _ := readStatus(h.Proc, int(peer.Pid)) // if it has gone, any id will do
	if ids := s.numbers("NSpid", 10); len(ids) > 0 {
		peer.Pid = int32(ids[len(ids)-1])
	}
	if peer.Uid = wire.AgentID; int(peer.Gid) == h.GID {
		peer.Gid = wire.AgentID
	}
	answer, _ := binary.Append(nil, binary.NativeEndian, peer) // fails only for types without a fixed size
	if err := c.Write(c.Args[3], answer); err != nil {
		return seccomp.Reply{Err: err}
	}
	return seccomp.Reply{Err: c.Write(c.Args[4], binary.NativeEndian.AppendUint32(nil, unix.SizeofUcred))}
}

// readProgramLink tells root which program another user's process runs. Without that, "service
// NAME stop" finds no daemon and reports success. CAP_SYS_PTRACE would allow it too, but would
// also open the guest's children before they have given up its privileges.
func (h *handler) readProgramLink(c *seccomp.Call) seccomp.Reply {
	first := 0
	if c.Number == unix.SYS_READLINKAT {
		first = 1
	}
	name, _ := c.String(first) // the kernel says what is wrong with it
	pid, _ := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(name, "/proc/"), "/exe"))
	if name != "/proc/"+strconv.Itoa(pid)+"/exe" || !h.isRoot(c.PID) {
		return proceed
	}
	target := make([]byte, daemonCheckSize)
	n, err := unix.Readlink(name, target)
	if err != nil {
		return proceed
	}
	return seccomp.Reply{Value: int64(n), Err: c.Write(c.Args[first+1], target[:n])}
}

// kill sends root's signal to another user's process.
func (h *handler) kill(c *seccomp.Call) seccomp.Reply {
	pid := int(int32(c.Args[0]))
	s, _ := readStatus(h.Proc, pid) // the kernel deals with a group, or a process that is not there
	uids := s.numbers("Uid", 10)
	if len(uids) == 0 || uids[0] == 0 || slices.Contains(uids, uint64(h.GuestUID)) || !h.isRoot(c.PID) {
		return proceed
	}
	return seccomp.Reply{Err: unix.Kill(pid, unix.Signal(int32(c.Args[1])))}
}
