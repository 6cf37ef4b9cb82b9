//go:build linux

package scheduler

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/clock/vdso"
	"github.com/agentbox/agentbox/internal/guest/spawn"
	"github.com/agentbox/agentbox/internal/sys/unixsock"
)

// A Request is any message to the scheduler but the first, which is a wire.Clock. Unless it
// starts a command, the threads then run until all are parked.
type Request struct {
	// Start is sent with the command's three streams attached.
	Start  *Command `json:",omitempty"`
	Signal *Signal  `json:",omitempty"`
	// Until is the instant to advance the clock to.
	Until time.Duration `json:",omitempty"`
}

// A Command is a program to run on the clock.
type Command struct {
	ID        int
	Path, Dir string
	Args, Env []string
	// Server marks the X server, which also runs whenever the screen is read.
	Server bool
	// Aligned gives it a process id that is a multiple of pidStep, so that the id does not
	// depend on what was started before.
	Aligned bool
}

// A Signal is sent to a command.
type Signal struct {
	ID     int
	Signal unix.Signal
}

// A Reply answers each message.
type Reply struct {
	Now time.Duration
	// Drawn is set when Now is the end of a frame in which the screen may have
	// changed. The clock stops there, and may stop short of Until elsewhere too.
	Drawn bool `json:",omitempty"`
	// PID is the id of the command that was started. Errno says why it could not be.
	PID   int        `json:",omitempty"`
	Errno unix.Errno `json:",omitempty"`
	Exits []Exit     `json:",omitempty"`
	// Notices are all the notices so far.
	Notices []string `json:",omitempty"`
	// Untraceable says why virtual time cannot work here, or for a program.
	Untraceable string `json:",omitempty"`
}

// An Exit is the end of a command's first process.
type Exit struct {
	ID     int
	Status unix.WaitStatus
}

// Serve is the scheduler's process. Its standard input is a socket to the
// guest, at whose end it exits and every program on the clock is killed.
func Serve() error {
	runtime.LockOSThread()
	conn, err := unixsock.Conn(0)
	if err != nil {
		return err
	}
	s := &scheduler{byID: map[int]*thread{}, early: map[int]bool{}, windows: map[uint32]bool{}, started: map[string]uint64{}}
	if _, err := unixsock.Receive(conn, &s.settings, 0); err != nil {
		return err
	}
	ticks, err := s.prepare()
	if err != nil {
		return unixsock.Send(conn, Reply{Untraceable: err.Error()}, nil)
	}
	for {
		if err := unixsock.Send(conn, s.report, nil); err != nil {
			return err
		}
		var request Request
		stdio, err := unixsock.Receive(conn, &request, 3)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		ticks.set(inspectEvery)
		s.serve(request, stdio)
		ticks.set(0)
	}
}

func (s *scheduler) prepare() (_ *ticker, err error) {
	const noRandomAddresses = 0x40000
	// Start all threads now: a later one would take a process id, and shift the ids of the
	// programs.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(400)
	spawn.ReserveThreads(10)
	if err := checkKernel(); err != nil {
		return nil, err
	}
	if _, _, errno := unix.RawSyscall(unix.SYS_PERSONALITY, noRandomAddresses, 0, 0); errno != 0 {
		return nil, fmt.Errorf("the provider does not let random addresses be turned off: %w", errno)
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil { // without which there can be no filter
		return nil, fmt.Errorf("set no_new_privs: %w", err)
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("adopt orphans: %w", err)
	}
	if err := unix.SchedGetaffinity(0, &s.cpu.allowed); err != nil {
		return nil, fmt.Errorf("list the processors: %w", err)
	}
	if s.library, err = vdso.New(); err != nil {
		return nil, err
	}
	s.library.SetTime(s.read)
	if err := s.files.begin(s.read(unix.CLOCK_REALTIME)); err != nil {
		return nil, err
	}
	matchTracees()
	return newTicker()
}

// checkKernel refuses a kernel that lacks what the scheduler needs, as gVisor's does, and a
// seccomp filter that is too strict.
func checkKernel() error {
	if _, err := os.Stat("/proc/self/syscall"); err != nil {
		return fmt.Errorf("the provider's kernel does not say what a thread waits for: %w", err)
	}
	self, err := unix.PidfdOpen(os.Getpid(), 0)
	if err == nil {
		defer closeFD(self)
		var fd int
		fd, err = unix.PidfdGetfd(self, 0, 0)
		closeFD(fd)
	}
	if err != nil {
		return fmt.Errorf("the provider does not let a program's descriptors be read: %w", err)
	}
	timer, _ := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC)
	defer closeFD(timer)
	if !addExpirations(timer, 1) {
		return errors.New("the kernel was built without CONFIG_CHECKPOINT_RESTORE")
	}
	return nil
}

func (s *scheduler) serve(request Request, stdio []*os.File) {
	s.report = Reply{Now: s.now, Notices: s.report.Notices, Untraceable: s.report.Untraceable}
	// Something outside, such as the kernel when memory runs out, may have killed a process.
	if s.collect() {
		s.reapDying()
	}
	defer unixsock.Close(stdio)
	if request.Start != nil { // it must not run until the guest reads its output
		var err error
		if s.report.PID, err = s.launch(*request.Start, stdio); err != nil && !errors.As(err, &s.report.Errno) {
			s.report.Errno = unix.EPERM
		}
		return
	}
	if request.Signal != nil {
		s.signal(request.Signal.ID, request.Signal.Signal)
	}
	s.settle()
	s.advance(request.Until)
	s.report.Now = s.now
}
