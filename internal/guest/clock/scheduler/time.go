//go:build linux

package scheduler

import (
	"time"

	"golang.org/x/sys/unix"
)

const (
	// century is longer than any wait that is meant to end.
	century = 100 * 365 * 24 * time.Hour
	// maxSeconds caps a time that a program passes, so that no sum overflows.
	maxSeconds = int64(2*century+century/2) / int64(time.Second)
)

// read returns what one of the kernel's clocks says.
func (s *scheduler) read(clock int32) time.Duration {
	switch {
	case clock == unix.CLOCK_REALTIME, clock == unix.CLOCK_REALTIME_COARSE, clock == unix.CLOCK_REALTIME_ALARM, clock == unix.CLOCK_TAI:
		return time.Duration(s.settings.Date.UnixNano()) + s.now
	case clock == unix.CLOCK_PROCESS_CPUTIME_ID, clock == unix.CLOCK_THREAD_CPUTIME_ID, clock < 0:
		return s.now
	}
	// The time since boot differs with the seed, since programs also seed their random numbers
	// from it.
	return time.Hour + time.Duration(derive(s.settings.Seed, 0)%3_600_000)*time.Millisecond + s.now
}

// timespec reads a length of time, which is negative for a null pointer.
func (t *thread) timespec(address uint64) (_ time.Duration, valid bool) {
	if address == 0 {
		return -1, true
	}
	value, ok := load[unix.Timespec](t, address)
	length, valid := duration(value.Sec, value.Nsec)
	return length, ok && valid
}

func duration(seconds, nanoseconds int64) (_ time.Duration, valid bool) {
	return time.Duration(min(seconds, maxSeconds))*time.Second + time.Duration(nanoseconds), seconds >= 0 && nanoseconds >= 0 && nanoseconds < 1e9
}

func timeval(d time.Duration) unix.Timeval {
	return unix.NsecToTimeval(int64(d.Truncate(time.Microsecond)))
}

func (t *thread) clockGettime() {
	t.answerIf(store(t, t.arg(1), unix.NsecToTimespec(int64(t.s.read(int32(t.arg(0)))))))
	t.countRead()
}

func (t *thread) gettimeofday() {
	t.answerIf(storeOptional(t, t.arg(0), timeval(t.s.read(unix.CLOCK_REALTIME))) && storeOptional(t, t.arg(1), uint64(0)))
	t.countRead()
}

func (t *thread) clockGetres() { t.answerIf(storeOptional(t, t.arg(1), unix.Timespec{Nsec: 1})) }

// times and getrusage report all the virtual time that has passed as processor time.
func (t *thread) times() {
	const tick = 10 * time.Millisecond
	storeOptional(t, t.arg(0), unix.Tms{Utime: int64(t.s.now / tick)})
	t.answer(int64(t.s.read(unix.CLOCK_MONOTONIC) / tick))
	t.countRead()
}

func (t *thread) getrusage() {
	t.answerIf(store(t, t.arg(1), unix.Rusage{Utime: timeval(t.s.now)}))
	t.countRead()
}
