package sandbox

import (
	"context"
	"errors"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/sandbox/supervisor"
)

// checkpointOnce takes the checkpoint to which a failed change returns. It is called before
// an install hook or a package can write anything.
func (u *update) checkpointOnce(ctx context.Context) error {
	if u.safe != nil || u.unsafe != nil || u.visit != nil || !u.before.Kits.Installed {
		return nil
	}
	err := u.store.withPool(ctx, u.before.Provider, func(pool *agentbox.Pool) error {
		defer u.store.Host.Step("Taking a checkpoint of " + u.Name)()
		c, err := u.takeCheckpoint(ctx, pool, u.before, "", "before set")
		if err == nil {
			u.safe = &c
		}
		return err
	})
	// Withdrawing a package is one way to make room.
	if errors.Is(err, errors.ErrUnsupported) || noSpace(err) || errors.Is(err, agentbox.ErrQuota) {
		u.unsafe = err
		return nil
	}
	return err
}

// rollBack takes back what a failed change wrote. It stops the sandbox, which the update has left.
func (u *update) rollBack(ctx context.Context) {
	ctx, err := context.WithoutCancel(ctx), u.unsafe
	if u.safe != nil {
		if err = supervisor.Stop(ctx, u.Dir()); err == nil {
			err = u.store.withPool(ctx, u.before.Provider, func(pool *agentbox.Pool) error {
				_, err := u.restoreStopped(ctx, pool, u.before, *u.safe, "after a set that failed")
				return err
			})
		}
	}
	u.noteLeftovers(err)
}

// rollBackRunning is rollBack for a sandbox that the change did not restart. If it is running, it is restarted.
func (u *update) rollBackRunning(ctx context.Context) {
	if u.safe == nil {
		u.noteLeftovers(u.unsafe)
		return
	}
	restarted, err := u.whileStopped(context.WithoutCancel(ctx), func() error { u.rollBack(ctx); return nil })
	if u.noteLeftovers(err); restarted {
		u.store.notef("Sandbox %s was restarted with the files that it had before.", u.Name)
	}
}

// noteLeftovers says why a failed change was not taken back, unless cause is nil.
func (u *update) noteLeftovers(cause error) {
	switch {
	case cause == nil:
	case u.safe == nil:
		u.store.notef("What the change wrote in sandbox %s stays, since there is no checkpoint: %v", u.Name, cause)
	default:
		u.store.notef("What the change wrote in sandbox %[1]s stays: %[2]v. To take it back: agentbox undo %[1]s --to %[3]s", u.Name, cause, u.safe.ID)
	}
}
