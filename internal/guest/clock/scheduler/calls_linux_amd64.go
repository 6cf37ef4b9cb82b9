package scheduler

import (
	"time"

	"golang.org/x/sys/unix"
)

// The system calls that newer architectures lack.
var (
	oldOpens           = []uint64{unix.SYS_OPEN, unix.SYS_CREAT}
	oldPolls           = []uint64{unix.SYS_POLL, unix.SYS_SELECT, unix.SYS_EPOLL_WAIT}
	oldDescriptorCalls = []uint32{unix.SYS_DUP2}
)

func oldHandlers() map[uint64]func(*thread) {
	changeFolder := func(t *thread) { t.changeFolder(t.arg(0)) }
	stat := func(t *thread) { t.statFile(unix.AT_FDCWD, t.arg(0), t.arg(1)) }
	return map[uint64]func(*thread){
		unix.SYS_POLL:         func(t *thread) { t.poll(milliseconds(t.intArg(2)), 0) },
		unix.SYS_EPOLL_WAIT:   func(t *thread) { t.epollWait(milliseconds(t.intArg(3)), 0) },
		unix.SYS_SELECT:       (*thread).oldSelect,
		unix.SYS_PAUSE:        func(t *thread) { t.park(&wait{deadline: never}) },
		unix.SYS_SIGNALFD:     (*thread).openSignalfd,
		unix.SYS_RT_SIGACTION: (*thread).setAction,
		unix.SYS_TIME:         (*thread).time,
		unix.SYS_ALARM:        (*thread).alarm,
		unix.SYS_DUP2:         (*thread).duplicate,
		unix.SYS_OPEN:         func(t *thread) { t.open(0, t.intArg(1)) },
		unix.SYS_CREAT:        func(t *thread) { t.open(0, unix.O_CREAT) },
		unix.SYS_STAT:         stat,
		unix.SYS_LSTAT:        stat,
		unix.SYS_UTIMES:       (*thread).utimes,
		unix.SYS_MKDIR:        changeFolder,
		unix.SYS_RMDIR:        changeFolder,
		unix.SYS_MKNOD:        changeFolder,
		unix.SYS_UNLINK:       changeFolder,
		unix.SYS_RENAME:       changeFolder,
		unix.SYS_LINK:         changeFolder,
		unix.SYS_SYMLINK:      func(t *thread) { t.changeFolder(t.arg(1)) },
	}
}

func (t *thread) oldSelect() {
	timeout, valid := time.Duration(-1), true
	if value, given := load[unix.Timeval](t, t.arg(4)); given {
		timeout, valid = duration(value.Sec+value.Usec/1e6, value.Usec%1e6*1000)
	}
	if valid {
		t.selectSets(timeout, 0, func(left time.Duration) { store(t, t.arg(4), timeval(left)) })
	}
}

func (t *thread) time() {
	seconds := int64(t.s.read(unix.CLOCK_REALTIME) / time.Second)
	storeOptional(t, t.arg(0), seconds)
	t.answer(seconds)
	t.countRead()
}

func (t *thread) alarm() {
	timer := t.alarmTimer(int(unix.ItimerReal))
	t.answer(int64((t.s.timeLeft(timer) + time.Second - 1) / time.Second))
	t.s.arm(timer, time.Duration(uint32(t.arg(0)))*time.Second, 0, false)
}

func (t *thread) utimes() {
	t.s.files.changed = true
	if stamps, ok := load[[2]unix.Timeval](t, t.arg(1)); ok {
		t.noteExplicitTime(unix.Timespec{Sec: stamps[1].Sec, Nsec: stamps[1].Usec * 1000})
	}
}
