//go:build linux

package local

import (
	"os"
	"slices"
	"syscall"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/backend/owners"
	"github.com/agentbox/agentbox/internal/sys/fspath"
	"github.com/agentbox/agentbox/internal/wire"
)

// lend notes the mounts in which the sandbox's other users can come to own files. It returns
// the file in which the guest marks its first use of one, or nil if there is nothing to give back.
func (s *sandbox) lend(mounts []agentbox.Mount) (*os.File, error) {
	if s.user.others.IsZero() {
		return nil, nil
	}
	var loans []owners.Loan
	for _, m := range mounts {
		// The guest makes a stand-in writable where it uses it.
		if m.Access != agentbox.ReadWrite && !fspath.Within(wire.StandIns, m.Target) {
			continue
		}
		info, err := os.Stat(m.Source)
		if err != nil {
			continue // mounting it fails too
		}
		status := info.Sys().(*syscall.Stat_t)
		loan := owners.Loan{Path: m.Source, UID: int(status.Uid), GID: int(status.Gid)}
		covered := slices.ContainsFunc(loans, func(outer owners.Loan) bool {
			return fspath.Within(outer.Path, loan.Path) && outer.UID == loan.UID && outer.GID == loan.GID
		})
		if !covered {
			loans = append(loans, loan)
		}
	}
	if loans == nil {
		return nil, nil
	}
	slices.Reverse(loans) // an inner one has an owner of its own
	return s.dir.Lend(s.user.others, loans)
}
