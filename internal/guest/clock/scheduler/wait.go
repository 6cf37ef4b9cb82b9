//go:build linux

package scheduler

import (
	"time"

	"golang.org/x/sys/unix"
)

// slack is added to every timeout, as the kernel does. Programs count on waking
// a little after their deadline, and it bounds what a loop of tiny sleeps costs.
const slack = 50 * time.Microsecond

// An outcome is why a wait has ended.
type outcome int

const (
	waiting outcome = iota
	ready
	timedOut
	signalled
)

// A wait is what a parked thread waits for. Unless its functions say otherwise,
// the thread's call then goes to the kernel, which can answer it at once.
type wait struct {
	deadline time.Duration
	fds      []unix.PollFd // copies from borrow
	futex    *futex
	child    bool
	// retry is for what cannot be checked from outside, such as a lock on a file.
	// The call is tried again whenever another thread has run.
	retry    bool
	progress int
	// inKernel is set while the thread is not stopped, but asleep in its call.
	inKernel bool
	// imposed marks a pause that the thread did not ask for.
	imposed bool

	// ignoreSignals keeps signals from ending it.
	ignoreSignals bool
	// mask, if set, is used instead of the thread's own signal mask.
	mask *uint64
	// wanted are signals that end it even though they are blocked.
	wanted uint64

	// onReady may park the thread again.
	onReady, onTimeout, onSignal func()
}

func (w *wait) release() {
	for _, fd := range w.fds {
		closeFD(int(fd.Fd))
	}
	w.fds = nil
}

// An interruption remembers a wait's deadline while the kernel restarts its call.
type interruption struct {
	call     call
	deadline time.Duration
}

func (t *thread) park(w *wait) {
	t.wait, t.outcome = w, waiting
	if w.futex != nil {
		t.s.futexes = append(t.s.futexes, t)
	}
	if !w.imposed {
		t.pace.spins, t.watch.hung = 0, false
	}
}

// endWait completes the wait of a thread whose turn has come. It reports false if the thread
// goes on waiting, as when another thread has read the data that woke it.
func (t *thread) endWait() bool {
	w, why := t.wait, t.outcome
	switch {
	case len(w.fds) > 0 && t.canGoOn(w.fds):
		why = ready
	case why == ready && len(w.fds) == 0, why == signalled && t.deliverable(w) != 0:
	case w.deadline <= t.s.now:
		why = timedOut
	case w.futex != nil || w.child || w.retry: // it may have missed a wake while in the queue
		why = ready
	default:
		t.park(w)
		return false
	}
	w.release()
	t.wait = nil
	if finish := [...]func(){ready: w.onReady, timedOut: w.onTimeout, signalled: w.onSignal}[why]; finish != nil {
		finish()
	}
	return t.wait == nil
}

// canGoOn reports whether a wait for the descriptors would end at once.
func (t *thread) canGoOn(fds []unix.PollFd) bool {
	return t.signalfdReady() || poll(fds, 0)
}

// deadline returns when a timeout that starts now ends. A negative timeout never ends.
func (t *thread) deadline(timeout time.Duration) time.Duration {
	resumed := t.resumed
	t.resumed = nil
	now := t.s.now
	switch {
	case resumed != nil && resumed.call == t.call:
		return resumed.deadline
	case timeout < 0 || timeout > century:
		return never
	case t.command.Server && timeout >= time.Millisecond:
		// The X server counts in milliseconds. Round down, so that its timers do not depend on who
		// woke it last. Add no slack, during which reading the screen would fire them early.
		return now.Truncate(time.Millisecond) + timeout
	}
	return now + timeout + slack
}

// The results by which a system call tells the kernel to restart it after a signal.
const (
	restartIfAllowed   = 512 // unless a handler without SA_RESTART has run
	restartAlways      = 513
	restartIfUnhandled = 514
	restartFromBlock   = 516
)

// interrupt ends the thread's wait as the kernel would for a signal.
func (t *thread) interrupt(w *wait, restart int64) {
	if t.deliverable(w)&t.caught() == 0 {
		t.resumed = &interruption{t.call, w.deadline}
	}
	t.answer(0)
	t.after = func(int64) { t.setOutcome(t.call.number, -restart) }
}

// sleep is nanosleep and clock_nanosleep. What is left after a signal goes to remaining.
func (t *thread) sleep(clock int32, absolute bool, length, remaining uint64) {
	timeout, ok := t.timespec(length)
	if !ok || length == 0 {
		return // let the kernel report the error
	}
	if absolute {
		timeout, remaining = max(timeout-t.s.read(clock), 0), 0
	}
	w := &wait{deadline: t.deadline(timeout), onTimeout: func() { t.answer(0) }}
	w.onSignal = func() {
		storeOptional(t, remaining, unix.NsecToTimespec(int64(t.s.left(w))))
		t.interrupt(w, restartIfUnhandled)
	}
	t.park(w)
}

// left returns how much of a wait's timeout remains.
func (s *scheduler) left(w *wait) time.Duration { return max(w.deadline-slack-s.now, 0) }
