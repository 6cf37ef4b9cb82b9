//go:build linux

package idle

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/procfile"
)

// A timer says when a blocked thread will wake by itself.
type timer int

const (
	// unknown is for a thread whose call or memory the guest may not read, as in a container.
	unknown timer = iota
	short
	longOrNone
)

// A form is a way to pass a timeout to a system call.
type form int

const (
	milliseconds form = iota
	timespec          // a pointer to seconds and nanoseconds
	timeval           // a pointer to seconds and microseconds
)

// A timeout says which argument of a call is one.
type timeout struct {
	argument int
	form     form
}

// timeouts has the system calls with a timeout that every architecture has.
var timeouts = map[uint64]timeout{
	unix.SYS_PPOLL:           {2, timespec},
	unix.SYS_PSELECT6:        {4, timespec},
	unix.SYS_EPOLL_PWAIT:     {3, milliseconds},
	unix.SYS_EPOLL_PWAIT2:    {3, timespec},
	unix.SYS_NANOSLEEP:       {0, timespec},
	unix.SYS_CLOCK_NANOSLEEP: {2, timespec},
	unix.SYS_FUTEX:           {3, timespec},
	unix.SYS_RT_SIGTIMEDWAIT: {2, timespec},
	unix.SYS_SEMTIMEDOP:      {3, timespec},
}

// timerOf returns the timer of a thread, given its "syscall" file. A relative timeout counts
// in full, since nothing says when it began.
func timerOf(line string, now func(clock int32) time.Duration, memory func(address uint64) ([2]int64, bool)) timer {
	call, ok := procfile.ParseCall(line)
	if !ok {
		return unknown
	}
	number, arguments := call.Number, call.Args
	t, ok := timeouts[number]
	if !ok {
		if t, ok = olderTimeouts[number]; !ok {
			return longOrNone
		}
	}
	value := arguments[t.argument]
	if t.form == milliseconds {
		if int32(value) < 0 {
			return longOrNone
		}
		return timerAfter(time.Duration(int32(value)) * time.Millisecond)
	}
	if value == 0 {
		return longOrNone
	}
	words, ok := memory(value)
	if !ok {
		return unknown
	}
	const neverSeconds = 1 << 33 // more would overflow a Duration
	if words[0] < 0 || words[0] > neverSeconds {
		return longOrNone
	}
	if t.form == timeval {
		words[1] *= 1000
	}
	left := time.Duration(words[0])*time.Second + time.Duration(words[1])
	if clock, absolute := clockOf(number, arguments); absolute {
		left -= now(clock)
	}
	return timerAfter(left)
}

func timerAfter(left time.Duration) timer {
	if left <= shortTimer {
		return short
	}
	return longOrNone
}

// clockOf reports whether a call's timeout is an absolute time, and on which clock.
func clockOf(number uint64, arguments [6]uint64) (clock int32, absolute bool) {
	const futexWait, futexLockPI, futexCommand, futexRealTime = 0, 6, 127, 256
	switch number {
	case unix.SYS_CLOCK_NANOSLEEP:
		return int32(arguments[0]), arguments[1]&unix.TIMER_ABSTIME != 0
	case unix.SYS_FUTEX:
		command := arguments[1] & futexCommand
		if arguments[1]&futexRealTime != 0 || command == futexLockPI {
			return unix.CLOCK_REALTIME, command != futexWait
		}
		return unix.CLOCK_MONOTONIC, command != futexWait
	}
	return 0, false
}

func readClock(clock int32) time.Duration {
	var now unix.Timespec
	if clock >= 0 { // a negative id would refer to the caller's own threads and files
		_ = unix.ClockGettime(clock, &now)
	}
	return time.Duration(now.Nano())
}
