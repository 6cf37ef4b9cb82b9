package live

import (
	"context"
	"time"

	"github.com/agentbox/agentbox"
)

// restTime is the pause that ends a burst of input, which then gets a screenshot.
const restTime = 400 * time.Millisecond

// A restWatch waits in the background for a pause in a person's input. In real time it then
// waits for the program to finish reacting, since a replay could not match a screen that was
// caught half way.
type restWatch struct {
	desktop *agentbox.Desktop
	// reached is closed when the wait is over, and is nil unless one was started.
	reached chan struct{}
	cancel  context.CancelFunc
}

func (w *restWatch) start(ctx context.Context) {
	ctx, w.cancel = context.WithCancel(ctx)
	reached := make(chan struct{})
	w.reached = reached
	go func() {
		defer close(reached)
		select {
		case <-time.After(restTime):
		case <-ctx.Done():
			return
		}
		if !w.desktop.Virtual() {
			// If this fails, so does the screenshot that follows.
			_, _ = w.desktop.Observe(ctx, agentbox.Settle{Quiet: 40 * time.Millisecond, Limit: restTime})
		}
	}()
}

func (w *restWatch) stop() {
	if w.reached != nil {
		w.cancel()
		<-w.reached
		w.reached = nil
	}
}
