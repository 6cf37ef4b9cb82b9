//go:build linux

// Package sudo stands in for sudo, which cannot work under no_new_privs: the
// shim hands its streams to the guest, which runs the command as the user
// that is asked for. Root is no less confined than the agent.
package sudo

import (
	"errors"
	"fmt"
	"io/fs"
	"net"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/process"
	"github.com/agentbox/agentbox/internal/sys/unixsock"
	"github.com/agentbox/agentbox/internal/wire"
)

// maxCalls limits the calls that are served at once, and so what the workload can make the
// guest hold. More have to wait.
const maxCalls = 32

func address() *net.UnixAddr { return &net.UnixAddr{Net: "unix", Name: "@agentbox-sudo"} }

// An outcome is the guest's only reply. The shim sends a wire.Command, and then one byte for
// each signal that it gets.
type outcome struct {
	Status int
	Error  string
}

// Listen starts to serve the shim, for as long as the guest lives. It serves only root and the agent,
// whose uid in the guest's user namespace is agentUID.
func Listen(table *process.Table, agentUID int) error {
	listener, err := net.ListenUnix("unix", address())
	if err != nil {
		return err
	}
	go func() {
		for room := make(chan struct{}, maxCalls); ; {
			room <- struct{}{}
			conn, err := listener.AcceptUnix()
			if err != nil {
				return
			}
			go func() {
				defer func() { conn.Close(); <-room }()
				status, err := serve(conn, table, agentUID)
				answer := outcome{Status: status}
				if err != nil {
					if answer = (outcome{1, err.Error()}); errors.Is(err, fs.ErrNotExist) {
						answer.Status = 127
					}
				}
				_ = unixsock.Send(conn, answer, nil)
			}()
		}
	}()
	return nil
}

func serve(conn *net.UnixConn, table *process.Table, agentUID int) (int, error) {
	var request wire.Command
	files, err := unixsock.Receive(conn, &request, 3)
	if err != nil {
		return 0, err
	}
	defer unixsock.Close(files)
	caller, err := peer(conn)
	if err != nil || len(files) != 3 {
		return 0, errors.Join(errors.New("bad request"), err)
	}
	if caller.Uid != 0 && int(caller.Uid) != agentUID {
		return 0, errors.New("only root and the agent may use sudo")
	}
	if len(request.Args) == 0 {
		return 0, nil
	}
	signals, done := make(chan unix.Signal), make(chan struct{})
	defer close(done)
	go func() {
		defer close(signals)
		for number := make([]byte, 1); ; {
			if _, err := conn.Read(number); err != nil {
				return
			}
			select {
			case signals <- unix.Signal(number[0]):
			case <-done:
			}
		}
	}()
	status, err := table.Delegate(int(caller.Pid), request, [3]int{int(files[0].Fd()), int(files[1].Fd()), int(files[2].Fd())}, signals)
	if err != nil {
		err = fmt.Errorf("%s: %w", request.Args[0], err)
	}
	return status, err
}

func peer(conn *net.UnixConn) (*unix.Ucred, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	var credentials *unix.Ucred
	if err := raw.Control(func(fd uintptr) {
		credentials, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	}); err != nil {
		return nil, err
	}
	return credentials, err
}
