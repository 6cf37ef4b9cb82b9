//go:build linux

package local

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/backend/idrange"
	"github.com/agentbox/agentbox/internal/backend/localstate"
	"github.com/agentbox/agentbox/internal/backend/owners"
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
	m.find()
	return m.found, m.reason
}

func (m *machineRange) find() {
	if m.found.IsZero() && m.reason == nil {
		m.found, m.reason = idrange.Find()
	}
}

// failed notes that a range could not be mapped.
func (m *machineRange) failed(r idrange.Range, reason error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.find(); m.found.Equal(r) {
		m.found, m.reason = idrange.Range{}, reason
	}
}

// noDocker is the reason why a sandbox cannot have Docker. It matches [agentbox.ErrUnenforceable].
type noDocker struct{ reason error }

func (n noDocker) Error() string      { return "Docker cannot run in the sandbox: " + n.reason.Error() }
func (n noDocker) Unwrap() error      { return n.reason }
func (noDocker) Is(target error) bool { return target == agentbox.ErrUnenforceable }

func refuseDocker(emulated error) error {
	return fault.Input(noDocker{fmt.Errorf("it needs real users, and %w", emulated)})
}

func (p *provider) checkDocker(id string) error {
	dir, err := p.stateDir(cmp.Or(id, "new")) // no sandbox has an ID so short
	if err != nil {
		return err
	}
	_, emulated, err := p.chooseUsers(dir, agentbox.Spec{})
	if emulated != nil {
		return refuseDocker(emulated)
	}
	return err
}

// chooseUsers returns those that a sandbox has had, or else the machine's. If they are
// emulated, it also says why.
func (p *provider) chooseUsers(dir localstate.Dir, spec agentbox.Spec) (users localstate.Users, emulated, err error) {
	forced := idrange.Emulated()
	if fault.Status(forced) == fault.StatusInput {
		return users, nil, forced
	}
	stored, err := dir.LoadUsers()
	if err != nil {
		return users, nil, err
	}
	if spec.Restore != "" {
		if saved, err := (checkpoints{p}).users(spec); err != nil {
			return users, nil, err
		} else if saved != nil && (stored == nil || stored.Range.IsZero() || saved.Range.IsZero()) {
			stored = saved
		}
	}
	if stored != nil && stored.Range.IsZero() {
		return *stored, fault.Hint(errors.New("this sandbox was made with emulated ones"), "make a new sandbox, once `agentbox doctor` says that users are real"), nil
	} else if stored != nil {
		return *stored, nil, nil
	}
	users.PlainLayers = spec.Restore != "" || exists(dir.Files())
	if emulated = forced; emulated == nil {
		users.Range, emulated = p.machine.get()
	}
	return users, emulated, nil
}

// replaceRange returns the users for a stopped sandbox whose range could not be mapped, for
// the cause given. It refuses if files would be left with owners that the sandbox lacks.
func (p *provider) replaceRange(dir localstate.Dir, spec agentbox.Spec, users localstate.Users, cause error) (_ localstate.Users, emulated, err error) {
	lost := users.Range
	p.machine.failed(lost, cause)
	users.Range, emulated = p.machine.get()
	if owners.Uses(lost, dir.Files()) {
		return users, nil, explainLostRange(lost, cause)
	}
	if users.Range.IsZero() && spec.Restore != "" && (checkpoints{p}).hasOthers(spec) {
		return users, nil, fmt.Errorf("the checkpoint has files of real users, and %w", emulated)
	}
	return users, emulated, nil
}

func explainLostRange(lost idrange.Range, cause error) error {
	err := fmt.Errorf("the sandbox has files that this machine's %s own, and %w", lost, cause)
	return fault.Hint(err, "if your account has lost those ids, add them again: "+lost.Command())
}

func (p *provider) helper(user hostUser) idrange.Helper {
	return idrange.Helper{Program: p.program, Range: user.others}
}
