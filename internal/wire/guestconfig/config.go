//go:build linux

// Package guestconfig has what a provider tells a new guest before the stream begins. The
// local provider sends a Config, with the open files to build the sandbox from. Providers of
// containers send a Container.
package guestconfig

import (
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/agentbox/agentbox/internal/sys/unixsock"
)

// The guest's descriptors, after stdin, stdout and stderr.
const (
	StreamFD  = 3
	ProgramFD = 4 // the guest's own program, where it cannot be run by its name
)

// Config describes a sandbox.
type Config struct {
	Hostname string
	Env      []string

	Layers  []Source // bottom first
	Scratch Source   // where the sandbox's writes go
	Program Source   // the guest's own program
	Mounts  []Mount
	Disk    int64 // if not 0, bounds the writes: in Scratch with Keep or Restored, and else in a tmpfs
	Keep    bool
	// Restored means that Scratch has the files of a checkpoint.
	Restored bool
	// Users means that the guest's user namespace has the ids 0 to 65535, and not 0 alone.
	Users bool
	// Unowned are folders of the layers that have yet to get the owner in their wire.OwnerAttribute.
	Unowned []string
	// Loans, if there is one, must get a newline before any user or group but root's and the agent's
	// is used. The host then gives back what those own in its folders when the sandbox stops.
	Loans File
	// Docker gives the sandbox a Docker engine of its own.
	Docker bool

	// Join has the tasks file of each v1 cgroup, and Cgroup is a v2 one.
	Join                                []File
	Cgroup, MemoryEvents, ProcessEvents File

	files []*os.File
}

// A File refers to one of the open files that are sent with the Config. Zero is none.
type File int

// A Source is a folder or a file of the host. Where the guest's user could not
// reach it by Path, it comes as a detached mount.
type Source struct {
	Path string
	Tree File
}

// A Mount shows a Source at Target.
type Mount struct {
	Source
	Target                string
	Writable, CopyOnWrite bool
}

// Attach adds f, unless it is nil, to the files that are sent. The caller still owns it.
func (c *Config) Attach(f *os.File) File {
	if f == nil {
		return 0
	}
	c.files = append(c.files, f)
	return File(len(c.files))
}

// File returns an attached file, or nil for none.
func (c *Config) File(f File) *os.File {
	if f == 0 {
		return nil
	}
	return c.files[f-1]
}

// A Failure is the guest's answer when it could not build the sandbox.
type Failure struct {
	Message string
	// Refused means that the kernel denied the guest its namespaces' privileges.
	Refused bool
	// Remedy, if not empty, means that this machine cannot run Docker inside, and says what to do.
	Remedy string
}

func (f *Failure) Error() string { return f.Message }

// Send gives the guest its config, and returns once the sandbox is built. If its
// writes go to a tmpfs instead of Scratch, the result is that folder.
func (c *Config) Send(conn *net.UnixConn) (memory *os.File, err error) {
	if err := unixsock.Send(conn, c, c.files); err != nil {
		return nil, err
	}
	var failure Failure
	files, err := unixsock.Receive(conn, &failure, 1)
	if len(files) > 0 {
		memory = files[0]
	}
	if err == nil && failure.Message != "" {
		err = &failure
	}
	return memory, err
}

// Receive is the guest's side of Send.
func Receive(conn *net.UnixConn) (_ *Config, err error) {
	var c Config
	if c.files, err = unixsock.Receive(conn, &c, 2048); err != nil {
		return nil, fmt.Errorf("read the boot config: %w", err)
	}
	return &c, nil
}

// Answer tells the provider how building the sandbox went, and hands over memory unless it is nil.
func Answer(conn *net.UnixConn, memory *os.File, err error) error {
	var files []*os.File
	if memory != nil {
		defer memory.Close()
		files = append(files, memory)
	}
	failure, ok := errors.AsType[*Failure](err)
	if !ok {
		if failure = new(Failure); err != nil {
			failure.Message = err.Error()
		}
	}
	sendErr := unixsock.Send(conn, failure, files)
	return errors.Join(err, sendErr)
}
