//go:build linux

package scheduler

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// rechooseEvery is how long the threads stay on a processor that may have become busy.
const rechooseEvery = 100 * time.Millisecond

// A cpuChoice keeps the scheduler and all threads on one processor. Only one of them runs at a
// time, and waking another processor costs several times as much as a ptrace stop.
type cpuChoice struct {
	allowed unix.CPUSet
	current int
	chosen  time.Time
}

func (c *cpuChoice) pin(t *thread) {
	if time.Since(c.chosen) > rechooseEvery {
		c.choose()
	}
	if t.cpu != c.current {
		t.cpu = c.current
		c.moveHere(t.tid)
	}
}

// choose leaves the choice to the kernel, which wakes a thread on an idle processor if there is one.
func (c *cpuChoice) choose() {
	_ = unix.SchedSetaffinity(0, &c.allowed) // a failure only makes things slower
	_ = unix.Nanosleep(&unix.Timespec{Nsec: 20_000}, nil)
	var cpu uint32
	_, _, _ = unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&cpu)), 0, 0)
	c.current, c.chosen = int(cpu), time.Now()
	c.moveHere(0)
}

func (c *cpuChoice) moveHere(tid int) {
	var one unix.CPUSet
	one.Set(c.current)
	_ = unix.SchedSetaffinity(tid, &one)
}
