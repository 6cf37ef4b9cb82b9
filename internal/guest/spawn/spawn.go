//go:build linux

// Package spawn starts the workload's processes, and is the only part of the
// guest that forks or waits.
//
// It does not use os/exec because a child must join a user namespace and a
// cgroup before its program starts, which os/exec cannot do without running a
// second program in between, at the cost of a millisecond for every command.
package spawn

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// maxOpenFiles is the soft limit that children start with. Go raises its own to the hard
// limit, with which programs that close every possible descriptor would be very slow.
const maxOpenFiles = 65536

// A Spawner starts children from a [Thread]. A process may have only one.
type Spawner struct {
	pass     uintptr
	first    *Thread
	forked   chan struct{} // wakes the reaper when it had no child to wait for
	mu       sync.Mutex
	children map[int]*Child
	watch    func(pid int, status unix.WaitStatus)
}

// New returns a Spawner whose first thread has run prepare. The system calls that children make
// before exec carry pass as their sixth argument, so that the seccomp filter lets them
// through.
func New(pass uintptr, prepare func() error) (_ *Spawner, err error) {
	s := &Spawner{pass: pass, forked: make(chan struct{}, 1), children: map[int]*Child{}}
	if s.first, err = s.NewThread(prepare); err != nil {
		return nil, err
	}
	go s.reap()
	return s, nil
}

// A Thread forks children, which inherit its seccomp filter and its PID namespace for children.
// A chain of filters can have only one listener, so each kind of filter needs a thread.
type Thread struct{ work chan func() }

// NewThread returns a thread that has run prepare, and lasts as long as the process.
func (s *Spawner) NewThread(prepare func() error) (*Thread, error) {
	t := &Thread{make(chan func())}
	go func() {
		runtime.LockOSThread() // never unlocked, since prepare changes the thread
		for work := range t.work {
			work()
		}
	}()
	if err := t.do(prepare); err != nil {
		close(t.work)
		return nil, err
	}
	return t, nil
}

func (t *Thread) do(work func() error) error {
	done := make(chan error, 1)
	t.work <- func() { done <- work() }
	return <-done
}

// A Program is what a child executes. It starts in a session of its own.
type Program struct {
	Path      string
	Args, Env []string
	Dir       string
	Stdio     [3]int // descriptors above 2
	Terminal  bool   // makes stdin the controlling terminal
	// Confine adds the steps that take the guest's privileges away.
	Confine func(*Plan)
}

// A Child is a process that was started.
type Child struct {
	PID    int
	Status unix.WaitStatus // set before Done is closed
	Done   chan struct{}
}

// Start returns once the program is running, or with the step that failed.
func (s *Spawner) Start(program Program) (*Child, error) {
	hasNUL := func(s string) bool { return strings.Contains(s, "\x00") }
	if slices.ContainsFunc(slices.Concat(program.Args, program.Env, []string{program.Path, program.Dir}), hasNUL) {
		return nil, errors.New("an argument or a variable holds a NUL character")
	}
	reports, report, err := Pipe(0)
	if err != nil {
		return nil, err
	}
	defer reports.Close()
	plan := program.plan(report)
	if plan.Err != nil {
		unix.Close(report)
		return nil, plan.Err
	}
	child := &Child{Done: make(chan struct{})}
	err = cmp.Or(plan.Thread, s.first).do(func() (err error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if child.PID, err = fork(plan, report, s.pass); err == nil {
			s.children[child.PID] = child
		}
		return err
	})
	unix.Close(report)
	if err != nil {
		return nil, fmt.Errorf("fork: %w", err)
	}
	select {
	case s.forked <- struct{}{}:
	default:
	}
	var failed [8]byte
	if _, err := io.ReadFull(reports, failed[:]); err != nil {
		return child, nil // exec has closed the pipe
	}
	step := plan.steps[min(int(binary.NativeEndian.Uint32(failed[:])), len(plan.steps)-1)]
	return nil, &StepError{step.what, unix.Errno(binary.NativeEndian.Uint32(failed[4:]))}
}

// The steps whose failure is the command's own fault.
const (
	Enter   = "enter the working folder"
	Execute = "execute"
)

// A StepError is the failure of a child before its program started.
type StepError struct {
	Step string
	Err  unix.Errno
}

func (e *StepError) Error() string { return e.Step + ": " + e.Err.Error() }
func (e *StepError) Unwrap() error { return e.Err }

func (program Program) plan(report int) *Plan {
	p := &Plan{steps: make([]step, 0, 160)}
	for signal := unix.Signal(1); signal <= 64; signal++ {
		p.Signal(signal, false)
	}
	p.Call("start a session", unix.SYS_SETSID)
	for to, from := range program.Stdio {
		p.Call("connect the streams", unix.SYS_DUP3, uintptr(from), uintptr(to))
	}
	if program.Terminal {
		p.Call("take the terminal", unix.SYS_IOCTL, 0, unix.TIOCSCTTY)
	}
	p.Limit(unix.RLIMIT_CORE, 0, 0) // a dump would go to the host's handler
	if files := (unix.Rlimit{}); unix.Getrlimit(unix.RLIMIT_NOFILE, &files) == nil {
		p.Limit(unix.RLIMIT_NOFILE, min(files.Max, maxOpenFiles), files.Max)
	}
	program.Confine(p)
	// Close the guest's files now. Exec would close them too late: the working folder or the
	// program could be named through /proc/self/fd.
	p.Try(unix.SYS_CLOSE_RANGE, 3, uintptr(report-1))
	p.Try(unix.SYS_CLOSE_RANGE, uintptr(report+1), math.MaxUint32)
	p.Call(Enter, unix.SYS_CHDIR, p.String(program.Dir))
	if p.AfterEntering != nil {
		p.AfterEntering()
	}
	p.Call("unblock signals", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, Pointer(p, uint64(0)), 0, sigsetSize)
	p.Call(Execute, unix.SYS_EXECVE, p.String(program.Path), p.strings(program.Args), p.strings(program.Env))
	return p
}

// reap waits for every child, and for the orphans that a PID 1 inherits.
func (s *Spawner) reap() {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		if errors.Is(err, unix.ECHILD) {
			<-s.forked
		}
		s.mu.Lock()
		if child := s.children[pid]; child != nil && !status.Stopped() {
			delete(s.children, pid)
			child.Status = status
			close(child.Done)
		}
		watch := s.watch
		s.mu.Unlock()
		if watch != nil && err == nil {
			watch(pid, status)
		}
	}
}

// Watch passes on all that the guest learns by waiting, which includes the stops of the
// threads that it traces. Nothing is reaped while watch runs.
func (s *Spawner) Watch(watch func(pid int, status unix.WaitStatus)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watch = watch
}

// Pipe returns a pipe's two ends: a file for the guest, and a plain blocking descriptor for a
// child. ours is 0 if the guest reads, and 1 if it writes.
func Pipe(ours int) (*os.File, int, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, -1, fmt.Errorf("make a pipe: %w", err)
	}
	_ = unix.SetNonblock(ends[ours], true) // fails only for a bad descriptor
	return os.NewFile(uintptr(ends[ours]), "pipe"), ends[1-ours], nil
}
