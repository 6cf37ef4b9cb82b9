//go:build linux

// Package scheduler runs programs on a virtual clock, one thread at a time.
//
// It traces every thread with ptrace, and a seccomp filter hands it the system calls that wait
// or whose results would differ between runs. A thread runs until it would block. It is then
// parked, and the kernel never sees the wait: the scheduler itself checks whether the wait is
// over. The clock moves only when every thread is parked, and then straight to the next
// deadline. So the same programs, given the same input at the same instants, take the same
// course on any machine and under any load.
//
// It is a process of the workload, with no more rights than those it traces, and no part of
// the sandbox's isolation. Any change to the order of events needs a new
// wire.SchedulerVersion.
package scheduler

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/clock/vdso"
	"github.com/agentbox/agentbox/internal/wire"
)

const (
	// never is the deadline of a wait that has none.
	never = time.Duration(math.MaxInt64)
	// checkEvery is how many turns may pass before the parked threads are checked.
	checkEvery = 32
	// reportEvery is how much real time advance may take before it returns to the guest.
	reportEvery = 50 * time.Millisecond
)

// A scheduler is used from one goroutine, locked to the thread that traces.
type scheduler struct {
	settings wire.Clock
	library  *vdso.Library
	now      time.Duration // since the clock started

	// Both lists are in order of creation. That order breaks every tie, since it does not depend
	// on how often the screen has been read.
	processes []*process
	threads   []*thread
	byID      map[int]*thread
	// early has the threads that have stopped out of turn, as a new thread may before its
	// parent's clone is reported.
	early map[int]bool

	queue   []*thread // the threads that are ready to run, in order
	turns   int       // since the parked threads were last checked
	futexes []*thread // the threads that wait on a futex, oldest first
	timers  []*timer
	polled  []unix.PollFd

	commands  []*command
	started   map[string]uint64 // counts the programs of each name
	files     fileTimes
	terminals []terminal
	outside   outside
	windows   map[uint32]bool // every X window that was made
	requests  [16 << 10]byte  // a buffer as large as those of Xlib and XCB
	cpu       cpuChoice

	work work
	// progress counts the turns that may have ended a wait which cannot be checked from outside.
	progress  int
	clientRan bool // a thread other than the X server's has run since all were parked
	drawn     bool // the X server has served a client since the last frame
	report    Reply
}

// A process is a group of threads.
type process struct {
	pid     int
	pidfd   int
	command *command
	threads []*thread
	library uint64 // where the vDSO is

	// key seeds its random numbers. A child's key is derived from key and the count of children.
	key, children uint64
	random        *rand.ChaCha8

	randomFDs   []int // descriptors whose reads are trapped
	displays    []int // descriptors that lead to the X server
	window      window
	signalfd    uint64    // signals that it reads from a descriptor
	faultAction [4]uint64 // its struct sigaction for SIGSEGV
	vforker     *thread
}

// settle runs threads until all are parked, with the clock standing still.
func (s *scheduler) settle() {
	for {
		if s.turns++; len(s.queue) == 0 || s.turns >= checkEvery {
			s.checkParked()
		}
		if len(s.queue) == 0 && !s.findRunnable() {
			s.clientRan = false
			return
		}
		t := s.queue[0]
		s.queue = slices.Delete(s.queue, 0, 1)
		s.run(t)
	}
}

// checkParked queues the threads that a signal or a descriptor has woken.
func (s *scheduler) checkParked() {
	s.turns = 0
	for i := 0; i < len(s.threads); i++ {
		if t := s.threads[i]; t.parked() && t.wait.inKernel {
			t.checkKernelWait()
		}
	}
	s.checkSignals()
	s.polled = s.polled[:0]
	for _, t := range s.threads {
		if t.parked() {
			s.polled = append(s.polled, t.wait.fds...)
		}
	}
	if !poll(s.polled, 0) {
		return
	}
	results := s.polled
	for _, t := range s.threads {
		if t.parked() {
			own := results[:len(t.wait.fds)]
			if results = results[len(own):]; slices.ContainsFunc(own, func(fd unix.PollFd) bool { return fd.Revents != 0 }) {
				s.wake(t, ready)
			}
		}
	}
}

// findRunnable tries the slower ways to find a thread that can run.
func (s *scheduler) findRunnable() bool {
	if terminals, sockets := s.flushTerminals(), s.outside.await(); terminals || sockets {
		s.checkParked()
	}
	for _, t := range s.threads {
		if len(s.queue) == 0 && t.parked() && t.wait.retry && t.wait.progress != s.progress {
			s.wake(t, ready)
		}
	}
	return len(s.queue) > 0
}

// advance moves the clock to an instant, stopping at every deadline before it. It returns
// early at the end of a frame in which something may have been drawn, and after reportEvery so
// that the guest can cancel.
func (s *scheduler) advance(to time.Duration) {
	for began := time.Now(); s.now < to && time.Since(began) < reportEvery; {
		next := min(to, s.nextDeadline())
		if s.drawn {
			next = min(next, s.now.Truncate(wire.ClockFrame)+wire.ClockFrame)
		}
		s.setClock(max(next, s.now))
		s.fireTimers()
		for _, t := range s.threads {
			if t.parked() && t.wait.deadline <= s.now {
				s.wake(t, timedOut)
			}
		}
		s.settle()
		if s.drawn && s.now%wire.ClockFrame == 0 {
			s.drawn, s.report.Drawn = false, true
			return
		}
	}
}

func (s *scheduler) nextDeadline() time.Duration {
	next := never
	for _, t := range s.threads {
		if t.parked() {
			next = min(next, t.wait.deadline)
		}
	}
	for _, timer := range s.timers {
		next = min(next, timer.due)
	}
	return next
}

func (s *scheduler) setClock(to time.Duration) {
	s.files.endInstant(s.read(unix.CLOCK_REALTIME))
	s.checkWindows(int(to/time.Second - s.now/time.Second))
	s.now = to
	s.library.SetTime(s.read)
	s.newInstant()
}

// wake ends a thread's wait, and gives it a place in the queue.
func (s *scheduler) wake(t *thread, why outcome) {
	if t.wait.futex != nil {
		s.futexes = remove(s.futexes, t)
	}
	t.outcome = why
	s.queue = append(s.queue, t)
}

// notify tells the user something, once.
func (s *scheduler) notify(text string) {
	if !slices.Contains(s.report.Notices, text) && len(s.report.Notices) < wire.MaxNotices {
		s.report.Notices = append(s.report.Notices, text)
	}
}

func remove[T comparable](list []T, item T) []T {
	if i := slices.Index(list, item); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}
