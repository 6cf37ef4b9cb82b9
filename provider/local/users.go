//go:build linux

package local

import (
	"fmt"
	"sync"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/backend/idrange"
	"github.com/agentbox/agentbox/internal/fault"
)

// A machineRange is the range that this machine gives new sandboxes.
type machineRange struct {
	mu     sync.Mutex
	found  idrange.Range
	reason error // why there is none
}

func (m *machineRange) get() (idrange.Range, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.found.IsZero() && m.reason == nil {
		m.found, m.reason = idrange.Find()
	}
	return m.found, m.reason
}

// failed notes that a range could not be mapped.
func (m *machineRange) failed(r idrange.Range, reason error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.found.Equal(r) {
		m.found, m.reason = idrange.Range{}, reason
	}
}

func refuseDocker(reason error) error {
	return fault.Input(fmt.Errorf("a Docker engine in the sandbox %w: it needs real users, and %w", agentbox.ErrUnenforceable, reason))
}
