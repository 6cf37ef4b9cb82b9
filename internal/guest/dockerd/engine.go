//go:build linux

// Package dockerd runs a local sandbox's own Docker engine.
//
// The engine's root has a user namespace inside the guest's. That owns the sandbox's network and a
// copy of its mounts, in which the kernel locks every mount and its flags. Anything in there may
// be the workload's doing, the daemon included, so only the kernel and the guest enforce rules.
package dockerd

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/process"
	"github.com/agentbox/agentbox/internal/guest/seccomp"
	"github.com/agentbox/agentbox/internal/guest/spawn"
	"github.com/agentbox/agentbox/internal/wire/guestconfig"
)

const (
	programs = "/opt/agentbox/docker/bin"
	dataDir  = "/var/lib/docker"
	runDir   = "/run/docker"
	logName  = "dockerd.log" // in dataDir

	// restartPause keeps a daemon that dies at once from taking all of a processor.
	restartPause = time.Second
)

// Config is what an engine needs of its sandbox.
type Config struct {
	// Users is the namespace that [OwnNetwork] returned.
	Users *os.File
	// Agent is the id of a process in the agent's user namespace.
	Agent int
	// Data is a detached mount of the folder for images, containers and volumes.
	Data *os.File
	// Proc is a procfs of the guest's own PID namespace.
	Proc *os.File
	// Kept says that the sandbox's files may be from an earlier boot.
	Kept bool
	// Thread returns a thread whose children are in the workload's PID namespace, under the profile's filter.
	Thread func(seccomp.Profile) (*spawn.Thread, error)
	// Limit puts a child in the workload's cgroups.
	Limit func(*spawn.Plan)
}

// An Engine starts the daemon whenever it is needed and is not running. It is a [process.Service].
type Engine struct {
	config  Config
	thread  *spawn.Thread
	table   *process.Table
	socket  *socket
	resumed sync.Once

	starting sync.Mutex    // held for as long as a daemon is starting or running
	attached bool          // Data is mounted
	view     *os.File      // see agentView
	mounts   atomic.Uint64 // the inode of the latest daemon's mount namespace
}

// New returns an engine that has no process yet, or says why this machine cannot run one.
func New(config Config) (_ *Engine, err error) {
	if _, err := os.Stat("/sys/fs/cgroup"); err != nil {
		return nil, unsupported("the sandbox cannot have a /sys, since part of this machine's is masked",
			"if agentbox runs in a container, start that with --security-opt systempaths=unconfined")
	}
	e := &Engine{config: config}
	e.thread, err = config.Thread(seccomp.Profile{Nesting: true, Intercept: fileCapabilities(), Handle: e.answer})
	switch {
	case errors.Is(err, unix.EBUSY):
		return nil, unsupported("another program already answers this process's system calls", "run agentbox outside the container or sandbox that does so")
	case errors.Is(err, unix.EINVAL):
		return nil, unsupported("the kernel is older than Linux 5.19", "upgrade the kernel")
	}
	return e, err
}

func unsupported(reason, remedy string) error {
	return &guestconfig.Failure{Message: reason, Remedy: remedy + ", or do without --docker"}
}

// Open makes the socket, and waits in the background for its first client.
func (e *Engine) Open(table *process.Table) (err error) {
	e.table = table
	if e.socket, err = listen(); err != nil {
		if e.config.Kept {
			return nil // what the workload broke on an earlier boot must not keep the sandbox from starting
		}
		return fmt.Errorf("make Docker's socket: %w", err)
	}
	go func() {
		for e.socket.awaitClient() == nil {
			e.serve(e.socket.hasClient)
		}
	}()
	return nil
}

// Connected starts the daemon for the containers that have to come back with the sandbox.
func (e *Engine) Connected() {
	e.resumed.Do(func() {
		if e.config.Kept && e.socket != nil {
			go e.serve(func() bool { return hasRestartingContainer(e.config.Data) })
		}
	})
}

// Working reports whether a process is a container's, and so not in the daemon's own mount namespace.
func (e *Engine) Working(pid int) bool {
	var its unix.Stat_t
	return unix.Fstatat(int(e.config.Proc.Fd()), strconv.Itoa(pid)+"/ns/mnt", &its, 0) == nil && its.Ino != e.mounts.Load()
}

// serve runs the daemon if it is needed, and again for as long as it dies and leaves containers to restart.
func (e *Engine) serve(needed func() bool) {
	e.starting.Lock()
	defer e.starting.Unlock()
	for again := needed(); again; {
		began := time.Now()
		wait, err := e.start()
		if err == nil {
			wait()
		}
		// The next daemon then finds things as after a reboot. It would stop a container that was
		// still running, and take that for the user's wish.
		_ = e.table.KillService() // what will not die is the next daemon's to report
		if err != nil {
			e.socket.refuseClients("Docker has not started in this sandbox: " + err.Error())
			return
		}
		if again = hasRestartingContainer(e.config.Data); again {
			time.Sleep(restartPause - time.Since(began))
		}
	}
}
