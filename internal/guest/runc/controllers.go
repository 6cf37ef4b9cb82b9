//go:build linux

package runc

import (
	"os"

	"golang.org/x/sys/unix"
)

// The daemon reads the list of cgroup controllers once, as it starts. It discards a limit whose controller
// is missing, with a warning, but refuses a container that has --cpus. So it is shown a list of cpu alone,
// whatever the host has. The real runc accepts only the real list.

const controllers = "/sys/fs/cgroup/cgroup.controllers"

// CoverControllers mounts the daemon's list, which it writes to name, until the first container is made.
func CoverControllers(name string) error {
	if err := os.WriteFile(name, []byte("cpu\n"), 0o644); err != nil {
		return err
	}
	return unix.Mount(name, controllers, "", unix.MS_BIND, "")
}

func uncoverControllers() {
	_ = unix.Unmount(controllers, unix.MNT_DETACH) // it fails for all containers but the first
}
