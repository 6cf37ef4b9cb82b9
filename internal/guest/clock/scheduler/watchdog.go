//go:build linux

package scheduler

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Most calls, reads and writes among them, are not trapped, since they seldom
// block. So the thread whose turn it is gets looked at now and then.
const (
	lookEvery = 500 * time.Microsecond
	// hangAfter is how much processor time a thread may use without one trapped call.
	hangAfter = 10 * time.Second
	// maxComputing is how much all threads together may use in one instant.
	maxComputing = 30 * time.Second
	// spinSamples is how often its registers must repeat for it to count as waiting in a loop.
	spinSamples = 25
	// cpuTick is the unit of the times in /proc.
	cpuTick = 10 * time.Millisecond
)

// A watch is what the looks at a thread have found.
type watch struct {
	// These are since its last stop that the looks did not cause.
	looks, repeats int
	first, used    time.Duration // processor time, at the first look and at the latest sample
	samples        map[registers]bool

	blocked *call // that it has been interrupted in
	sampled bool  // it has been interrupted while running
	// loops has the states of the loops in which it is known to wait.
	loops map[registers]bool
	hung  bool
}

func (w *watch) begin() {
	if !w.sampled {
		w.looks, w.repeats, w.samples = 0, 0, nil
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
	if w.looks++; w.looks > 20 && w.looks%8 != 0 && w.loops == nil || w.blocked != nil {
		return // it is in a long computation, which looking slows
	}
	state, used := parseStat(t.proc("stat"))
	if w.looks == 1 {
		w.first, w.used = used, used
	}
	ticked := used > w.used
	if ticked && !t.command.Server {
		t.s.effort.computed += used - w.used
		w.used = used
	}
	switch {
	case state == "Z" && t.tid == t.pid:
		t.leaderExited()
	case state == "S":
		if c, ok := parseCall(t.proc("syscall")); ok && t.waitsForOthers(c) {
			w.blocked = &c
			_ = t.control(unix.PTRACE_INTERRUPT, 0)
		}
	case state == "R" && !t.command.Server && (w.loops != nil || ticked && (w.hung || used-w.first > 5*cpuTick)):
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
	// A loop of calls that succeed, as in reading a long file, repeats too.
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
		t.pause(cpuTick, nil) // for as long as it has run
	case w.used-w.first >= hangAfter || t.s.effort.computed >= maxComputing:
		w.hung = true
		t.s.notify(t.name() + " computes without end, or hangs: time goes on beside it, so a replay may differ")
		t.pause(cpuTick, nil)
	default:
		w.samples[state], w.sampled = true, true
	}
}

// parseStat returns the state and the processor time in a thread's stat file.
func parseStat(text string) (state string, used time.Duration) {
	fields := strings.Fields(text[strings.LastIndexByte(text, ')')+1:])
	if len(fields) < 13 {
		return "", 0
	}
	user, _ := strconv.Atoi(fields[11])
	system, _ := strconv.Atoi(fields[12])
	return fields[0], time.Duration(user+system) * cpuTick
}

// parseCall reads a thread's syscall file: the number, six arguments, the stack and the pc.
func parseCall(text string) (_ call, inCall bool) {
	var values []uint64
	for field := range strings.FieldsSeq(text) {
		value, err := strconv.ParseUint(field, 0, 64)
		if err != nil {
			return call{}, false
		}
		values = append(values, value)
	}
	if len(values) != 9 {
		return call{}, false
	}
	return call{number: values[0], args: [6]uint64(values[1:7]), pc: values[8]}, true
}

// A ticker breaks into this thread's wait4, so that it can look at the running thread.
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
