//go:build linux

// Package turn lets an agent's hook say that a turn is about to begin, and wait while the
// host takes a checkpoint.
package turn

import (
	"context"
	"net"
	"time"

	"github.com/agentbox/agentbox/internal/wire"
)

const (
	socket = "@agentbox-turn"
	// maxWait is below the time limit that the built-in agents' hooks have.
	maxWait = 50 * time.Second
)

// Ask returns once the host has taken the checkpoint, and at once if it takes none. It never
// fails, since an agent would then drop the user's prompt.
func Ask() {
	conn, err := net.DialTimeout("unix", socket, maxWait)
	if err != nil {
		return
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(maxWait))
	_, _ = conn.Read(make([]byte, 1)) // the guest answers by closing
}

// Serve handles [wire.OpTurns].
func Serve(ctx context.Context, call *wire.Call) error {
	if err := call.Receive(nil); err != nil {
		return err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	defer listener.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan struct{})
	go func() { // until the host closes the call, or this handler's return does
		defer listener.Close()
		defer close(answers)
		for call.Receive(nil) == nil {
			select {
			case answers <- struct{}{}:
			case <-ctx.Done():
			}
		}
	}()
	for err = call.Send(struct{}{}); err == nil; {
		var asker net.Conn
		if asker, err = listener.Accept(); err != nil {
			break
		}
		if err = call.Send(struct{}{}); err == nil {
			<-answers
		}
		asker.Close()
	}
	return err
}
