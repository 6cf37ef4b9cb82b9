package guestconfig

import (
	"encoding/json"
	"errors"
	"io"
)

// Program is where the workload finds the guest's program, on every provider.
const Program = "/dev/agentbox/guest"

// ContainerProgram is the path of the guest's program in a container.
const ContainerProgram = "/.agentbox-guest"

// A Container is the config of a guest whose sandbox a container engine has built. It is sent
// as a line on the guest's standard input. The guest answers with a line that is empty or says
// what failed, and then the stream begins.
type Container struct {
	Hostname string
	Env      []string
	// UID and GID are the agent's: those of the owner of its mounts.
	UID, GID int
	// Targets are the paths of the mounts.
	Targets []string
	// GuardDisk has the guest stop the sandbox before it fills a disk.
	GuardDisk bool
}

// GuestThreads is how many of a container's processes are the guest's own.
const GuestThreads = 32

// Capabilities returns those that the container needs. The agent has none of them.
func Capabilities() []string {
	return []string{
		"SETUID", "SETGID", "SETPCAP", // to start commands as another user, with no way back
		"KILL", "SYS_PTRACE", // to end them, and to keep setuid bits out of their chmod calls
		"CHOWN", "DAC_OVERRIDE", "FOWNER", // root's rights over files
		"NET_ADMIN", // to redirect connections to the gateway
	}
}

// In a pod the guest waits for streams, which a second process of its program (`join`) passes
// to it.
const (
	// KeyVariable holds the key with which that process authenticates. The workload cannot read
	// it.
	KeyVariable = "AGENTBOX_KEY"
	// FillDir is where a pod's volume is mounted for the guest that fills it.
	FillDir = "/.agentbox-mounts"
	// StillConnected is the prefix of the error of a guest that could not take its pod off the
	// network.
	StillConnected = "the pod still has a network"
)

// WriteLine sends v as one line.
func WriteLine(w io.Writer, v any) error { return json.NewEncoder(w).Encode(v) }

// ReadLine receives what WriteLine sent, and reads nothing beyond it.
func ReadLine(r io.Reader, v any) error {
	const limit = 1 << 20
	var line []byte
	for next := make([]byte, 1); next[0] != '\n'; line = append(line, next[0]) {
		if _, err := io.ReadFull(r, next); err != nil {
			return err
		}
		if len(line) == limit {
			return errors.New("the line is longer than 1 MiB")
		}
	}
	return json.Unmarshal(line, v)
}
