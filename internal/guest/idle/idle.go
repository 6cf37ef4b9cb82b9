//go:build linux

// Package idle tells whether programs that run in real time have finished
// reacting: whether all their threads are blocked, with no short timer pending.
//
// It only reads procfs, and stops nothing. What it reads is the workload's to
// choose, so the worst that a lie can do is to end a bounded wait early or late.
package idle

import (
	"io/fs"
	"os"
	"sync"
	"time"
)

const (
	// shortTimer is the longest timer that counts as part of a reaction. GTK shows
	// a button pressed for this long before a key sets it off.
	shortTimer = 250 * time.Millisecond
	// standingTimer is how long a thread may go from one short timer to the next
	// before that is taken to be its way of life, as in a game's loop.
	standingTimer = 600 * time.Millisecond
	// standingWork is the same for programs that are never all blocked. It must
	// also have passed in processor time, which a busy machine is slow to give,
	// unless they have been at it for longestWork.
	standingWork = 4 * time.Second
	longestWork  = 15 * time.Second
)

// A Detector remembers which timers and work never end, so that only the first
// wait pays for finding that out. It is safe for concurrent use.
type Detector struct {
	proc procfs

	mu      sync.Mutex
	threads map[int]history
	// Since the programs were last seen idle: how long they were waited for, and
	// how much processor time they took meanwhile.
	busyFor, worked time.Duration
	processorTime   time.Duration // at the latest look
}

// A history is what earlier looks have shown of a thread.
type history struct {
	switches   string
	tickingFor time.Duration
}

// New returns a detector for the processes in proc, other than the caller.
func New(proc *os.File) *Detector { return newDetector(folder{proc}, selfIn(proc)) }

func newDetector(proc fs.FS, self int) *Detector { return &Detector{proc: procfs{proc, self}} }

// Busy reports whether any process is still at work that belongs to the same
// command as one of clients, which are ids as the workload knows them, or to
// any command if there are none. The caller has waited for that long since it
// last asked, or 0 at the start of a wait.
//
// Timers and work that never end do not count. unsure says that there are some,
// behind which a reaction may hide.
func (d *Detector) Busy(clients []int, waited time.Duration) (busy, unsure bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	processes := d.proc.commandsOf(clients)
	busy, woke, unsure := d.look(processes, waited)
	// A thread may wake one that was looked at earlier, and then block. Only two
	// looks with no wake-up in between show that all were blocked at once.
	if !busy && woke {
		busy, woke, _ = d.look(processes, 0)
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
	standing := min(d.busyFor, d.worked) >= standingWork || d.busyFor >= longestWork
	return !standing, standing
}

// look reports whether a thread is running or waits for a short timer,
// whether one has run since the look before, and whether one has a standing timer.
func (d *Detector) look(processes []int, waited time.Duration) (busy, woke, ticking bool) {
	threads := map[int]history{}
	var resting []int
	for _, t := range d.proc.threads(processes) {
		h, known := d.threads[t.id]
		ran := !known || h.switches != t.switches
		switch {
		case t.running:
		case t.timer == short, t.timer == unknown && ran:
			h.tickingFor += min(waited, standingTimer/10) // one stall of the machine proves nothing
		case t.timer == longOrNone, waited > 0:
			resting = append(resting, t.id)
		}
		standing := h.tickingFor >= standingTimer && (t.running || t.timer != longOrNone)
		busy = busy || t.running || t.timer == short && !standing
		woke, ticking = woke || ran && !standing, ticking || standing
		threads[t.id] = history{t.switches, h.tickingFor}
	}
	// While others are at work, a thread without a timer may only be waiting for them.
	if !busy && !woke {
		for _, id := range resting {
			threads[id] = history{switches: threads[id].switches}
		}
	}
	d.threads = threads
	return busy, woke, ticking
}
