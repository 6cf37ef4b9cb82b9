package wire

import (
	"context"
	"fmt"
	"time"
)

// OpFreeze stops every process of the workload, and then sends an empty reply. They
// go on when the call ends, however it does. Before that, a second empty message
// asks for a second reply, which confirms that they were stopped all the time.
const OpFreeze Op = "workload.freeze"

// freezeTimeout is how long the guest has for each reply.
const freezeTimeout = time.Minute

// Frozen calls work while the workload at the other end of s is stopped.
func (s *Session) Frozen(ctx context.Context, work func() error) error {
	call, err := s.Open(ctx, OpFreeze, nil)
	if err != nil {
		return fmt.Errorf("pause the sandbox: %w", err)
	}
	defer call.Close()
	reply := func() error {
		defer time.AfterFunc(freezeTimeout, call.Abort).Stop()
		return call.Receive(nil)
	}
	if err := reply(); err != nil {
		return fmt.Errorf("pause the sandbox: %w", err)
	}
	if err := work(); err != nil {
		return err
	}
	if err = call.Send(nil); err == nil {
		err = reply()
	}
	if err != nil {
		return fmt.Errorf("keep the sandbox paused: %w", err)
	}
	return nil
}
