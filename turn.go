package agentbox

import (
	"context"
	"fmt"

	"github.com/agentbox/agentbox/internal/wire"
)

// OnTurn calls turn whenever a program in the sandbox runs `/dev/agentbox/guest turn`, one
// call at a time, and then lets that program go on. The sandbox decides how often that is.
//
// It returns once the guest listens, after one round trip. It ends with ctx, with the sandbox, or
// by stop, which waits for a call that is under way. A lease can have one at a time.
func (p privateLease) OnTurn(ctx context.Context, turn func()) (stop func(), err error) {
	call, err := p.lease.session.Load().Open(ctx, wire.OpTurns, struct{}{})
	if err != nil {
		return nil, fmt.Errorf("listen for turns: %w", err)
	}
	call.Limit(wire.MaxGuestRequest)
	if err := call.Receive(nil); err != nil {
		call.Close()
		return nil, fmt.Errorf("listen for turns: %w", err)
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer call.Close()
		for call.Receive(nil) == nil {
			turn()
			if call.Send(struct{}{}) != nil {
				return
			}
		}
	}()
	return func() { call.Abort(); <-ended }, nil
}
