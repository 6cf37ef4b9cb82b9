//go:build linux

package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/fault"
)

// createV1 makes a child of our own cgroup in each hierarchy, so whatever
// limits us goes on limiting the workload. The guest stays where it is.
func (g *Group) createV1(host layout, name string, wanted []controller) {
	var paths []string
	for _, c := range wanted {
		if parent, ok := host.v1[c.name]; ok {
			paths = append(paths, parent+"/"+name)
		}
	}
	if g.announce(paths...) != nil {
		return
	}
	for _, c := range wanted {
		parent, ok := host.v1[c.name]
		if !ok {
			*c.missing = noController(c.name)
			continue
		}
		err := g.limitV1(c, parent+"/"+name)
		if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EROFS) {
			err = fault.Hint(err, "cgroup v1 is not delegated to users or containers: run as root, "+
				"boot with systemd.unified_cgroup_hierarchy=1, or use --provider docker")
		}
		*c.missing = err
	}
}

func (g *Group) limitV1(c controller, dir string) error {
	joined := slices.Contains(g.made, dir)
	if err := g.mkdir(dir); err != nil {
		return err
	}
	if !joined {
		// Unlike cgroup.procs, tasks moves the writer without the kernel's
		// global lock, which takes milliseconds to get.
		tasks, err := open(dir+"/tasks", unix.O_WRONLY)
		if err != nil {
			return err
		}
		g.files.Join = append(g.files.Join, tasks)
	}
	return c.apply(c.v1, dir)
}

func noController(name string) error {
	return fault.Hint(fmt.Errorf("the %s cgroup controller is not available", name),
		"boot with cgroup_enable="+name+"; in a container, have its runtime pass the controller on")
}
