//go:build linux

package sudo

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/wire/guestconfig"
)

// SessionCommand is the guest's argument for [LeadSession].
const SessionCommand = "sudo-session"

// inSession returns a command that runs args under [LeadSession], if every user can execute that.
func inSession(args []string) []string {
	if info, err := os.Stat(guestconfig.Program); err != nil || info.Mode()&0o001 == 0 {
		return args
	}
	return append([]string{guestconfig.Program, SessionCommand}, args...)
}

// LeadSession runs a command as the foreground job of this process's terminal, and returns
// its exit status. If the command led the session itself, its end would hang up on what it
// has left in the background.
func LeadSession(args []string) int {
	status, err := lead(args)
	if err != nil {
		err = fmt.Errorf("%s: %w", args[0], err)
	}
	return report("sudo", status, err)
}

func lead(args []string) (int, error) {
	program, err := exec.LookPath(args[0])
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, os.ErrNotExist) {
		return 127, errors.New("command not found")
	}
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return 1, errors.Unwrap(err)
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, forwarded...)
	pid, err := syscall.ForkExec(program, args, &syscall.ProcAttr{
		Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Foreground: true},
	})
	if err != nil {
		return 1, err
	}
	go func() {
		for s := range signals {
			_ = unix.Kill(-pid, s.(syscall.Signal)) // it may have exited
		}
	}()
	signal.Ignore(unix.SIGTTOU)
	defer func() { _ = unix.IoctlSetPointerInt(0, unix.TIOCSPGRP, os.Getpid()) }() // the terminal may have gone
	for {
		var status unix.WaitStatus
		switch _, err := unix.Wait4(pid, &status, unix.WUNTRACED, nil); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return 1, err
		case status.Exited():
			return status.ExitStatus(), nil
		case status.Signaled():
			return 128 + int(status.Signal()), nil
		case status.StopSignal() == unix.SIGTSTP: // no shell is here to resume it
			_ = unix.Kill(-pid, unix.SIGCONT)
		}
	}
}
