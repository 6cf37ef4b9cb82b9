//go:build linux

package scheduler

import (
	"math"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// The operations of the futex call, and their flags.
const (
	futexWait       = 0
	futexWake       = 1
	futexRequeue    = 3
	futexCmpRequeue = 4
	futexWakeOp     = 5
	futexLock       = 6
	futexUnlock     = 7
	futexTryLock    = 8
	futexWaitBits   = 9
	futexWakeBits   = 10
	futexLock2      = 13

	futexPrivate  = 128
	futexRealtime = 256

	anyBits = math.MaxUint32
)

// The parts of a priority-inheritance futex word.
const (
	lockWaiters   = 1 << 31
	lockOwnerDied = 1 << 30
	lockOwner     = lockOwnerDied - 1
)

// A futex is a word that a thread waits on.
type futex struct {
	address     uint64
	value, bits uint32
	shared      bool
}

// futex emulates the futex call. Programs must tolerate spurious wake-ups, so where it cannot
// tell which waiter is meant, it wakes more of them.
func (t *thread) futex() {
	flags := t.intArg(1)
	f := futex{address: t.arg(0), value: uint32(t.arg(2)), bits: anyBits, shared: flags&futexPrivate == 0}
	clock := int32(unix.CLOCK_MONOTONIC)
	if flags&futexRealtime != 0 {
		clock = unix.CLOCK_REALTIME
	}
	switch flags &^ (futexPrivate | futexRealtime) {
	case futexWait:
		t.waitOn(f, 0)
	case futexWaitBits:
		f.bits = uint32(t.arg(5))
		t.waitOn(f, t.s.read(clock))
	case futexWake:
		t.wakeFairly(f)
	case futexWakeBits:
		f.bits = uint32(t.arg(5))
		t.wakeFairly(f)
	case futexCmpRequeue:
		if word, _ := load[uint32](t, f.address); word != uint32(t.arg(5)) {
			t.fail(unix.EAGAIN)
			return
		}
		fallthrough
	case futexRequeue:
		t.answer(t.wakeOn(f, t.intArg(2)+t.intArg(3)))
	case futexWakeOp: // the call then goes to the kernel, which changes the second word and finds no waiter
		t.wakeOn(f, t.intArg(2))
		f.address = t.arg(4)
		t.wakeOn(f, math.MaxInt)
	case futexLock:
		t.lock(f, unix.CLOCK_REALTIME, true)
	case futexLock2:
		t.lock(f, clock, true)
	case futexTryLock:
		t.lock(f, clock, false)
	case futexUnlock:
		t.unlock(f)
	default:
		t.fail(unix.ENOSYS)
	}
}

// futexTimeout returns the call's timeout less origin. It is negative if there is none.
func (t *thread) futexTimeout(origin time.Duration) (time.Duration, bool) {
	timeout, ok := t.timespec(t.arg(3))
	if timeout >= 0 {
		timeout = max(timeout-origin, 0)
	}
	return timeout, ok
}

func (t *thread) waitOn(f futex, origin time.Duration) {
	timeout, valid := t.futexTimeout(origin)
	switch word, readable := load[uint32](t, f.address); {
	case !valid || !readable: // let the kernel report the error
	case word != f.value:
		t.fail(unix.EAGAIN)
	case timeout == 0:
		t.fail(unix.ETIMEDOUT)
		t.spin(1)
	default:
		restart := int64(restartIfAllowed)
		if timeout > 0 {
			restart = restartIfUnhandled
		}
		t.parkOn(f, timeout, restart, func() { t.answer(0) })
	}
}

func (t *thread) parkOn(f futex, timeout time.Duration, restart int64, woken func()) {
	t.starved, t.wokenFrom = t.wokenFrom == f, futex{}
	w := &wait{deadline: t.deadline(timeout), futex: &f, onReady: woken, onTimeout: func() { t.fail(unix.ETIMEDOUT) }}
	w.onSignal = func() { t.interrupt(w, restart) }
	t.park(w)
}

// wakeOn wakes up to n threads of this process, oldest first, and returns how many. It also
// wakes the threads of other processes that may share the word: their address can differ, but
// not its offset in the page.
func (t *thread) wakeOn(f futex, n int) (woken int64) {
	const page = 4096
	var chosen []*thread
	for _, other := range t.s.futexes {
		switch theirs := other.wait.futex; {
		case theirs.bits&f.bits == 0:
		case other.process != t.process:
			if f.shared && theirs.shared && theirs.address%page == f.address%page {
				chosen = append(chosen, other)
			}
		case theirs.address == f.address && woken < int64(max(n, 1)):
			chosen = append(chosen, other)
			woken++
		}
	}
	for _, other := range chosen {
		other.wokenFrom = *other.wait.futex
		t.s.wake(other, ready)
	}
	return woken
}

func (t *thread) wakeFairly(f futex) {
	queued := len(t.s.queue)
	t.answer(t.wakeOn(f, t.intArg(2)))
	t.yieldToStarved(queued)
}

// yieldToStarved ends the turn if one of the threads from index queued of the queue on is
// starved: its last wake-up was in vain. Otherwise a thread that holds a mutex whenever it
// blocks, as an audio thread may, would keep the mutex for ever.
func (t *thread) yieldToStarved(queued int) {
	if slices.ContainsFunc(t.s.queue[queued:], func(other *thread) bool { return other.starved }) {
		t.yield()
	}
}

// lock takes a lock with priority inheritance, whose word names its owner.
func (t *thread) lock(f futex, clock int32, mayWait bool) {
	timeout, valid := t.futexTimeout(t.s.read(clock))
	word, readable := load[uint32](t, f.address)
	switch owner := int(word & lockOwner); {
	case !readable || mayWait && !valid:
	case owner == 0: // set lockWaiters so that the unlock is trapped too, since others may be waiting
		t.answerIf(store(t, f.address, uint32(t.tid)|lockWaiters|word&lockOwnerDied))
	case owner == t.tid:
		t.fail(unix.EDEADLK)
	case !mayWait:
		t.fail(unix.EAGAIN)
	default:
		f.value = word | lockWaiters
		store(t, f.address, f.value)
		t.parkOn(f, timeout, restartAlways, func() { t.lock(f, clock, true) })
	}
}

func (t *thread) unlock(f futex) {
	if word, _ := load[uint32](t, f.address); int(word&lockOwner) != t.tid {
		t.fail(unix.EPERM)
		return
	}
	t.answerIf(store(t, f.address, uint32(0)))
	queued := len(t.s.queue)
	t.wakeOn(f, 1)
	t.yieldToStarved(queued)
}

// wakeJoiners emulates the wake-ups that the kernel makes when a thread exits, after it has
// cleared the thread's id or marked a lock as abandoned.
func (s *scheduler) wakeJoiners() {
	for _, t := range slices.Clone(s.futexes) {
		if f := t.wait.futex; f.shared {
			if word, _ := load[uint32](t, f.address); word != f.value {
				s.wake(t, ready)
			}
		}
	}
}
