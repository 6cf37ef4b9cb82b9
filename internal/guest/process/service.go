//go:build linux

package process

import (
	"github.com/agentbox/agentbox/internal/guest/spawn"
)

// serviceTag marks a service's processes, and is no command's tag.
const serviceTag = 1 << 59

// A Service is a daemon that the guest runs for the sandbox, and that belongs to no command.
type Service interface {
	// Open is called once, before any command runs.
	Open(*Table) error
	// Connected is called whenever the host has set up the network.
	Connected()
	// Working reports whether one of the service's processes may write in the user's folders.
	Working(pid int) bool
}

// StartService starts a service's program, whose Confine must be set.
func (t *Table) StartService(program spawn.Program) (*spawn.Child, error) {
	t.frozen.RLock()
	defer t.frozen.RUnlock()
	confine := program.Confine
	program.Confine = func(plan *spawn.Plan) {
		setTag(plan, serviceTag)
		plan.WriteFile("", "/proc/self/oom_score_adj", "1000")
		confine(plan)
	}
	child, err := t.place.Spawner.Start(program)
	return child, explainStart(err, program)
}

// Variables returns those that have been set for later commands, as NAME=value.
func (t *Table) Variables() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return merge(t.place.Env, t.env.list())
}

// KillService returns once every process of the service is dead.
func (t *Table) KillService() error { return t.killTagged(serviceTag, "the service") }
