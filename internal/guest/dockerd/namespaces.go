//go:build linux

package dockerd

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/runc"
	"github.com/agentbox/agentbox/internal/guest/spawn"
)

const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

// OwnNetwork makes the user namespace of Docker's root, which has the guest's ids, and moves the
// guest to a new network namespace that belongs to it. Proc is a procfs of the guest's own.
func OwnNetwork(proc *os.File) (users *os.File, err error) {
	var network *os.File
	helper := spawn.Helper{Inspect: func(pid int) error {
		for _, name := range []string{"uid_map", "gid_map"} {
			// A line cannot span two of the guest's, which may be any number.
			own, err := readProc(proc, "self/"+name)
			if err != nil {
				return err
			}
			if err := writeProc(proc, strconv.Itoa(pid)+"/"+name, sameIDs(own)); err != nil {
				return err
			}
		}
		if users, err = namespaceOf(proc, pid, "user"); err != nil {
			return err
		}
		network, err = namespaceOf(proc, pid, "net")
		return err
	}}
	helper.Call("unshare", unix.SYS_UNSHARE, unix.CLONE_NEWUSER|unix.CLONE_NEWNET)
	if err := helper.Run(); err != nil {
		return nil, fmt.Errorf("make Docker's user namespace: %w", err)
	}
	defer network.Close()
	_, _, errno := syscall.AllThreadsSyscall(unix.SYS_SETNS, network.Fd(), unix.CLONE_NEWNET, 0)
	if errno == unix.ENOTSUP {
		return nil, unsupported("agentbox-guest is linked to a C library", "build it with CGO_ENABLED=0")
	} else if errno != 0 {
		return nil, fmt.Errorf("enter Docker's network namespace: %w", errno)
	}
	return users, nil
}

// ShareMounts lets what the guest mounts on the sandbox's files from now on reach the engine's copies of them.
func ShareMounts() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""); err != nil {
		return err
	}
	return unix.Mount("", "/dev", "", unix.MS_REC|unix.MS_PRIVATE, "")
}

// newMounts returns a mount namespace for a daemon.
func (e *Engine) newMounts() (mounts *os.File, err error) {
	if err := e.attachData(); err != nil {
		return nil, fmt.Errorf("mount %s: %w", dataDir, err)
	}
	if e.view == nil {
		if e.view, err = e.agentView(); err != nil {
			return nil, fmt.Errorf("make the user namespace for the agent's containers: %w", err)
		}
	}
	helper := spawn.Helper{Inspect: func(pid int) (err error) {
		mounts, err = namespaceOf(e.config.Proc, pid, "mnt")
		return err
	}}
	p := &helper.Plan
	e.config.Limit(p)
	p.Call("copy the mounts", unix.SYS_UNSHARE, unix.CLONE_NEWNS)
	mount(p, "", "/", "", unix.MS_REC|unix.MS_SLAVE, "")
	for _, dir := range []string{runDir, "/run/containerd"} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return nil, err
		}
		mount(p, "tmpfs", dir, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755")
	}
	cwd := unix.AT_FDCWD
	p.Call("create "+runc.AgentView, unix.SYS_MKNODAT, uintptr(cwd), p.String(runc.AgentView), unix.S_IFREG)
	p.Call("enter /proc", unix.SYS_FCHDIR, e.config.Proc.Fd())
	mount(p, nameOf(e.view), runc.AgentView, "", unix.MS_BIND, "")
	openNetworkSettings(p)
	// A runtime must find cgroups, though it may make none.
	mount(p, "cgroup2", "/sys/fs/cgroup", "cgroup2", inert|unix.MS_RDONLY, "")
	// A mount point can be renamed or deleted from any namespace that has no mount on it, which
	// would uncover a hidden file. The tree that this hides below the root is out of reach, so it
	// stays in every namespace that is made from this one, whatever a container unmounts.
	mount(p, "/", "/", "", unix.MS_BIND|unix.MS_REC, "")
	e.lockMounts(p)
	err = helper.Run()
	return mounts, err
}

// agentView returns a user namespace inside that of Docker's root, which shows ids as the agent's does.
func (e *Engine) agentView() (view *os.File, err error) {
	first := spawn.Helper{Inspect: func(pid int) error {
		var second spawn.Helper // only a process of the parent namespace may write the maps
		second.Call("enter /proc", unix.SYS_FCHDIR, e.config.Proc.Fd())
		e.becomeRoot(&second.Plan)
		for _, name := range []string{"/uid_map", "/gid_map"} {
			ids, err := readProc(e.config.Proc, strconv.Itoa(e.config.Agent)+name)
			if err != nil {
				return err
			}
			second.WriteFile("map the ids", strconv.Itoa(pid)+name, ids)
		}
		if err := second.Run(); err != nil {
			return err
		}
		view, err = namespaceOf(e.config.Proc, pid, "user")
		return err
	}}
	e.becomeRoot(&first.Plan)
	first.Call("unshare", unix.SYS_UNSHARE, unix.CLONE_NEWUSER)
	if err := first.Run(); err != nil {
		return nil, err
	}
	return view, nil
}

func (e *Engine) becomeRoot(p *spawn.Plan) {
	p.Call("become Docker's root", unix.SYS_SETNS, e.config.Users.Fd(), unix.CLONE_NEWUSER)
}

func (e *Engine) attachData() error {
	if e.attached {
		return nil
	}
	if err := os.MkdirAll(dataDir, 0o755); err != nil {
		return err
	}
	err := unix.MoveMount(int(e.config.Data.Fd()), "", unix.AT_FDCWD, dataDir, unix.MOVE_MOUNT_F_EMPTY_PATH)
	if errors.Is(err, unix.EINVAL) {
		return errors.New("it is not a folder")
	}
	e.attached = err == nil
	return err
}

// openNetworkSettings makes the part of a read-only /proc/sys writable that is only about a network namespace.
func openNetworkSettings(p *spawn.Plan) {
	const settings = "/proc/sys/net"
	mount(p, settings, settings, "", unix.MS_BIND, "")
	mount(p, "", settings, "", unix.MS_BIND|unix.MS_REMOUNT|inert, "")
}

// lockMounts moves a helper to a copy of its mounts that belongs to Docker's root. In a copy
// for another user namespace the kernel lets nobody take a mount away or clear its flags.
func (e *Engine) lockMounts(p *spawn.Plan) {
	e.becomeRoot(p)
	p.Call("lock the mounts", unix.SYS_UNSHARE, unix.CLONE_NEWNS)
}

func mount(p *spawn.Plan, source, target, kind string, flags uintptr, options string) {
	p.Call("mount "+target, unix.SYS_MOUNT, p.String(source), p.String(target), p.String(kind), flags, p.String(options))
}
