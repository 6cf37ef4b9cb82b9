//go:build linux

package cgroup

import (
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/fault"
)

// A layout says where a process's cgroups are in the file system.
type layout struct {
	v1   map[string]string // by controller, for cpu, memory and pids
	v2   string            // empty if there is none
	root string            // where v2 is mounted
}

func readLayout() (layout, error) {
	l, err := layoutOf("self")
	if err == nil && len(l.v1) == 0 && l.v2 == "" {
		err = fault.Hint(errors.New("no cgroup file system is mounted"), "as root: mount -t cgroup2 none /sys/fs/cgroup")
	}
	return l, err
}

func layoutOf(process string) (layout, error) {
	cgroups, err := readProc("/proc/" + process + "/cgroup")
	if err != nil {
		return layout{}, err
	}
	mounts, err := readProc("/proc/self/mountinfo")
	if err != nil {
		return layout{}, err
	}
	return parseLayout(cgroups, mounts), nil
}

func readProc(name string) (string, error) {
	f, err := open(name, unix.O_RDONLY)
	if err != nil {
		return "", fmt.Errorf("find cgroups: %w", err)
	}
	defer f.Close()
	var b strings.Builder
	_, err = io.Copy(&b, f)
	return b.String(), err
}

// parseLayout joins /proc/PID/cgroup with /proc/PID/mountinfo.
func parseLayout(cgroups, mounts string) layout {
	member := map[string]string{} // by controller; "" is v2
	for line := range strings.Lines(cgroups) {
		if f := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); len(f) == 3 {
			for name := range strings.SplitSeq(f[1], ",") {
				member[name] = f[2]
			}
		}
	}

	l := layout{v1: map[string]string{}}
	for line := range strings.Lines(mounts) {
		before, after, _ := strings.Cut(line, " - ")
		if !strings.HasPrefix(after, "cgroup") {
			continue
		}
		mount, super := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(super) < 2 {
			continue
		}
		root, point := unescape(mount[3]), unescape(mount[4])
		if super[0] == "cgroup2" {
			if dir, ok := locate(member[""], root, point); ok {
				l.v2, l.root = dir, path.Clean(point)
			}
			continue
		}
		for name := range strings.SplitSeq(super[len(super)-1], ",") {
			if dir, ok := locate(member[name], root, point); ok && limiting(name) {
				l.v1[name] = dir
			}
		}
	}
	return l
}

func limiting(controller string) bool {
	return controller == "cpu" || controller == "memory" || controller == "pids"
}

// locate finds a cgroup in a mount, at point, of the subtree root. Containers
// mount only their own subtree, and a cgroup outside the reader's namespace
// starts with "/..".
func locate(cgroup, root, point string) (string, bool) {
	rest, ok := strings.CutPrefix(cgroup+"/", strings.TrimSuffix(root, "/")+"/")
	if !ok || cgroup == "" || slices.Contains(strings.Split(rest, "/"), "..") {
		return "", false
	}
	return path.Join(point, rest), true
}

func unescape(field string) string {
	if !strings.Contains(field, `\`) {
		return field
	}
	return strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace(field)
}
