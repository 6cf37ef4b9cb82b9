//go:build linux

// Package users gives the workload real users, where the guest's user namespace has their ids.
//
// One id is special. Users know the agent as 1000, while the kernel has another id for it: in
// a local sandbox root's own, which the agent's user namespace shows as 1000. Left alone,
// root's "chown 1000" or "su agent" would mean a stranger, so [Map.Profile] translates them.
package users

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/account"
	"github.com/agentbox/agentbox/internal/guest/spawn"
	"github.com/agentbox/agentbox/internal/wire"
)

// A Map says who the agent is to the kernel, and what root may do.
type Map struct {
	// UID and GID are the agent's, in the guest's user namespace.
	UID, GID int
	// View, if not nil, is the agent's user namespace, in which those read as 1000.
	View *os.File
	// Capabilities are root's.
	Capabilities []int
}

func translate(id, agent int) int {
	if id == wire.AgentID {
		return agent
	}
	return id
}

// Credentials returns an account's, as the guest's user namespace has them.
func (m *Map) Credentials(a account.Account) Credentials {
	c := Credentials{UID: translate(a.UID, m.UID), GID: translate(a.GID, m.GID)}
	if a.IsRoot() {
		c.Capabilities = spawn.CapabilityMask(m.Capabilities)
	}
	// Root and the agent are the host's user, and keep the groups that open a shared project to them.
	if len(a.Groups) > 0 || !a.IsRoot() && !a.IsAgent() {
		c.Groups = []uint32{uint32(c.GID)}
	}
	for _, gid := range a.Groups {
		if gid == 0 && a.IsAgent() && m.View != nil {
			continue // which is its own group
		}
		c.Groups = append(c.Groups, uint32(translate(gid, m.GID)))
	}
	slices.Sort(c.Groups)
	c.Groups = slices.Compact(c.Groups)
	return c
}

// Become adds the steps that make a child of the guest a process of an account.
func (m *Map) Become(p *spawn.Plan, a account.Account) {
	c := m.Credentials(a)
	switch {
	case a.IsRoot():
		p.Bound(m.Capabilities...)
		c.adopt(p)
		p.Capabilities(m.Capabilities...)
	case a.IsAgent():
		if m.View == nil {
			p.Bound()
		}
		c.adopt(p)
		if m.View != nil {
			p.Call("become the agent", unix.SYS_SETNS, m.View.Fd(), unix.CLONE_NEWUSER)
			p.Bound()
		}
		p.Capabilities()
	default:
		// It enters its working folder as root, since that may be closed to it, as a project often is.
		p.Bound()
		Credentials{}.adopt(p)
		p.Capabilities(unix.CAP_SETUID, unix.CAP_SETGID, unix.CAP_DAC_OVERRIDE)
		p.AfterEntering = func() {
			c.adopt(p)
			p.Capabilities()
		}
	}
}

// adopt adds the steps that set a child's ids.
func (c Credentials) adopt(p *spawn.Plan) {
	if c.Groups != nil {
		p.Call("set the groups", unix.SYS_SETGROUPS, uintptr(len(c.Groups)), spawn.Slice(p, c.Groups))
	}
	uid, gid := uintptr(c.UID), uintptr(c.GID)
	p.Call("change the group", unix.SYS_SETRESGID, gid, gid, gid)
	p.Call("change the user", unix.SYS_SETRESUID, uid, uid, uid)
	// The change has reset this to the host's default, and the child is still a copy of the guest.
	p.Call("keep the child from being traced", unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 0)
}

// As runs do with the rights over files that an account has.
func (m *Map) As(a account.Account, do func() error) error { return m.Credentials(a).As(do) }
