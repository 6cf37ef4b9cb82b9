//go:build linux

package dockerd

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/seccomp"
	"github.com/agentbox/agentbox/internal/guest/spawn"
)

// mount answers a call of mount. The kernel's locks are guard enough for the calls that rearrange
// mounts. A new file system is mounted by the guest, from its own copy of the arguments, since
// the caller could change them after a check.
func (e *Engine) mount(c *seccomp.Call) seccomp.Reply {
	flags := uintptr(c.Args[3])
	if flags&unix.MS_MGC_MSK == unix.MS_MGC_VAL {
		flags &^= unix.MS_MGC_MSK
	}
	m := &mounting{Engine: e, call: c, flags: flags}
	defer m.close()
	// In the kernel's own order.
	switch {
	case flags&(unix.MS_REMOUNT|unix.MS_BIND) == unix.MS_REMOUNT|unix.MS_BIND:
		return m.changeFlags()
	case flags&(unix.MS_REMOUNT|unix.MS_BIND) != 0:
	case flags&(unix.MS_PRIVATE|unix.MS_UNBINDABLE) != 0:
		// The mount would miss later stand-ins. As it is, it passes nothing back to the sandbox either.
		return seccomp.Reply{}
	case flags&(unix.MS_SHARED|unix.MS_SLAVE|unix.MS_MOVE) != 0:
	default:
		return seccomp.Reply{Err: m.create()}
	}
	return seccomp.Reply{Continue: true}
}

// A mounting is one call of mount that a helper carries out.
type mounting struct {
	*Engine
	call   *seccomp.Call
	flags  uintptr
	helper spawn.Helper
	opened []*os.File
	err    error // the first failure to open something
}

func (m *mounting) close() {
	for _, f := range m.opened {
		f.Close()
	}
}

func (m *mounting) keep(f *os.File, err error) *os.File {
	if err == nil {
		m.opened = append(m.opened, f)
	} else if m.err == nil {
		m.err = err
	}
	return f
}

// text returns a string argument, which may be null.
func (m *mounting) text(argument int) string {
	if m.call.Args[argument] == 0 {
		return ""
	}
	text, err := m.call.String(argument)
	if m.err == nil {
		m.err = err
	}
	return text
}

// open returns what the caller means by a name.
func (m *mounting) open(name string) *os.File {
	fd, err := m.call.Open(unix.AT_FDCWD, name, 0)
	return m.keep(os.NewFile(uintptr(fd), name), err)
}

// nameOf is how a helper, after enterCaller, refers to an open file.
func nameOf(f *os.File) string { return "self/fd/" + strconv.Itoa(int(f.Fd())) }

// enter puts the helper in the caller's namespaces of these kinds.
func (m *mounting) enter(kinds ...string) {
	for _, kind := range kinds {
		m.helper.Call("enter a namespace", unix.SYS_SETNS, m.keep(namespaceOf(m.config.Proc, m.call.PID, kind)).Fd())
	}
}

// enterCaller gives the helper the caller's mounts, and no more than its rights over them.
func (m *mounting) enterCaller() {
	m.enter("ipc", "mnt", "user")
	m.helper.Call("enter /proc", unix.SYS_FCHDIR, m.config.Proc.Fd())
}

func (m *mounting) run() error {
	caller, err := m.status(m.call)
	switch {
	case m.err != nil:
		return m.err
	case err != nil || !caller.has(unix.CAP_SYS_ADMIN) || !m.call.Waiting():
		return unix.EPERM
	}
	return m.helper.Run()
}

// changeFlags keeps nosuid and nodev where they are set. The sandbox's mounts have them locked,
// and a runtime that wants a read-only bind mount often leaves them out.
func (m *mounting) changeFlags() seccomp.Reply {
	var now unix.Statfs_t
	target := m.open(m.text(1))
	if m.err != nil || unix.Fstatfs(int(target.Fd()), &now) != nil {
		return seccomp.Reply{Continue: true}
	}
	kept := uintptr(now.Flags) & (unix.MS_NOSUID | unix.MS_NODEV)
	if kept&^m.flags == 0 {
		return seccomp.Reply{Continue: true}
	}
	m.enterCaller()
	mount(&m.helper.Plan, "", nameOf(target), "", m.flags|kept, "")
	return seccomp.Reply{Err: m.run()}
}

