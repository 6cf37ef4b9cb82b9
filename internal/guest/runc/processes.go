//go:build linux

package runc

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// withoutCgroup carries out the commands for which runc would need the container to have a cgroup
// of its own: those behind `docker top`, `pause`, `unpause` and `update`. It reports whether args are one.
func withoutCgroup(args []string) (handled bool, err error) {
	// The shim ends them with the container's id, and runs in its bundle.
	ends := func(words ...string) bool {
		return len(args) > len(words) && slices.Equal(args[len(args)-1-len(words):len(args)-1], words)
	}
	switch {
	case ends("ps", "--format", "json"):
		pids, err := processes()
		if err != nil {
			return true, err
		}
		return true, json.NewEncoder(os.Stdout).Encode(pids)
	case ends("update", "--resources=-"), ends("update", "--resources", "-"):
		return true, nil // limits are discarded, as they are at the start
	case ends("pause"):
		return true, signalAll(unix.SIGSTOP)
	case ends("resume"):
		return true, signalAll(unix.SIGCONT)
	}
	return false, nil
}

// signalAll goes on until it finds no process that was forked meanwhile.
func signalAll(signal unix.Signal) error {
	for done := map[int]bool{}; ; {
		pids, err := processes()
		if pids = slices.DeleteFunc(pids, func(pid int) bool { return done[pid] }); len(pids) == 0 {
			return err
		}
		for _, pid := range pids {
			_ = unix.Kill(pid, signal) // it may have exited
			done[pid] = true
		}
	}
}

// processes returns those that have the mounts of the container's first.
func processes() (pids []int, _ error) {
	first, err := os.ReadFile("init.pid")
	if err != nil {
		return nil, err
	}
	mounts, err := os.Readlink("/proc/" + string(first) + "/ns/mnt")
	if err != nil {
		return nil, fmt.Errorf("find the container's processes: %w", err)
	}
	entries, err := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if its, _ := os.Readlink("/proc/" + entry.Name() + "/ns/mnt"); its == mounts {
				pids = append(pids, pid)
			}
		}
	}
	return pids, err
}
