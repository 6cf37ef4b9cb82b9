//go:build linux

package dockerd

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/runc"
	"github.com/agentbox/agentbox/internal/guest/spawn"
	"github.com/agentbox/agentbox/internal/wire/guestconfig"
)

const (
	// Role is the argument with which the guest's program calls [Exec].
	Role = "dockerd"

	socketFD     = 3
	readyAddress = "@agentbox-dockerd"
	startTimeout = 2 * time.Minute

	containerdSocket = "/run/containerd/containerd.sock"
	containerdConfig = `version = 2
root = "` + dataDir + `/containerd"
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
`
)

// start returns once the daemon answers its clients. Wait returns when it or containerd has ended.
//
// The daemon could start containerd itself, but then waits a whole second before it looks for it again.
func (e *Engine) start() (wait func(), err error) {
	mounts, err := e.newMounts()
	if err != nil {
		return nil, err
	}
	defer mounts.Close()
	var namespace unix.Stat_t
	if err := unix.Fstat(int(mounts.Fd()), &namespace); err != nil {
		return nil, err
	}
	e.mounts.Store(namespace.Ino)
	log, err := newLog(e.config.Data)
	if err != nil {
		return nil, fmt.Errorf("create %s/%s: %w", dataDir, logName, err)
	}
	defer log.Close()
	config, err := unix.MemfdCreate("containerd.toml", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	defer unix.Close(config)
	if _, err := unix.Write(config, []byte(containerdConfig)); err != nil {
		return nil, err
	}
	confine := func(p *spawn.Plan) {
		p.Thread = e.thread
		e.config.Limit(p)
		p.Call("enter Docker's mounts", unix.SYS_SETNS, mounts.Fd(), unix.CLONE_NEWNS)
		e.becomeRoot(p)
	}
	containerd, err := e.launch("containerd", log, spawn.Program{
		Args: []string{programs + "/containerd", "--config=/proc/self/fd/0", "--log-level=warn"}, Stdio: [3]int{config}, Confine: confine,
	})
	if err != nil {
		return nil, err
	}
	daemon, err := e.launch("dockerd", log, spawn.Program{
		Args: []string{guestconfig.Program, Role}, Stdio: [3]int{e.socket.fd}, Confine: func(p *spawn.Plan) {
			confine(p)
			p.AfterEntering = func() { p.Call("pass the socket", unix.SYS_DUP3, 0, socketFD) }
		},
	})
	if err != nil {
		return nil, err
	}
	return func() {
		select {
		case <-daemon.Done:
		case <-containerd.Done:
		}
	}, nil
}

// launch gives a program its output and variables, and returns once it has said that it is ready, as it would to systemd.
func (e *Engine) launch(name string, log *os.File, program spawn.Program) (*spawn.Child, error) {
	notices, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Net: "unixgram", Name: readyAddress})
	if err != nil {
		return nil, err
	}
	defer notices.Close()
	program.Path, program.Dir, program.Env = program.Args[0], "/", environment(e.table.Variables())
	program.Stdio[1], program.Stdio[2] = int(log.Fd()), int(log.Fd())
	child, err := e.table.StartService(program)
	if err != nil {
		return nil, fmt.Errorf("run %s: %w", program.Path, err)
	}
	ready := make(chan struct{})
	go func() {
		for notice := make([]byte, 64); ; {
			if n, err := notices.Read(notice); err != nil {
				return
			} else if strings.HasPrefix(string(notice[:n]), "READY=1") {
				close(ready)
				return
			}
		}
	}()
	select {
	case <-ready:
		return child, nil
	case <-child.Done:
		if child.Status.Signaled() {
			return nil, fmt.Errorf("%s got %s; the sandbox may be out of memory", name, unix.SignalName(child.Status.Signal()))
		}
		return nil, fmt.Errorf("%s has exited: %s (see %s/%s)", name, lastWords(log), dataDir, logName)
	case <-time.After(startTimeout):
		return nil, fmt.Errorf("%s was not ready after %v (see %s/%s)", name, startTimeout, dataDir, logName)
	}
}

// environment passes on only the way to the gateway. The image's other variables are not meant for the daemon.
func environment(sandbox []string) []string {
	env := slices.DeleteFunc(sandbox, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !slices.Contains([]string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE"}, strings.ToUpper(name))
	})
	// It reads its roots once, maybe before the bundle has the gateway's CA. That folder has it from the start.
	env = append(env, "SSL_CERT_DIR=/etc/ssl/certs:/etc/agentbox")
	return append(env, "PATH="+programs+":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", "NOTIFY_SOCKET="+readyAddress)
}

// Exec replaces this process with the daemon, and tells that of its socket as systemd
// would. That takes the process's own id, which only it knows.
func Exec() error {
	null, err := unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	if err := unix.Dup3(null, 0, 0); err != nil {
		return err
	}
	if err := runc.CoverControllers(runDir + "/cgroup.controllers"); err != nil {
		return fmt.Errorf("list the cgroup controllers: %w", err)
	}
	program := programs + "/dockerd"
	err = unix.Exec(program, []string{
		"dockerd", "--host=fd://", "--rootless", "--containerd=" + containerdSocket, "--dns=198.18.0.1",
		"--exec-root=" + runDir, "--pidfile=" + runDir + "/dockerd.pid", "--data-root=" + dataDir,
		"--userland-proxy-path=" + programs + "/docker-proxy", "--init-path=" + programs + "/docker-init",
	}, append(os.Environ(), "LISTEN_FDS=1", "LISTEN_PID="+strconv.Itoa(os.Getpid())))
	return fmt.Errorf("run %s: %w", program, err)
}
