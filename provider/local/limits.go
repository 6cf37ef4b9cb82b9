//go:build linux

package local

import (
	"context"
	"fmt"
	"syscall"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/backend/cgroup"
	"github.com/agentbox/agentbox/internal/backend/localstate"
	"github.com/agentbox/agentbox/internal/fault"
)

// limit stores the sandbox's record, makes the workload's cgroups and notes in made
// what they enforce. It may return them together with an error, for a limit that
// had to be enforced.
func limit(ctx context.Context, spec agentbox.Spec, s *sandbox, uid int, made *agentbox.Sandbox) (*cgroup.Group, error) {
	l := spec.Limits.Or(spec.Defaults).Or(agentbox.Limits{Memory: totalMemory() / 2})
	limits := cgroup.Limits{CPUs: l.CPUs, Memory: l.Memory, Processes: l.Processes}
	group, err := cgroup.Create(ctx, spec.ID, s.guest.Pid, uid, limits, func(paths []string) error {
		return s.dir.Save(localstate.Record{Owner: spec.Owner, Keep: spec.Keep, PID: s.guest.Pid, Janitor: s.janitor.cmd.Process.Pid, Cgroups: paths})
	})
	if err != nil {
		return nil, err
	}
	made.NotApplied = map[string]error{}
	missing := func(name string, reason error, required bool) bool {
		if reason != nil && required && err == nil {
			err = fault.Input(fmt.Errorf("the limit on %s %w: %w", name, agentbox.ErrUnenforceable, reason))
		} else if reason != nil {
			made.NotApplied[name] = reason
		}
		return reason != nil
	}
	if missing("cpus", group.Missing.CPUs, spec.Limits.CPUs > 0) {
		l.CPUs = 0
	}
	if missing("memory", group.Missing.Memory, spec.Limits.Memory > 0) {
		l.Memory = 0
	}
	if missing("processes", group.Missing.Processes, spec.Limits.Processes > 0) {
		l.Processes = 0
	}
	made.Limits = l
	return group, err
}

func totalMemory() int64 {
	var info syscall.Sysinfo_t
	_ = syscall.Sysinfo(&info) // fails only for a bad address
	return int64(info.Totalram) * int64(info.Unit)
}
