//go:build linux

package scheduler

import (
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/procfile"
)

// Most system calls, including reads and writes, are not trapped, since they seldom block. So
// the running thread is inspected at intervals.
const (
	inspectEvery = 500 * time.Microsecond
	// hangAfter is how much processor time a thread may use without one trapped call.
	hangAfter = 10 * time.Second
	// maxComputing is how much all threads together may use in one instant.
	maxComputing = 30 * time.Second
	// spinSamples is how often its registers must repeat for it to count as waiting in a loop.
	spinSamples = 25
)

// A watch is what the inspections of a thread have found.
type watch struct {
	// These count from its last stop that an inspection did not cause.
	inspections, repeats int
	first, used          time.Duration // processor time, at the first inspection and at the latest sample
	samples              map[registers]bool

	blocked *call // the call that it has been interrupted in
	sampled bool  // it has been interrupted while running
	// loops has the register states of the busy loops in which it is known to wait.
	loops map[registers]bool
	hung  bool
}

func (w *watch) begin() {
	if !w.sampled {
		w.inspections, w.repeats, w.samples = 0, 0, nil
	}
	w.sampled = false
}

func (w *watch) takeBlocked() (blocked *call) {
	blocked, w.blocked = w.blocked, nil
	return blocked
}

// inspect interrupts the running thread if it has blocked, or may be spinning.
func (t *thread) inspect() {
	w := &t.watch
	if w.inspections++; w.inspections > 20 && w.inspections%8 != 0 && w.loops == nil || w.blocked != nil {
		return // it is in a long computation, which inspecting would slow down
	}
	stat := procfile.ParseStat(t.proc("stat"))
	state, used := stat.State, stat.Used
	if w.inspections == 1 {
		w.first, w.used = used, used
	}
	ticked := used > w.used
	if ticked && !t.command.Server {
		t.s.work.computed += used - w.used
		w.used = used
	}
	switch {
	case state == "Z" && t.tid == t.pid:
		t.leaderExited()
	case state == "S":
		found, inCall := procfile.ParseCall(t.proc("syscall"))
		if c := (call{found.Number, found.Args, found.PC}); inCall && t.waitsForOthers(c) {
			w.blocked = &c
			_ = t.control(unix.PTRACE_INTERRUPT, 0)
		}
	case state == "R" && !t.command.Server && (w.loops != nil || ticked && (w.hung || used-w.first > 5*procfile.Tick)):
		_ = t.control(unix.PTRACE_INTERRUPT, 0)
	}
}

// interrupted deals with a thread that inspect has stopped.
func (t *thread) interrupted(blocked *call) {
	if blocked != nil {
		t.parkBlocked(*blocked)
		return
	}
	w, state := &t.watch, t.regs
	if w.samples == nil {
		w.samples = map[registers]bool{}
	}
	// A loop of system calls that succeed, as in reading a long file, also repeats its
	// registers, but is not waiting.
	if w.samples[state] && !t.afterUsefulCall() {
		w.repeats++
	}
	if w.repeats >= spinSamples && w.repeats >= len(w.samples) {
		if w.loops == nil {
			t.s.notify(t.name() + " waits in a busy loop, so it is made to pause for 1 ms whenever it is found there")
		}
		w.loops = w.samples
	}
	switch {
	case w.loops[state] && w.samples[state]:
		t.pause(time.Millisecond, nil)
	case w.hung:
		t.pause(procfile.Tick, nil) // as long as it has just run
	case w.used-w.first >= hangAfter || t.s.work.computed >= maxComputing:
		w.hung = true
		t.s.notify(t.name() + " computes without end, or hangs: time goes on beside it, so a replay may differ")
		t.pause(procfile.Tick, nil)
	default:
		w.samples[state], w.sampled = true, true
	}
}

// A ticker interrupts the scheduler's wait4, so that it can inspect the running thread.
type ticker struct{ id int32 }

func newTicker() (*ticker, error) {
	const noChildStop, restart = 1, 0x10000000
	// Go's handler ignores the signal, but would have the call restarted.
	if err := changeAction(unix.SIGALRM, func(action *[4]uint64) { action[1] &^= restart }); err != nil {
		return nil, err
	}
	// A signal for every stop would cost as much as the stop.
	if err := changeAction(unix.SIGCHLD, func(action *[4]uint64) { *action = [4]uint64{1: noChildStop} }); err != nil {
		return nil, err
	}
	t, how := &ticker{}, sigevent{signal: int32(unix.SIGALRM), notify: notifyThread, tid: int32(unix.Gettid())}
	if _, _, errno := unix.RawSyscall(unix.SYS_TIMER_CREATE, unix.CLOCK_MONOTONIC, uintptr(unsafe.Pointer(&how)), uintptr(unsafe.Pointer(&t.id))); errno != 0 {
		return nil, fmt.Errorf("make a timer: %w", errno)
	}
	return t, nil
}

// changeAction edits a signal's struct sigaction: its handler, flags, restorer and mask.
func changeAction(signal unix.Signal, change func(*[4]uint64)) error {
	var action [4]uint64
	if _, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), 0, uintptr(unsafe.Pointer(&action)), 8, 0, 0); errno != 0 {
		return errno
	}
	change(&action)
	if _, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(&action)), 0, 8, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// set starts the ticks, or with 0 stops them.
func (t *ticker) set(period time.Duration) {
	each := unix.NsecToTimespec(int64(period))
	setting := unix.ItimerSpec{Interval: each, Value: each}
	_, _, _ = unix.RawSyscall6(unix.SYS_TIMER_SETTIME, uintptr(t.id), 0, uintptr(unsafe.Pointer(&setting)), 0, 0, 0)
}
