//go:build linux

package scheduler

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/seccomp"
)

// handlers maps each trapped system call to what is done at its entry. If a handler neither
// answers the call nor parks the thread, the call goes on to the kernel.
var handlers map[uint64]func(*thread)

func init() {
	succeed := func(t *thread) { t.answer(0) }
	unsupported := func(t *thread) { t.fail(unix.ENOSYS) }
	changeFolder := func(t *thread) { t.changeFolder(t.arg(1)) }
	handlers = map[uint64]func(*thread){
		// Waits
		unix.SYS_FUTEX:        (*thread).futex,
		unix.SYS_FUTEX_WAITV:  unsupported,
		unix.SYS_FUTEX_WAIT:   unsupported,
		unix.SYS_FUTEX_WAKE:   unsupported,
		unix.SYS_PPOLL:        (*thread).ppoll,
		unix.SYS_PSELECT6:     (*thread).pselect,
		unix.SYS_EPOLL_PWAIT:  func(t *thread) { t.epollWait(milliseconds(t.intArg(3)), t.arg(4)) },
		unix.SYS_EPOLL_PWAIT2: (*thread).epollWait2,
		unix.SYS_SCHED_YIELD:  (*thread).schedYield,
		unix.SYS_WRITEV:       (*thread).writev,
		unix.SYS_NANOSLEEP:    func(t *thread) { t.sleep(unix.CLOCK_MONOTONIC, false, t.arg(0), t.arg(1)) },
		unix.SYS_CLOCK_NANOSLEEP: func(t *thread) {
			t.sleep(int32(t.arg(0)), t.arg(1)&unix.TIMER_ABSTIME != 0, t.arg(2), t.arg(3))
		},

		// Signals
		unix.SYS_RT_SIGSUSPEND:     (*thread).suspend,
		unix.SYS_RT_SIGTIMEDWAIT:   (*thread).signalWait,
		unix.SYS_SIGNALFD4:         (*thread).openSignalfd,
		unix.SYS_KILL:              func(t *thread) { t.kill(1) },
		unix.SYS_PIDFD_SEND_SIGNAL: func(t *thread) { t.kill(1) },
		unix.SYS_TKILL:             func(t *thread) { t.killThread(1) },
		unix.SYS_TGKILL:            func(t *thread) { t.killThread(2) },
		unix.SYS_RT_TGSIGQUEUEINFO: func(t *thread) { t.killThread(2) },

		// Clocks and timers
		unix.SYS_CLOCK_GETTIME:   (*thread).clockGettime,
		unix.SYS_CLOCK_GETRES:    (*thread).clockGetres,
		unix.SYS_GETTIMEOFDAY:    (*thread).gettimeofday,
		unix.SYS_TIMES:           (*thread).times,
		unix.SYS_GETRUSAGE:       (*thread).getrusage,
		unix.SYS_SETITIMER:       (*thread).setitimer,
		unix.SYS_GETITIMER:       (*thread).getitimer,
		unix.SYS_TIMER_CREATE:    (*thread).createTimer,
		unix.SYS_TIMER_DELETE:    (*thread).deleteTimer,
		unix.SYS_TIMER_SETTIME:   func(t *thread) { t.setTimer(t.findTimer(signalTimer, t.intArg(0))) },
		unix.SYS_TIMER_GETTIME:   func(t *thread) { t.getTimer(t.findTimer(signalTimer, t.intArg(0))) },
		unix.SYS_TIMERFD_SETTIME: func(t *thread) { t.setTimer(t.descriptorTimer(true)) },
		unix.SYS_TIMERFD_GETTIME: func(t *thread) { t.getTimer(t.descriptorTimer(false)) },

		// Random numbers
		unix.SYS_GETRANDOM: (*thread).getrandom,
		unix.SYS_READ:      (*thread).readRandom,
		unix.SYS_PREAD64:   (*thread).readRandom,
		unix.SYS_READV:     (*thread).readvRandom,
		unix.SYS_DUP:       (*thread).duplicate,
		unix.SYS_DUP3:      (*thread).duplicate,
		unix.SYS_FCNTL:     (*thread).fcntl,

		// Files
		unix.SYS_OPENAT:     func(t *thread) { t.open(1, t.intArg(2)) },
		unix.SYS_FSTAT:      func(t *thread) { t.statFile(t.intArg(0), 0, t.arg(1)) },
		unix.SYS_NEWFSTATAT: func(t *thread) { t.statFile(t.intArg(0), t.arg(1), t.arg(2)) },
		unix.SYS_STATX:      (*thread).statx,
		unix.SYS_UTIMENSAT:  (*thread).utimensat,
		unix.SYS_GETDENTS64: (*thread).listFolder,
		unix.SYS_MKDIRAT:    changeFolder,
		unix.SYS_MKNODAT:    changeFolder,
		unix.SYS_UNLINKAT:   changeFolder,
		unix.SYS_RENAMEAT:   changeFolder,
		unix.SYS_RENAMEAT2:  changeFolder,
		unix.SYS_LINKAT:     changeFolder,
		unix.SYS_SYMLINKAT:  func(t *thread) { t.changeFolder(t.arg(2)) },
		unix.SYS_TRUNCATE:   func(t *thread) { t.changeFolder(t.arg(0)) },

		// The machine
		unix.SYS_SCHED_GETAFFINITY: (*thread).getAffinity,
		unix.SYS_SCHED_SETAFFINITY: succeed,
		unix.SYS_GETCPU:            (*thread).getcpu,
		unix.SYS_RSEQ:              unsupported, // it also reveals the processor's id
		unix.SYS_SYSINFO:           (*thread).sysinfo,
		unix.SYS_STATFS:            (*thread).statfs,
		unix.SYS_FSTATFS:           (*thread).statfs,
		unix.SYS_PRCTL:             (*thread).prctl,
		unix.SYS_PTRACE:            (*thread).tracesOthers,
		unix.SYS_CONNECT:           (*thread).connect,
		unix.SYS_BIND:              (*thread).bind,
		unix.SYS_LISTEN:            (*thread).listen,
		// A thread with a lower priority would hold up all the others on a busy machine.
		unix.SYS_SETPRIORITY:        succeed,
		unix.SYS_SCHED_SETSCHEDULER: succeed,
		unix.SYS_SCHED_SETATTR:      succeed,
	}
	maps.Copy(handlers, oldHandlers())
}

// filter returns the seccomp filter that a command starts with.
func filter(server bool) []unix.SockFilter {
	var always, forFaults []uint32
	for _, number := range slices.Sorted(maps.Keys(handlers)) {
		switch {
		case number == unix.SYS_RT_SIGACTION:
			forFaults = append(forFaults, uint32(number))
		case !slices.Contains(descriptorCalls, uint32(number)) && (!server || number != unix.SYS_WRITEV):
			always = append(always, uint32(number))
		}
	}
	return seccomp.Trace(always, forFaults, uint32(unix.SIGSEGV))
}
