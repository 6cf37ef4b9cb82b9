//go:build linux

package container

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/seccomp"
	"github.com/agentbox/agentbox/internal/guest/spawn"
	"github.com/agentbox/agentbox/internal/sys/archive"
	"github.com/agentbox/agentbox/internal/wire"
	"github.com/agentbox/agentbox/internal/wire/guestconfig"
)

// users knows who the agent is. A container cannot show a mount's files as
// another's, so the agent is whoever owns them.
type users struct {
	uid, gid int
	view     *os.File // if not nil, a user namespace in which those ids read as the usual ones
}

func (u *users) confine(p *spawn.Plan, user string) {
	if user == wire.Root {
		// Root may do as it likes with files, but only pretend to be someone else.
		overFiles := []int{unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER}
		p.Bound(overFiles...)
		become(p, 0, 0)
		p.Capabilities(overFiles...)
		p.Filter(seccomp.FakeSetuid())
		return
	}
	p.Bound()
	become(p, u.uid, u.gid)
	if u.view != nil {
		p.Call("become the agent", unix.SYS_SETNS, u.view.Fd(), unix.CLONE_NEWUSER)
		p.Bound()
	}
	p.Capabilities()
}

func become(p *spawn.Plan, uid, gid int) {
	p.Call("change the group", unix.SYS_SETRESGID, uintptr(gid), uintptr(gid), uintptr(gid))
	p.Call("change the user", unix.SYS_SETRESUID, uintptr(uid), uintptr(uid), uintptr(uid))
}

// disguise is for an agent that has root's uid, though none of its capabilities.
// Many programs refuse to run as that, so it is shown as the agent's usual one.
func (u *users) disguise(spawner *spawn.Spawner) error {
	input, theirs, err := spawn.Pipe(1)
	if err != nil {
		return err
	}
	defer input.Close()
	defer unix.Close(theirs)
	start := func(confine func(*spawn.Plan)) (*spawn.Child, error) { // a process that lasts until input is closed
		return spawner.Start(spawn.Program{
			Path: guestconfig.ContainerProgram, Args: []string{"agentbox-guest", "wait"}, Dir: "/", Stdio: [3]int{theirs, theirs, theirs}, Confine: confine,
		})
	}
	founder, err := start(func(p *spawn.Plan) {
		become(p, u.uid, u.gid)
		p.Call("make a user namespace", unix.SYS_UNSHARE, unix.CLONE_NEWUSER)
		p.WriteFile("give up supplementary groups", "/proc/self/setgroups", "deny")
		p.WriteFile("map the uid", "/proc/self/uid_map", fmt.Sprintf("%d %d 1", wire.AgentID, u.uid))
		p.WriteFile("map the gid", "/proc/self/gid_map", fmt.Sprintf("%d %d 1", wire.AgentID, u.gid))
	})
	if err != nil {
		return err
	}
	if u.view, err = os.Open(fmt.Sprintf("/proc/%d/ns/user", founder.PID)); err != nil {
		return err
	}
	// A runtime may allow a namespace to be made but not joined.
	if _, err = start(func(p *spawn.Plan) { u.confine(p, wire.Agent) }); err != nil {
		u.view.Close()
		u.view = nil
	}
	return err
}

// as runs do with a user's rights over files.
func (u *users) as(user string, do func() error) error {
	if user == wire.Root {
		return do()
	}
	runtime.LockOSThread()
	err := actAs(u.uid, u.gid)
	if err == nil {
		err = do()
	}
	if actAs(0, 0) == nil { // or else the thread ends with the goroutine
		runtime.UnlockOSThread()
	}
	return err
}

// actAs sets the effective ids of this thread alone, which then can use its
// capabilities only if uid is root's. The simpler setfsuid is missing in gVisor.
func actAs(uid, gid int) error {
	const same = ^uintptr(0)
	set := func(trap uintptr, id int) error {
		if _, _, errno := unix.RawSyscall(trap, same, uintptr(id), same); errno != 0 {
			return errno
		}
		return nil
	}
	header, held := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	if err := unix.Prctl(unix.PR_SET_KEEPCAPS, 1, 0, 0, 0); err != nil {
		return err
	}
	if err := unix.Capget(&header, &held[0]); err != nil {
		return err
	}
	held[0].Effective = held[0].Permitted
	if err := unix.Capset(&header, &held[0]); err != nil {
		return err
	}
	if err := set(unix.SYS_SETRESGID, gid); err != nil {
		return err
	}
	return set(unix.SYS_SETRESUID, uid)
}

func (u *users) makeDir(name string) error {
	mkdir := func() error { return os.MkdirAll(name, 0o755) }
	if u.as(wire.Agent, mkdir) == nil {
		return nil
	}
	if err := mkdir(); err != nil {
		return err
	}
	return os.Lchown(name, u.uid, u.gid)
}

func (u *users) asProcess(pid int, do func() error) error {
	if status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)); strings.Contains(string(status), "\nUid:\t0\t") {
		return u.as(wire.Root, do)
	}
	return u.as(wire.Agent, do)
}

// giveHome makes the agent own its home, which an image records as another
// uid's, and the folders that the engine has made in it to hold mounts.
func (u *users) giveHome(targets []string) {
	home, err := os.OpenRoot(wire.AgentHome)
	if err != nil {
		return // the workload of a kept sandbox has broken it
	}
	defer home.Close()
	mounted := func(name string) bool {
		return slices.ContainsFunc(targets, func(target string) bool { return strings.HasPrefix(name+"/", target+"/") })
	}
	if mounted(wire.AgentHome) {
		return
	}
	for _, target := range targets {
		for dir := path.Dir(target); strings.HasPrefix(dir, wire.AgentHome+"/"); dir = path.Dir(dir) {
			if !mounted(dir) {
				_ = os.Lchown(dir, u.uid, u.gid)
			}
		}
	}
	if info, err := home.Stat("."); err != nil || int(info.Sys().(*syscall.Stat_t).Uid) == u.uid {
		return
	}
	_ = archive.Walk(home, func(parent *os.Root, name string, info fs.FileInfo) error {
		if mounted(path.Join(wire.AgentHome, name)) {
			return fs.SkipDir
		}
		if int(info.Sys().(*syscall.Stat_t).Uid) != u.uid { // to change a file is to copy it from the image
			_ = parent.Lchown(info.Name(), u.uid, u.gid)
		}
		return nil
	})
	_ = home.Chown(".", u.uid, u.gid)
}
