package supervisor

import (
	"context"
	"errors"

	"github.com/agentbox/agentbox/internal/sandbox"
)

// Connect joins a sandbox, which it first boots if it is not running. A
// sandbox that it boots stays as long as stay says; one that was running is
// only used.
func Connect(ctx context.Context, b sandbox.Box, stay Stay, notify func(string)) (*Client, error) {
	if client, err := Dial(ctx, b, WhileUsed); !errors.Is(err, ErrStopped) {
		return client, err
	}
	lock, err := b.Lock(ctx, false)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if client, err := Dial(ctx, b, stay); !errors.Is(err, ErrStopped) {
		return client, err // someone else was booting it
	}
	return Start(ctx, b, stay, notify)
}
