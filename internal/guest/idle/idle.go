//go:build linux

// Package idle tells whether programs that run in real time have finished reacting: whether
// all their threads are blocked, with no short timer pending.
//
// It only reads procfs, and stops nothing. The workload can influence what it reads, but at
// worst that ends a bounded wait early or late.
package idle

import (
	"io/fs"
	"os"
	"sync"
	"time"
)

const (
	// shortTimer is the longest timer that counts as part of a reaction to input. GTK shows a
	// button as pressed for this long before a key activates it.
	shortTimer = 250 * time.Millisecond
	// endlessTimer is how long a thread may go from one short timer to the next before it is
	// assumed to do so for ever, as a game's loop does.
	endlessTimer = 600 * time.Millisecond
	// endlessWork is the same for programs that are never all blocked. That much processor time
	// must have been used too, which takes longer on a busy machine, unless they have been busy
	// for longestWork.
	endlessWork = 4 * time.Second
	longestWork = 15 * time.Second
)

// A Detector remembers which timers and work never end, so that only the first wait takes the
// time to find that out. It is safe for concurrent use.
type Detector struct {
	proc procfs

	mu      sync.Mutex
	threads map[int]history
	// Since the programs were last seen idle: how long they were waited for, and
	// how much processor time they took meanwhile.
	busyFor, worked time.Duration
	processorTime   time.Duration // at the latest sample
}

// A history is what earlier samples have shown of a thread.
type history struct {
	switches   string
	tickingFor time.Duration
}

// New returns a detector for the processes in proc, other than the caller.
func New(proc *os.File) *Detector { return newDetector(folder{proc}, selfIn(proc)) }

func newDetector(proc fs.FS, self int) *Detector { return &Detector{proc: procfs{proc, self}} }

// Busy reports whether any process is still working that belongs to the same command as one of
// clients, or to any command if there are no clients. clients are process ids as the workload
// sees them. waited is the time since the previous call, or 0 at the start of a wait.
//
// Timers and work that never end do not count as busy. unsure reports that there are some,
// which may hide a reaction to input.
func (d *Detector) Busy(clients []int, waited time.Duration) (busy, unsure bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	processes := d.proc.commandsOf(clients)
	busy, woke, unsure := d.sample(processes, waited)
	// A thread may wake one that was sampled earlier, and then block. Only two samples with no
	// wake-up in between show that all were blocked at once.
	if !busy && woke {
		busy, woke, _ = d.sample(processes, 0)
	}
	if !busy && !woke {
		d.busyFor, d.worked = 0, 0
		return false, unsure
	}
	earlier := d.processorTime
	if d.processorTime = d.proc.processorTime(processes); waited > 0 {
		d.busyFor += waited
		d.worked += max(d.processorTime-earlier, 0)
	}
	endless := min(d.busyFor, d.worked) >= endlessWork || d.busyFor >= longestWork
	return !endless, endless
}

// sample reports whether any thread is running or waits for a short timer, whether any has run
// since the previous sample, and whether any has an endless timer.
func (d *Detector) sample(processes []int, waited time.Duration) (busy, woke, ticking bool) {
	threads := map[int]history{}
	var resting []int
	for _, t := range d.proc.threads(processes) {
		h, known := d.threads[t.id]
		ran := !known || h.switches != t.switches
		switch {
		case t.running:
		case t.timer == short, t.timer == unknown && ran:
			h.tickingFor += min(waited, endlessTimer/10) // capped, so that one stall of the machine does not decide it
		case t.timer == longOrNone, waited > 0:
			resting = append(resting, t.id)
		}
		endless := h.tickingFor >= endlessTimer && (t.running || t.timer != longOrNone)
		busy = busy || t.running || t.timer == short && !endless
		woke, ticking = woke || ran && !endless, ticking || endless
		threads[t.id] = history{t.switches, h.tickingFor}
	}
	// Reset the timers' history only when all is idle: while others work, a thread without a
	// timer may only be waiting for them.
	if !busy && !woke {
		for _, id := range resting {
			threads[id] = history{switches: threads[id].switches}
		}
	}
	d.threads = threads
	return busy, woke, ticking
}
