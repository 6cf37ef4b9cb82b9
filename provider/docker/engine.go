package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/system"
	"github.com/moby/moby/client"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/wire/guestconfig"
)

// An engine is what Docker or Podman says that it can do.
type engine struct {
	system.Info
	runtime string
}

func (p *provider) ask(ctx context.Context) (*engine, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.engine != nil {
		return p.engine, nil
	}
	answer, err := p.api.Info(ctx, client.InfoOptions{})
	if err != nil {
		return nil, explain(ctx, "ask the engine about itself", err)
	}
	e := &engine{answer.Info, cmp.Or(p.config.Runtime, answer.Info.DefaultRuntime)}
	if e.OSType != "linux" {
		return nil, fault.Hint(fmt.Errorf("%w: the engine does not run Linux containers", agentbox.ErrUnavailable), "switch it to Linux containers")
	}
	// The name of a containerd shim needs no registering.
	if _, known := e.Runtimes[e.runtime]; !known && p.config.Runtime != "" && !strings.Contains(e.runtime, ".") {
		return nil, fault.Hint(fault.Inputf("the engine has no runtime %q", e.runtime),
			"it has "+fault.Printable(strings.Join(slices.Sorted(maps.Keys(e.Runtimes)), ", "))+"; more are added in its daemon.json")
	}
	p.engine = e
	return e, nil
}

func (e *engine) has(option string) bool {
	return slices.ContainsFunc(e.SecurityOptions, func(have string) bool { return strings.Contains(have, option) })
}

func (e *engine) gVisor() bool {
	known := e.Runtimes[e.runtime]
	return strings.Contains(e.runtime+known.Path+known.Type, "runsc")
}

// limit returns the resources that enforce spec's limits, and notes in made which those are.
func (e *engine) limit(spec agentbox.Spec, made *agentbox.Sandbox) (container.Resources, error) {
	l := spec.Limits.Or(spec.Defaults).Or(agentbox.Limits{Memory: e.MemTotal / 2})
	made.NotApplied = map[string]error{}
	var refusals []error
	lacks := func(name string, able, required bool, reason error) bool {
		if !able && required {
			refusals = append(refusals, fault.Input(fmt.Errorf("the limit on %s %w: %w", name, agentbox.ErrUnenforceable, reason)))
		} else if !able {
			made.NotApplied[name] = reason
		}
		return !able
	}
	noCgroup := fault.Hint(errors.New("the engine has no cgroup controller for it"), "see the warnings of `docker info`; a rootless engine needs cgroup v2 and systemd's delegation")
	if l.CPUs > 0 && lacks("cpus", e.CPUCfsQuota, spec.Limits.CPUs > 0, noCgroup) {
		l.CPUs = 0
	}
	if lacks("memory", e.MemoryLimit, spec.Limits.Memory > 0, noCgroup) {
		l.Memory = 0
	}
	if l.Processes > 0 && lacks("processes", e.PidsLimit || e.gVisor(), spec.Limits.Processes > 0, noCgroup) {
		l.Processes = 0
	}
	if l.Disk > 0 {
		l.Disk, made.NotApplied["disk"] = 0, fault.Hint(errors.New("a container's own files cannot be told from its image's"), "use --provider local")
	}
	made.Limits = l

	resources := container.Resources{NanoCPUs: int64(min(l.CPUs, float64(e.NCPU)) * 1e9), Memory: l.Memory}
	if e.SwapLimit {
		resources.MemorySwap = l.Memory // which counts both, and so allows no swap
	}
	if most := int64(l.Processes); most > 0 && e.gVisor() {
		// Its processes are not the host's, and its own count of each user's covers this sandbox alone.
		resources.Ulimits = []*container.Ulimit{{Name: "nproc", Soft: most, Hard: most}}
	} else if most > 0 {
		resources.PidsLimit = new(most + guestconfig.GuestThreads)
	}
	return resources, cmp.Or(refusals...)
}
