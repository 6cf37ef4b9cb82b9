//go:build linux

package namespaces

import (
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/disk"
	"github.com/agentbox/agentbox/internal/guest/process"
	"github.com/agentbox/agentbox/internal/guest/seccomp"
	"github.com/agentbox/agentbox/internal/guest/spawn"
	"github.com/agentbox/agentbox/internal/wire"
	"github.com/agentbox/agentbox/internal/wire/guestconfig"
)

// A workload knows the way into the workload's namespaces and cgroups.
//
// The host lends the sandbox one uid. Root is that uid as the guest's user
// namespace shows it, and the agent is the same uid as a second one, inside the
// first, shows it.
type workload struct {
	config    *guestconfig.Config
	agentView int // the second user namespace
}

func startWorkload(config *guestconfig.Config, proc *os.File, guard *disk.Guard) (place process.Enclosure, _ <-chan struct{}, err error) {
	w := &workload{config: config}
	place = process.Enclosure{
		Confine: w.confine, Proc: proc, Disk: guard, Env: config.Env, Program: programPath,
		As:           func(_ string, do func() error) error { return do() },
		MakeDir:      func(name string) error { return os.MkdirAll(name, 0o755) },
		MemoryEvents: config.File(config.MemoryEvents), ProcessEvents: config.File(config.ProcessEvents),
	}
	pass := seccomp.NewPass()
	var listener *os.File
	if place.Spawner, err = spawn.New(pass, func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWPID); err != nil {
			return fmt.Errorf("make the workload's PID namespace: %w", err)
		}
		listener, err = seccomp.Install(pass)
		return err
	}); err != nil {
		return place, nil, err
	}
	if listener != nil {
		go seccomp.Broker(listener, proc, func(_ int, do func() error) error { return do() }, guard.Allocate)
	}

	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return place, nil, err
	}
	defer unix.Close(null)
	init, err := place.Spawner.Start(spawn.Program{
		Path: initPath, Args: []string{"init"}, Env: process.Environment(wire.Agent, config.Env),
		Dir: "/", Stdio: [3]int{null, null, null}, Confine: w.confineInit,
	})
	if err != nil {
		return place, nil, fmt.Errorf("start the workload's PID 1: %w", err)
	}
	if w.agentView, err = unix.Openat(int(proc.Fd()), strconv.Itoa(init.PID)+"/ns/user", unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
		return place, nil, fmt.Errorf("open the agent's user namespace: %w", err)
	}
	return place, init.Done, maskProc()
}

// confineInit makes the first child the workload's PID 1, and the first process of the agent's.
func (w *workload) confineInit(p *spawn.Plan) {
	w.limit(p)
	p.Call("mount /proc", unix.SYS_MOUNT, p.String("proc"), p.String("/proc"), p.String("proc"), unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC)
	p.Call("make the agent's user namespace", unix.SYS_UNSHARE, unix.CLONE_NEWUSER)
	mapping := fmt.Sprintf("%d 0 1", wire.AgentID)
	p.WriteFile("give up supplementary groups", "/proc/self/setgroups", "deny")
	p.WriteFile("map the agent's uid", "/proc/self/uid_map", mapping)
	p.WriteFile("map the agent's gid", "/proc/self/gid_map", mapping)
	p.Bound()
	p.Capabilities()
	p.Signal(unix.SIGCHLD, true) // has the kernel reap the orphans
}

func (w *workload) confine(p *spawn.Plan, user string) {
	w.limit(p)
	if user == wire.Root {
		// Root owns every file already; this only spares it their modes.
		p.Filter(seccomp.FakeChownAndSetuid())
		p.Bound(unix.CAP_DAC_OVERRIDE)
		p.Capabilities(unix.CAP_DAC_OVERRIDE)
		return
	}
	p.Call("become the agent", unix.SYS_SETNS, uintptr(w.agentView), unix.CLONE_NEWUSER)
	p.Bound()
	p.Capabilities()
}

// limit puts a child in the workload's cgroups, and hides their names.
func (w *workload) limit(p *spawn.Plan) {
	p.Cgroup = w.config.File(w.config.Cgroup)
	for _, tasks := range w.config.Join {
		p.Call("join a cgroup", unix.SYS_WRITE, w.config.File(tasks).Fd(), p.String("0"), 1)
	}
	p.Try(unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP)
}
