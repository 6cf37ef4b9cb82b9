//go:build linux

// Package namespaces builds a local sandbox from the inside.
//
// The provider starts the guest as PID 1 and root of new namespaces. The guest
// assembles the root file system, leaves the host's behind, and makes a second
// PID namespace and a second user namespace for the workload, which from there
// can neither see nor signal it.
package namespaces

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/disk"
	"github.com/agentbox/agentbox/internal/guest/process"
	"github.com/agentbox/agentbox/internal/wire"
	"github.com/agentbox/agentbox/internal/wire/guestconfig"
)

// Build returns the workload's enclosure, the tmpfs that takes its writes if one does,
// and a channel that is closed if the workload's PID 1 dies and takes the rest along.
func Build(config *guestconfig.Config) (place process.Enclosure, memory *os.File, collapsed <-chan struct{}, err error) {
	unix.Umask(0o022)
	// Between fork and exec a child is a copy of the guest that the workload can
	// see. This keeps it from being read or traced.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return place, nil, nil, err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		refused := errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES)
		return place, nil, nil, &guestconfig.Failure{Message: "use a mount namespace: " + err.Error(), Refused: refused}
	}
	if err := unix.Sethostname([]byte(config.Hostname)); err != nil {
		return place, nil, nil, fmt.Errorf("set the host name: %w", err)
	}
	var docker dockerParts
	nested := "1" // the agent's user namespace
	if config.Docker {
		if docker.users, err = dockerUsers(); err != nil {
			return place, nil, nil, err
		}
		nested = "3" // and Docker's two
	}
	if err := RaiseLoopback(); err != nil {
		return place, nil, nil, fmt.Errorf("set up the network: %w", err)
	}
	proc, scratch, memory, err := buildRoot(config, &docker)
	if err != nil {
		return place, nil, nil, err
	}
	if err := AddBaseFiles(config.Hostname, programPath, wire.AgentID, wire.AgentID); err != nil {
		return place, nil, nil, err
	}
	for name, value := range map[string]string{
		"user/max_user_namespaces":            nested, // a second guard behind the filter
		"net/ipv4/ip_unprivileged_port_start": "0",
	} {
		if err := os.WriteFile("/proc/sys/"+name, []byte(value), 0); err != nil && !errors.Is(err, unix.EROFS) {
			return place, nil, nil, err
		}
	}
	guard := disk.Watch(disk.Config{Proc: proc, Own: scratch, Limit: config.Disk, Resident: 2, Docker: docker.data})
	place, collapsed, err = startWorkload(config, proc, guard, docker, memory != nil)
	return place, memory, collapsed, err
}

// RaiseLoopback brings up the loopback of a new network namespace.
func RaiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}
