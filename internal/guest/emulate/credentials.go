//go:build linux

package emulate

import (
	"encoding/binary"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/seccomp"
)

// maxGroups is the kernel's NGROUPS_MAX.
const maxGroups = 65536

// nobody is the peer of a socket once that process has gone.
var nobody = owner{65534, 65534}

func (e *Emulator) simpleCall(c *seccomp.Call) (reply seccomp.Reply) {
	reply.Err = e.processes.change(c.PID, func(id *identity) (err error) {
		reply.Value, err = id.call(c.Number, c.Args)
		return err
	})
	return reply
}

// getThree is getresuid or getresgid.
func (e *Emulator) getThree(c *seccomp.Call) seccomp.Reply {
	id := e.processes.identity(c.PID)
	three := id.user
	if c.Number == unix.SYS_GETRESGID {
		three = id.group
	}
	for i, value := range []uint32{three.real, three.effective, three.saved} {
		if err := write(c, c.Args[i], &value); err != nil {
			return seccomp.Reply{Err: err}
		}
	}
	return seccomp.Reply{}
}

func (e *Emulator) getGroups(c *seccomp.Call) seccomp.Reply {
	groups := e.processes.identity(c.PID).groups
	reply := seccomp.Reply{Value: int64(len(groups) / 4)}
	if room := int64(int32(c.Args[0])); room != 0 && room < reply.Value {
		reply.Err = unix.EINVAL
	} else if room != 0 {
		reply.Err = writeBytes(c, c.Args[1], []byte(groups))
	}
	return reply
}

func (e *Emulator) setGroups(c *seccomp.Call) seccomp.Reply {
	count := uint32(c.Args[0])
	if count > maxGroups {
		return seccomp.Reply{Err: unix.EINVAL}
	}
	packed, groups := make([]byte, 4*count), make([]uint32, count)
	if err := c.Read(c.Args[1], packed); err != nil {
		return seccomp.Reply{Err: err}
	}
	_, _ = binary.Decode(packed, binary.NativeEndian, groups) // their sizes agree
	return seccomp.Reply{Err: e.processes.change(c.PID, func(id *identity) error { return id.setGroups(groups) })}
}

// capabilityCall is capget or capset. The kernel answers those about versions and about other processes.
func (e *Emulator) capabilityCall(c *seccomp.Call) seccomp.Reply {
	var header unix.CapUserHeader
	if read(c, c.Args[0], &header) != nil || c.Args[1] == 0 || header.Pid != 0 && header.Pid != innerID(e.proc, c.PID) {
		return proceed
	}
	var data [2]unix.CapUserData
	used := bytesOf(&data)
	switch header.Version {
	case unix.LINUX_CAPABILITY_VERSION_1:
		used = bytesOf(&data[0])
	case unix.LINUX_CAPABILITY_VERSION_2, unix.LINUX_CAPABILITY_VERSION_3:
	default:
		return proceed
	}
	if c.Number == unix.SYS_CAPGET {
		id := e.processes.identity(c.PID)
		data = capabilityData(id.effective, id.permitted, id.inheritable)
		return seccomp.Reply{Err: writeBytes(c, c.Args[1], used)}
	}
	if err := c.Read(c.Args[1], used); err != nil {
		return seccomp.Reply{Err: err}
	}
	join := func(low, high uint32) uint64 { return uint64(low) | uint64(high)<<32 }
	low, high := data[0], data[1]
	return seccomp.Reply{Err: e.processes.change(c.PID, func(id *identity) error {
		return id.set(join(low.Effective, high.Effective), join(low.Permitted, high.Permitted), join(low.Inheritable, high.Inheritable))
	})}
}

func capabilityData(effective, permitted, inheritable uint64) (data [2]unix.CapUserData) {
	for i := range data {
		data[i] = unix.CapUserData{Effective: uint32(effective >> (32 * i)), Permitted: uint32(permitted >> (32 * i)), Inheritable: uint32(inheritable >> (32 * i))}
	}
	return data
}

// exec changes the identity beforehand, since nothing says when the call has succeeded. So that a
// search along PATH does not, the program must exist.
func (e *Emulator) exec(c *seccomp.Call) seccomp.Reply {
	before := e.processes.identity(c.PID)
	after := before
	if after.exec(); after == before {
		return proceed
	}
	program := path{dir: unix.AT_FDCWD}
	if c.Number == unix.SYS_EXECVEAT {
		program = pathAt(c, c.Args[4])
	}
	if fd, name, err := program.open(c); err == nil {
		unix.Close(fd)
	} else if !throughProc(name) {
		return proceed
	}
	return seccomp.Reply{Continue: true, Err: e.processes.change(c.PID, func(id *identity) error {
		id.exec()
		return nil
	})}
}

func (e *Emulator) chroot(c *seccomp.Call) seccomp.Reply {
	if id := e.processes.identity(c.PID); !id.can(unix.CAP_SYS_CHROOT) {
		return seccomp.Reply{Err: unix.EPERM}
	}
	return proceed
}

// keepLimit ignores a change of the limit that carries the identity, as pam_limits makes at each login.
func (e *Emulator) keepLimit(c *seccomp.Call) seccomp.Reply {
	if c.Number == unix.SYS_SETRLIMIT || c.Args[3] == 0 {
		return seccomp.Reply{}
	}
	return seccomp.Reply{Err: write(c, c.Args[3], &unix.Rlimit{Cur: e.processes.hard, Max: e.processes.hard})}
}

// peer is getsockopt for SO_PEERCRED. It gives the ids that the peer has now, not those it connected with.
func (e *Emulator) peer(c *seccomp.Call) seccomp.Reply {
	var room int32
	if read(c, c.Args[4], &room) != nil || room < 0 {
		return proceed
	}
	socket, err := c.File(int(int32(c.Args[0])))
	if err != nil {
		return proceed
	}
	defer unix.Close(socket)
	peer, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil || peer.Uid != 0 {
		return proceed
	}
	who, alive := e.processes.effective(e.proc, strconv.Itoa(int(peer.Pid)))
	if !alive {
		who = nobody
	}
	room = min(room, unix.SizeofUcred)
	answer := unix.Ucred{Pid: innerID(e.proc, int(peer.Pid)), Uid: who.uid, Gid: who.gid}
	if err := writeBytes(c, c.Args[3], bytesOf(&answer)[:room]); err != nil {
		return seccomp.Reply{Err: err}
	}
	return seccomp.Reply{Err: write(c, c.Args[4], &room)}
}
