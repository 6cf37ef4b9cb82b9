//go:build linux

package scheduler

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// pidStep is the number that the process id of an aligned command is a multiple of.
const pidStep = 200

// A command is a program that the guest has started, and all its descendants.
type command struct {
	Command
	pid int // of its first process, until that has ended
	// outputs are the inodes of its pipes, which the guest reads in real time.
	outputs []uint64
}

// launch starts a command, which runs once the scheduler next settles.
func (s *scheduler) launch(request Command, stdio []*os.File) (pid int, err error) {
	c := &command{Command: request}
	attributes := &syscall.ProcAttr{Dir: c.Dir, Env: c.Env, Sys: &syscall.SysProcAttr{Setsid: true, Ptrace: true}}
	for _, f := range stdio {
		var status unix.Stat_t
		if unix.Fstat(int(f.Fd()), &status) == nil && status.Mode&unix.S_IFMT == unix.S_IFIFO {
			c.outputs = append(c.outputs, status.Ino)
		}
		attributes.Files = append(attributes.Files, f.Fd())
	}
	if c.Aligned {
		alignPID()
	}
	if c.pid, err = syscall.ForkExec(c.Path, c.Args, attributes); err != nil {
		if c.Server && errors.Is(err, unix.EPERM) {
			s.report.Untraceable = "the host does not allow ptrace here"
		}
		return 0, err
	}
	pid = c.pid
	s.commands, s.files.changed = append(s.commands, c), true // the guest may have put files in place for it
	t := s.newThread(s.newProcess(pid, c, 0), pid)
	if err := t.attach(); err != nil {
		_ = unix.Kill(pid, unix.SIGKILL)
		s.report.Untraceable = err.Error()
		return 0, err
	}
	return pid, nil
}

// attach takes over a child that has stopped at the start of its program. The child used
// PTRACE_TRACEME, but only a thread attached by PTRACE_SEIZE can be interrupted, so attach
// detaches and seizes it.
func (t *thread) attach() error {
	stops := func(options int) bool {
		status, exists := waitFor(t.tid, options)
		return exists && status.Stopped()
	}
	if !stops(0) || t.control(unix.PTRACE_DETACH, uintptr(unix.SIGSTOP)) != 0 || !stops(unix.WUNTRACED) {
		return errors.New("trace a program: it did not stop")
	}
	if errno := t.control(unix.PTRACE_SEIZE, traceOptions); errno != 0 {
		return fmt.Errorf("trace a program: %w", errno)
	}
	if !stops(0) || unix.Kill(t.pid, unix.SIGCONT) != nil || !t.loadRegisters() {
		return errors.New("trace a program: it has gone")
	}
	fd, err := unix.PidfdGetfd(t.pidfd, 0, 0)
	if err != nil {
		return fmt.Errorf("read a program's descriptors: %w", err)
	}
	closeFD(fd)
	if t.beginProgram(); t.library == 0 {
		return errors.New(t.s.report.Untraceable)
	}
	return t.addFilter(filter(t.command.Server))
}

// alignPID uses up process ids until the next is a multiple of pidStep, so that
// it does not depend on how many threads the guest and the scheduler have.
func alignPID() {
	load, _ := os.ReadFile("/proc/loadavg")
	last, err := strconv.Atoi(strings.TrimSpace(string(load[strings.LastIndexByte(string(load), ' ')+1:])))
	if err != nil {
		return
	}
	for range pidStep - 1 - last%pidStep {
		// This clone fails after it has used up an id, since it has nowhere to write the pidfd.
		_, _, _ = unix.RawSyscall(unix.SYS_CLONE, unix.CLONE_PIDFD|unix.CLONE_VM|unix.CLONE_FILES|unix.CLONE_FS, 0, 0)
	}
}

// signal sends a signal to a command's first process and its group, or SIGKILL to all its processes.
func (s *scheduler) signal(id int, signal unix.Signal) {
	i := slices.IndexFunc(s.commands, func(c *command) bool { return c.ID == id })
	if i < 0 {
		return
	}
	if c := s.commands[i]; signal != unix.SIGKILL && c.pid != 0 {
		_ = unix.Kill(-c.pid, signal)
	}
	for _, p := range s.processes {
		if signal == unix.SIGKILL && p.command == s.commands[i] {
			_ = unix.Kill(p.pid, signal)
		}
	}
	s.reapDying()
}
