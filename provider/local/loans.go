//go:build linux

package local

import (
	"os"
	"slices"
	"sync"
	"syscall"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/backend/localstate"
	"github.com/agentbox/agentbox/internal/backend/owners"
	"github.com/agentbox/agentbox/internal/sys/fspath"
	"github.com/agentbox/agentbox/internal/wire"
)

// loans has the file in which the guest marks its first use of another user.
type loans struct {
	mu     sync.Mutex
	file   *os.File // nil if there is nothing to give back, and once it is closed
	marked bool
}

func (l *loans) used() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.marked = l.marked || l.file != nil && localstate.UsedOthers(l.file)
	return l.marked
}

func (l *loans) close() {
	l.used()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file != nil {
		l.file.Close()
		l.file = nil
	}
}

// lend notes the mounts in which the sandbox's other users can come to own files.
func (s *sandbox) lend(mounts []agentbox.Mount) (err error) {
	if s.user.others.IsZero() {
		return nil
	}
	var folders []owners.Loan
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
		covered := slices.ContainsFunc(folders, func(outer owners.Loan) bool {
			return fspath.Within(outer.Path, loan.Path) && outer.UID == loan.UID && outer.GID == loan.GID
		})
		if !covered {
			folders = append(folders, loan)
		}
	}
	if folders == nil {
		return nil
	}
	slices.Reverse(folders) // an inner one has an owner of its own
	s.loans.file, err = s.dir.Lend(s.user.others, folders)
	return err
}
