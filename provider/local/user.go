//go:build linux

package local

import (
	"os"
	"syscall"

	"github.com/agentbox/agentbox/internal/backend/idrange"
)

// A hostUser is who a sandbox's processes are on the host.
type hostUser struct {
	uid, gid int // of root and the agent
	// lent means that it is not the user who runs agentbox, and so can reach
	// none of that user's files by itself.
	lent bool
	// others has the ids of the sandbox's other users. If it is zero, they are emulated.
	others idrange.Range
}

func chooseUser() hostUser {
	if idrange.HostRoot() {
		return hostUser{uid: idrange.LentID, gid: idrange.LentID, lent: true}
	}
	return hostUser{uid: os.Geteuid(), gid: os.Getegid()}
}

// asRoot returns the attributes of a process that is the user, and root of a new user namespace.
// Once it has started, mapOthers must be called for it.
func (u hostUser) asRoot() *syscall.SysProcAttr {
	if !u.lent && !u.others.IsZero() {
		return idrange.Unmapped()
	}
	attr := &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: u.others.UIDs.Map(u.uid), GidMappings: u.others.GIDs.Map(u.gid)}
	if u.lent {
		attr.GidMappingsEnableSetgroups, attr.Credential = true, &syscall.Credential{} // without root's groups
	}
	return attr
}

// mapOthers gives a process the ids that only newuidmap and newgidmap can.
func (u hostUser) mapOthers(pid int) error {
	if u.lent || u.others.IsZero() {
		return nil
	}
	return u.others.Apply(pid)
}

// give makes the user the owner of a file.
func (u hostUser) give(name string) error {
	if !u.lent {
		return nil
	}
	return os.Chown(name, u.uid, u.gid)
}
