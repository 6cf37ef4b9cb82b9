package agentbox

import (
	"cmp"
	"fmt"
	"time"
)

const (
	defaultProcesses = 4096
	defaultOutput    = 1 << 20

	minCPUs      = 0.01
	minMemory    = 6 << 20
	minDisk      = 1 << 20
	minProcesses = 2
)

// Limits bound what a sandbox's commands may use. A zero field stands for the
// default: all CPUs, half of the machine's memory, 4,096 processes, the disk
// up to its reserve (see [ErrDiskFull]), any time, and 1 MiB of output.
type Limits struct {
	CPUs      float64 `json:"cpus,omitempty"`
	Memory    int64   `json:"memory,omitempty"`    // bytes
	Disk      int64   `json:"disk,omitempty"`      // bytes written outside ReadWrite mounts
	Processes int     `json:"processes,omitempty"` // threads count too

	// Command is the longest that any one command may run.
	Command time.Duration `json:"command,omitempty"`
	// Output is how many bytes a [Result] keeps of each of stdout and stderr.
	Output int `json:"output,omitempty"`
}

// Or returns l with its zero fields taken from other.
func (l Limits) Or(other Limits) Limits {
	return Limits{
		CPUs:      cmp.Or(l.CPUs, other.CPUs),
		Memory:    cmp.Or(l.Memory, other.Memory),
		Disk:      cmp.Or(l.Disk, other.Disk),
		Processes: cmp.Or(l.Processes, other.Processes),
		Command:   cmp.Or(l.Command, other.Command),
		Output:    cmp.Or(l.Output, other.Output),
	}
}

// Check says which of the limits is out of range, or returns nil.
func (l Limits) Check() error {
	switch {
	case l.CPUs != 0 && !(l.CPUs >= minCPUs && l.CPUs <= 1<<16): // true of NaN
		return fmt.Errorf("cpus %v: want a number from %v to %d", l.CPUs, minCPUs, 1<<16)
	case l.Memory != 0 && l.Memory < minMemory:
		return fmt.Errorf("memory of %d bytes: want at least %d MiB", l.Memory, minMemory>>20)
	case l.Disk != 0 && l.Disk < minDisk:
		return fmt.Errorf("disk of %d bytes: want at least %d MiB", l.Disk, minDisk>>20)
	case l.Processes != 0 && l.Processes < minProcesses:
		return fmt.Errorf("processes %d: want at least %d", l.Processes, minProcesses)
	case l.Command < 0 || l.Output < 0:
		return fmt.Errorf("the command and output limits cannot be negative")
	}
	return nil
}