// create mounts a file system of one of the few kinds that containers need.
func (m *mounting) create() error {
	source, target, kind, options := m.text(0), m.open(m.text(1)), m.text(2), m.text(4)
	if m.err != nil {
		return m.err
	}
	p := &m.helper.Plan
	m.config.Limit(p)
	switch kind {
	case "proc":
		m.helper.PIDNamespace = m.keep(namespaceOf(m.config.Proc, m.call.PID, "pid"))
		m.mountLocked("/proc", target, func() {
			mount(p, kind, "/proc", kind, inert, options)
			maskProc(p)
			openNetworkSettings(p)
		})
	case "sysfs", "cgroup2":
		// Files in these can be the host user's, such as the limits of a delegated cgroup.
		m.enter("net", "cgroup")
		m.mountLocked("/sys/fs/cgroup", target, func() { mount(p, kind, "/sys/fs/cgroup", kind, inert|unix.MS_RDONLY, "") })
	case "overlay":
		options = m.pinOverlay(options)
		fallthrough
	case "tmpfs", "devpts", "mqueue":
		m.enterCaller()
		mount(p, source, nameOf(target), kind, m.flags, options)
	default:
		return unix.EPERM
	}
	return m.run()
}

// maskProc adds the steps that close the parts of /proc that are about the host.
func maskProc(p *spawn.Plan) {
	const settings = "/proc/sys"
	mount(p, settings, settings, "", unix.MS_BIND, "")
	mount(p, "", settings, "", unix.MS_BIND|unix.MS_REMOUNT|inert|unix.MS_RDONLY, "")
	if _, err := os.Lstat("/proc/keys"); err == nil {
		mount(p, os.DevNull, "/proc/keys", "", unix.MS_BIND, "")
	}
}

// mountLocked gives the caller, at target, the tree that build's steps mount at place, with its flags and inner mounts locked.
func (m *mounting) mountLocked(place string, target *os.File, build func()) {
	p, cwd := &m.helper.Plan, unix.AT_FDCWD
	p.Call("copy the mounts", unix.SYS_UNSHARE, unix.CLONE_NEWNS)
	mount(p, "", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
	build()
	m.lockMounts(p)
	const tree = 0 // the helper has no use for its stdin
	p.Call("take the tree", unix.SYS_OPEN_TREE, uintptr(cwd), p.String(place), unix.OPEN_TREE_CLONE|unix.AT_RECURSIVE)
	p.Then("take the tree", unix.SYS_DUP3, tree)
	m.enter("mnt")
	p.Call("attach the tree", unix.SYS_MOVE_MOUNT, tree, p.String(""), target.Fd(), p.String(""), unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// pinOverlay returns an overlay's options with each folder opened. It may write only in
// Docker's data, since the kernel copies a file up with its setuid bit and its capabilities.
func (m *mounting) pinOverlay(options string) string {
	pinned, err := rewriteOverlay(options, func(name string, written bool) (string, error) {
		dir := m.open(name)
		if m.err == nil && written && !m.isData(dir) {
			return "", unix.EPERM
		}
		return nameOf(dir), m.err
	})
	m.err = err
	return pinned
}

// isData reports whether a folder of the caller's is the one that its path names in Docker's data.
func (m *mounting) isData(dir *os.File) bool {
	name := make([]byte, unix.PathMax)
	n, _ := unix.Readlinkat(int(m.config.Proc.Fd()), nameOf(dir), name)
	inside, ok := strings.CutPrefix(string(name[:max(n, 0)]), dataDir+"/")
	if !ok {
		return false
	}
	real, err := openIn(m.config.Data, inside, unix.O_PATH)
	if err != nil {
		return false
	}
	defer real.Close()
	var ours, theirs unix.Stat_t
	return unix.Fstat(int(real.Fd()), &ours) == nil && unix.Fstat(int(dir.Fd()), &theirs) == nil && ours.Dev == theirs.Dev && ours.Ino == theirs.Ino
}

// rewriteOverlay replaces each folder in an overlay's options with what rename returns
// for it. It refuses options that it does not know, since they too may name a folder.
func rewriteOverlay(options string, rename func(name string, written bool) (string, error)) (string, error) {
	if strings.ContainsAny(options, `\"`) {
		return "", unix.EINVAL
	}
	var rewritten []string
	for option := range strings.SplitSeq(options, ",") {
		key, value, _ := strings.Cut(option, "=")
		names := []string{value}
		switch key {
		case "":
			continue
		case "userxattr", "volatile", "index", "xino", "metacopy", "redirect_dir":
			rewritten = append(rewritten, option)
			continue
		case "lowerdir":
			names = strings.Split(value, ":")
		case "upperdir", "workdir":
		default:
			return "", unix.EINVAL
		}
		if slices.Contains(names, "") {
			return "", unix.EINVAL
		}
		for i, name := range names {
			var err error
			if names[i], err = rename(name, key != "lowerdir"); err != nil {
				return "", err
			}
		}
		rewritten = append(rewritten, key+"="+strings.Join(names, ":"))
	}
	return strings.Join(rewritten, ","), nil
}
