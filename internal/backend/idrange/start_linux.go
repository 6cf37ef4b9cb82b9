package idrange

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/fault"
)

// Map returns a namespace's map in which root is own and the blocks follow.
func (blocks Blocks) Map(own int) []syscall.SysProcIDMap { return blocks.mapFrom(own, 1) }

func (blocks Blocks) mapFrom(own, next int) []syscall.SysProcIDMap {
	lines := []syscall.SysProcIDMap{{HostID: own, Size: 1}}
	for _, b := range blocks {
		lines = append(lines, syscall.SysProcIDMap{ContainerID: next, HostID: b.First, Size: b.Count})
		next += b.Count
	}
	return lines
}

// Unmapped returns the attributes of a process in a new user namespace, for Apply to give its ids.
// It must wait for that before it touches a file.
//
// An exec takes the capabilities from a process that is not yet root, unless they are ambient.
func Unmapped() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER}
	for capability := range uintptr(unix.CAP_CHECKPOINT_RESTORE + 1) { // all that Linux 5.12 has
		attr.AmbientCaps = append(attr.AmbientCaps, capability)
	}
	return attr
}

// Apply gives the range to the namespace of a process that was started with Unmapped.
// This process's user is root there.
func (r Range) Apply(pid int) error { return r.apply(pid, 1) }

func (r Range) apply(pid, first int) error {
	var both errgroup.Group
	both.Go(func() error { return uids.apply(pid, r.UIDs.mapFrom(os.Geteuid(), first)) })
	both.Go(func() error { return gids.apply(pid, r.GIDs.mapFrom(os.Getegid(), first)) })
	if err := both.Wait(); err != nil {
		return fmt.Errorf("%w: %w", ErrNotMapped, err)
	}
	return nil
}

func (k kind) apply(pid int, lines []syscall.SysProcIDMap) error {
	path, err := k.path()
	if err != nil {
		return err
	}
	args := []string{strconv.Itoa(pid)}
	for _, line := range lines {
		args = append(args, strconv.Itoa(line.ContainerID), strconv.Itoa(line.HostID), strconv.Itoa(line.Size))
	}
	cmd := exec.Command(path, args...)
	cmd.Env, cmd.SysProcAttr = []string{}, &syscall.SysProcAttr{Setsid: true} // out of a Ctrl-C's reach
	if said, err := cmd.CombinedOutput(); err != nil {
		return fault.Hint(fmt.Errorf("%s: %w: %.300s", path, err, bytes.TrimSpace(said)),
			fmt.Sprintf("%s must be setuid root or have its capability, and you must be in your account's own group (no newgrp)", path))
	}
	return nil
}

func noNewPrivileges() bool {
	set, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) // every supported kernel answers
	return set == 1
}
