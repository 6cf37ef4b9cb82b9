//go:build linux

package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/fault"
)

// A controller enforces one limit.
type controller struct {
	name    string
	v1, v2  dialect
	events  **os.File // where its counter file goes
	missing *error    // where its failure goes
}

// A dialect is how one version of cgroups sets a limit and counts its hits.
type dialect struct {
	set    func(dir string) error
	events string
}

func (g *Group) wanted(l Limits) []controller {
	var wanted []controller
	if l.CPUs > 0 {
		wanted = append(wanted, controller{
			name: "cpu", missing: &g.Missing.CPUs,
			v1: dialect{set: l.setCPUV1}, v2: dialect{set: l.setCPUV2},
		})
	}
	if l.Memory > 0 {
		wanted = append(wanted, controller{
			name: "memory", missing: &g.Missing.Memory, events: &g.files.MemoryEvents,
			v1: dialect{l.setMemoryV1, "memory.oom_control"}, v2: dialect{l.setMemoryV2, "memory.events"},
		})
	}
	if l.Processes > 0 {
		both := dialect{l.setProcesses, "pids.events"}
		wanted = append(wanted, controller{
			name: "pids", missing: &g.Missing.Processes, events: &g.files.ProcessEvents,
			v1: both, v2: both,
		})
	}
	return wanted
}

// apply sets c's limit on the cgroup at dir and opens its counter.
func (c controller) apply(d dialect, dir string) (err error) {
	if err = d.set(dir); err == nil && d.events != "" {
		*c.events, err = open(dir+"/"+d.events, unix.O_RDONLY)
	}
	return err
}

// refuse records err, if any, for each controller that has no reason yet.
func refuse(controllers []controller, err error) {
	for _, c := range controllers {
		if *c.missing == nil {
			*c.missing = err
		}
	}
}

// The kernel's default CPU period and its least quota, in microseconds, and
// the most processes it can count.
const (
	period       = 100_000
	minQuota     = 1_000
	maxProcesses = 1 << 22
)

func (l Limits) quota() (int64, error) {
	quota := int64(math.Round(min(l.CPUs, 1<<20) * period))
	if quota < minQuota {
		return 0, fault.Hint(fmt.Errorf("the kernel cannot limit a workload to %g of a CPU", l.CPUs), "ask for at least 0.01 CPUs")
	}
	return quota, nil
}

func (l Limits) setCPUV1(dir string) error {
	quota, err := l.quota()
	if err != nil {
		return err
	}
	err = write(dir, "cpu.cfs_quota_us", quota)
	if errors.Is(err, unix.EINVAL) {
		return nil // v1 refuses a quota above an ancestor's, which then is the stricter limit
	}
	return err
}

func (l Limits) setCPUV2(dir string) error {
	quota, err := l.quota()
	if err != nil {
		return err
	}
	return write(dir, "cpu.max", fmt.Sprint(quota, period))
}

func (l Limits) setMemoryV1(dir string) error {
	if err := write(dir, "memory.limit_in_bytes", l.Memory); err != nil {
		return err
	}
	err := write(dir, "memory.memsw.limit_in_bytes", l.Memory)
	if errors.Is(err, fs.ErrNotExist) {
		// Swap is not accounted, but a cgroup with no swappiness is never swapped to stay within its limit.
		return write(dir, "memory.swappiness", 0)
	}
	return err
}

func (l Limits) setMemoryV2(dir string) error {
	if err := write(dir, "memory.max", l.Memory); err != nil {
		return err
	}
	err := write(dir, "memory.swap.max", 0)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if swaps, _ := os.ReadFile("/proc/swaps"); strings.Count(string(swaps), "\n") > 1 {
		return fault.Hint(errors.New("the kernel does not account swap, so a workload could swap its way past the limit"),
			"boot with swapaccount=1, or turn swap off")
	}
	return nil
}

func (l Limits) setProcesses(dir string) error {
	return write(dir, "pids.max", min(l.Processes, maxProcesses))
}

// open is os.OpenFile without the poller, which would make the file
// non-blocking for the guest too and costs more than the open itself.
func open(path string, flags int) (*os.File, error) {
	fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

func write(dir, name string, value any) error {
	f, err := open(dir+"/"+name, unix.O_WRONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = fmt.Fprint(f, value)
	return err
}

// words returns the blank-separated words of a control file.
func words(dir, name string) ([]string, error) {
	b, err := os.ReadFile(dir + "/" + name)
	return strings.Fields(string(b)), err
}
