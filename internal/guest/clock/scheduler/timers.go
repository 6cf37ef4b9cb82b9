//go:build linux

package scheduler

import (
	"slices"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

type timerKind int

const (
	alarmTimer      timerKind = iota // of alarm and setitimer
	signalTimer                      // of timer_create
	descriptorTimer                  // of timerfd_create
)

// A timer emulates one of the kernel's, which is never armed.
type timer struct {
	owner         *process
	kind          timerKind
	id            int // the kernel's, or the descriptor
	clock         int32
	due, interval time.Duration
	// fire is told how often the timer has expired, and reports whether it still exists.
	fire func(expirations uint64) bool
}

func (t *thread) findTimer(kind timerKind, id int) *timer {
	for _, timer := range t.s.timers {
		if timer.owner == t.process && timer.kind == kind && timer.id == id {
			return timer
		}
	}
	return nil
}

func (t *thread) addTimer(added *timer) *timer {
	t.s.dropTimers(t.process, func(old *timer) bool { return old.kind == added.kind && old.id == added.id })
	added.owner, added.due = t.process, never
	t.s.timers = append(t.s.timers, added)
	return added
}

func (s *scheduler) dropTimers(p *process, which func(*timer) bool) {
	s.timers = slices.DeleteFunc(s.timers, func(timer *timer) bool { return timer.owner == p && which(timer) })
}

func (s *scheduler) fireTimers() {
	s.timers = slices.DeleteFunc(s.timers, func(timer *timer) bool {
		if timer.due > s.now {
			return false
		}
		expirations := time.Duration(1)
		if timer.interval == 0 {
			timer.due = never
		} else {
			expirations += (s.now - timer.due) / timer.interval
			timer.due += expirations * timer.interval
		}
		return !timer.fire(uint64(expirations))
	})
}

// arm sets a timer to expire after value, or at value if absolute. A value of 0 disarms it.
func (s *scheduler) arm(timer *timer, value, interval time.Duration, absolute bool) {
	if timer.due, timer.interval = never, 0; interval > 0 {
		timer.interval = min(max(interval, slack), century)
	}
	if value == 0 {
		return
	}
	if absolute {
		value -= s.read(timer.clock)
	}
	if value < century {
		timer.due = s.now + max(value, slack)
	}
}

func (s *scheduler) timeLeft(timer *timer) time.Duration {
	if timer.due == never {
		return 0
	}
	return max(timer.due-s.now, time.Microsecond)
}

func (s *scheduler) setting(timer *timer) unix.ItimerSpec {
	return unix.ItimerSpec{Interval: unix.NsecToTimespec(int64(timer.interval)), Value: unix.NsecToTimespec(int64(s.timeLeft(timer)))}
}

// setTimer is timer_settime and timerfd_settime, whose arguments are alike.
func (t *thread) setTimer(timer *timer) {
	setting, readable := load[unix.ItimerSpec](t, t.arg(2))
	value, validValue := duration(setting.Value.Sec, setting.Value.Nsec)
	interval, validInterval := duration(setting.Interval.Sec, setting.Interval.Nsec)
	if timer != nil && readable && validValue && validInterval {
		t.answerIf(storeOptional(t, t.arg(3), t.s.setting(timer)))
		t.s.arm(timer, value, interval, t.arg(1)&unix.TIMER_ABSTIME != 0)
	}
}

func (t *thread) getTimer(timer *timer) {
	if timer != nil {
		t.answerIf(store(t, t.arg(1), t.s.setting(timer)))
	}
}

// alarmTimer returns one of setitimer's timers, or nil. The timers of processor time count
// virtual time too.
func (t *thread) alarmTimer(which int) *timer {
	signals := []unix.Signal{unix.SIGALRM, unix.SIGVTALRM, unix.SIGPROF}
	if timer := t.findTimer(alarmTimer, which); timer != nil || which < 0 || which >= len(signals) {
		return timer
	}
	pid := t.pid
	return t.addTimer(&timer{kind: alarmTimer, id: which, fire: func(uint64) bool { return unix.Kill(pid, signals[which]) == nil }})
}

func (s *scheduler) alarmSetting(timer *timer) unix.Itimerval {
	return unix.Itimerval{Interval: timeval(timer.interval), Value: timeval(s.timeLeft(timer))}
}

func (t *thread) setitimer() {
	setting, _ := load[unix.Itimerval](t, t.arg(1))
	value, validValue := duration(setting.Value.Sec, setting.Value.Usec*1000)
	interval, validInterval := duration(setting.Interval.Sec, setting.Interval.Usec*1000)
	if timer := t.alarmTimer(t.intArg(0)); timer != nil && validValue && validInterval {
		t.answerIf(storeOptional(t, t.arg(2), t.s.alarmSetting(timer)))
		t.s.arm(timer, value, interval, false)
	}
}

func (t *thread) getitimer() {
	if timer := t.alarmTimer(t.intArg(0)); timer != nil {
		t.answerIf(store(t, t.arg(1), t.s.alarmSetting(timer)))
	}
}

// A sigevent is the kernel's struct that says how a timer reports its expiry.
type sigevent struct {
	value               uint64
	signal, notify, tid int32
	_                   [44]byte
}

const (
	notifyNobody = 1
	notifyThread = 4
)

func (t *thread) createTimer() {
	t.after = func(result int64) {
		id, ok := load[int32](t, t.arg(2))
		if result != 0 || !ok {
			return
		}
		how, given := load[sigevent](t, t.arg(1))
		if !given {
			how = sigevent{value: uint64(id), signal: int32(unix.SIGALRM)}
		}
		s, pid := t.s, uintptr(t.pid)
		t.addTimer(&timer{kind: signalTimer, id: int(id), clock: int32(t.arg(0)), fire: func(expirations uint64) bool {
			const fromTimer = -2
			info := siginfo{signal: how.signal, code: fromTimer, timer: id, overrun: int32(expirations - 1), value: how.value}
			switch target := s.byID[int(how.tid)]; {
			case how.notify == notifyNobody:
			case how.notify != notifyThread:
				_, _, _ = unix.RawSyscall(unix.SYS_RT_SIGQUEUEINFO, pid, uintptr(how.signal), uintptr(unsafe.Pointer(&info)))
			case target != nil:
				target.maybeSignalled = true
				_, _, _ = unix.RawSyscall6(unix.SYS_RT_TGSIGQUEUEINFO, pid, uintptr(how.tid), uintptr(how.signal), uintptr(unsafe.Pointer(&info)), 0, 0)
			}
			return true
		}})
	}
}

func (t *thread) deleteTimer() {
	t.s.dropTimers(t.process, func(timer *timer) bool { return timer.kind == signalTimer && timer.id == t.intArg(0) })
}

// timerMark is stored as the interval of the kernel's timerfd, to recognise it. A descriptor
// without the mark has been closed since, and its number reused.
var timerMark = unix.ItimerSpec{Interval: unix.Timespec{Sec: 0x61676e74}}

func isMarked(fd int) bool {
	var setting unix.ItimerSpec
	return unix.TimerfdGettime(fd, &setting) == nil && setting == timerMark
}

// descriptorTimer returns the timer of the call's timerfd, or nil if it is none.
// With reset, the descriptor forgets the expirations that have not been read.
func (t *thread) descriptorTimer(reset bool) *timer {
	p, number := t.process, t.intArg(0)
	fd := p.borrow(number)
	defer closeFD(fd)
	known := t.findTimer(descriptorTimer, number)
	if !isMarked(fd) {
		known = nil
	}
	if (reset || known == nil) && unix.TimerfdSettime(fd, 0, &timerMark, nil) != nil {
		return nil
	}
	if known != nil {
		return known
	}
	_, rest, _ := strings.Cut(t.proc("fdinfo/"+strconv.Itoa(number)), "clockid: ")
	line, _, _ := strings.Cut(rest, "\n")
	clock, _ := strconv.Atoi(line)
	return t.addTimer(&timer{kind: descriptorTimer, id: number, clock: int32(clock), fire: func(expirations uint64) bool {
		fd := p.borrow(number)
		defer closeFD(fd)
		return isMarked(fd) && addExpirations(fd, expirations)
	}})
}

func addExpirations(fd int, count uint64) bool {
	const setTicks = 0x40085400 // TFD_IOC_SET_TICKS
	if unread := []uint64{0}; poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0) {
		_, _ = unix.Read(fd, bytesOf(unread))
		count += unread[0]
	}
	_, _, errno := unix.RawSyscall(unix.SYS_IOCTL, uintptr(fd), setTicks, uintptr(unsafe.Pointer(&count)))
	return errno == 0
}
