//go:build linux

package files

import (
	"io/fs"
	"path"
	"syscall"

	"github.com/agentbox/agentbox/internal/guest/account"
	"github.com/agentbox/agentbox/internal/wire"
)

// layerOwners works out the owners that a layer records, which are the same on every provider.
//
// Where root and the agent are one id, a file of theirs counts as the agent's if it
// was given to the agent, or is in a home of the agent's or in a folder that was given to it.
type layerOwners struct {
	emulated Owners // or nil
	given    *account.Given
	agent    account.Account // with the ids that the kernel has for it, where those are not root's
	folders  map[string]bool // the agent's
}

func newLayerOwners(emulated Owners, given *account.Given) *layerOwners {
	o := &layerOwners{emulated: emulated, given: given, agent: account.Agent(), folders: map[string]bool{wire.AgentHome: true}}
	for _, a := range account.Read().Accounts() {
		if a.Name == wire.Agent && !a.IsRoot() {
			o.agent = a
		}
		if a.IsAgent() && path.Dir(a.Home) == "/home" {
			o.folders[a.Home] = true
		}
	}
	return o
}

// of returns the owner of the file at an absolute path. It must be asked about a folder before its files.
func (o *layerOwners) of(name string, info fs.FileInfo) (uid, gid int) {
	s := info.Sys().(*syscall.Stat_t)
	uid, gid = int(s.Uid), int(s.Gid)
	if o.emulated != nil {
		uid, gid = o.emulated.Owner(name)
	}
	if uid == o.agent.UID || uid == 0 && (o.folders[name] || o.folders[path.Dir(name)] || o.given.Has(name)) {
		if uid = wire.AgentID; gid == 0 || gid == o.agent.GID {
			gid = wire.AgentID
		}
		if info.IsDir() {
			o.folders[name] = true
		}
	}
	return uid, gid
}
