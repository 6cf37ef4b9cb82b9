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

	"github.com/agentbox/agentbox/internal/guest/spawn"
	"github.com/agentbox/agentbox/internal/wire/guestconfig"
)

const (
	// Role is the argument with which the guest's program calls [Exec].
	Role = "dockerd"

	readyAddress = "@agentbox-dockerd"
	startTimeout = 2 * time.Minute

	containerdSocket = "/run/containerd/containerd.sock"
	containerdConfig = `version = 2
root = "` + dataDir + `/containerd"
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
`
)

// start returns once the daemon answers its clients. Wait returns when it has ended.
//
// The daemon could start containerd itself, but then waits a whole second before it looks for it again.
func (e *Engine) start() (wait func(), err error) {
	if err := e.prepareMounts(); err != nil {
		return nil, err
	}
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
	containerd, err := e.launch("containerd", config, log, programs+"/containerd", "--config=/proc/self/fd/0", "--log-level=warn")
	if err != nil {
		return nil, err
	}
	daemon, err := e.launch("dockerd", e.socket.fd, log, guestconfig.Program, Role)
	if err != nil {
		kill(containerd)
		return nil, err
	}
	return func() {
		select {
		case <-daemon.Done:
			kill(containerd)
		case <-containerd.Done:
			kill(daemon)
		}
	}, nil
}

// kill spares the containers, whose shims have process groups of their own.
func kill(child *spawn.Child) {
	_ = unix.Kill(-child.PID, unix.SIGKILL) // it may have exited
	<-child.Done
}

// launch returns once a program has said that it is ready, in the way that it would tell systemd.
func (e *Engine) launch(name string, stdin int, log *os.File, args ...string) (*spawn.Child, error) {
	notices, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Net: "unixgram", Name: readyAddress})
	if err != nil {
		return nil, err
	}
	defer notices.Close()
	child, err := e.table.StartService(spawn.Program{
		Path: args[0], Args: args, Env: environment(e.table.Variables()),
		Dir: "/", Stdio: [3]int{stdin, int(log.Fd()), int(log.Fd())}, Confine: e.confine,
	})
	if err != nil {
		return nil, fmt.Errorf("run %s: %w", args[0], err)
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
		kill(child)
		return nil, fmt.Errorf("%s was not ready after %v (see %s/%s)", name, startTimeout, dataDir, logName)
	}
}

func (e *Engine) confine(p *spawn.Plan) {
	p.Thread = e.thread
	e.config.Limit(p)
	p.Call("enter Docker's mounts", unix.SYS_SETNS, e.mounts.Load().Fd(), unix.CLONE_NEWNS)
	e.becomeRoot(p)
}

// environment passes on only the way to the gateway. The image's other variables are not meant for the daemon.
func environment(sandbox []string) []string {
	env := slices.DeleteFunc(sandbox, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !slices.Contains([]string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"}, strings.ToUpper(name))
	})
	return append(env, "PATH="+programs+":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", "NOTIFY_SOCKET="+readyAddress)
}

// Exec replaces this process with the daemon, and hands it the listening socket on
// stdin as systemd would. That takes the process's own id, which only it knows.
func Exec() error {
	const first = 3
	if err := unix.Dup3(0, first, 0); err != nil {
		return err
	}
	null, err := unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	if err := unix.Dup3(null, 0, 0); err != nil {
		return err
	}
	program := programs + "/dockerd"
	err = unix.Exec(program, []string{
		"dockerd", "--host=fd://", "--rootless", "--containerd=" + containerdSocket, "--dns=198.18.0.1",
		"--exec-root=" + runDir, "--pidfile=" + runDir + "/dockerd.pid", "--data-root=" + dataDir,
		"--userland-proxy-path=" + programs + "/docker-proxy", "--init-path=" + programs + "/docker-init",
	}, append(os.Environ(), "LISTEN_FDS=1", "LISTEN_PID="+strconv.Itoa(os.Getpid())))
	return fmt.Errorf("run %s: %w", program, err)
}
