//go:build linux

package namespaces

import (
	"fmt"
	"os"
	"sync"

	"github.com/agentbox/agentbox/internal/guest/account"
	"github.com/agentbox/agentbox/internal/guest/spawn"
	"github.com/agentbox/agentbox/internal/wire"
)

// loans tells the host when the workload first uses a user or a group besides root's and the agent's.
// Only then does the host look through its folders for their files once the sandbox has stopped.
type loans struct {
	file *os.File // nil if there are no such folders or users

	mu   sync.Mutex
	told bool
}

// use must return before any of the ids is used.
func (l *loans) use(ids ...int) error {
	for _, id := range ids {
		if id != 0 && id != wire.AgentID {
			return l.tell()
		}
	}
	return nil
}

// useAccount counts the account's groups too, since the agent's chgrp to one of them is not intercepted.
func (l *loans) useAccount(a account.Account) error {
	return l.use(append([]int{a.UID, a.GID}, a.Groups...)...)
}

func (l *loans) tell() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.told || l.file == nil {
		return nil
	}
	if _, err := l.file.WriteString("\n"); err != nil {
		return fmt.Errorf("note the use of another user: %w", err)
	}
	l.told = true
	return nil
}

// limitEngine is limit for Docker's processes, which may use any id.
func (w *workload) limitEngine(p *spawn.Plan) {
	w.limit(p)
	if err := w.loans.tell(); err != nil {
		p.Err = err
	}
}
