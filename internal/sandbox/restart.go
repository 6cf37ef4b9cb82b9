package sandbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/supervisor"
	"github.com/agentbox/agentbox/internal/sys/filelock"
)

// restart makes the change by stopping the sandbox and booting it again. If that
// fails, it boots the sandbox as it was.
func (u *update) restart(ctx context.Context) (err error) {
	if err := u.checkUnused(); err != nil {
		return err
	}
	trial := u.needsTrial() || u.change.changesPackages()
	if trial {
		if err := u.checkBoot(ctx); err != nil {
			return err
		}
	}
	deadline := u.client.Info().Deadline
	u.leave()
	if err := supervisor.Stop(ctx, u.Dir()); err != nil {
		return err
	}
	u.outcome.Restarted = true
	if trial {
		if _, err = u.start(ctx); err == nil {
			err = u.apply(ctx)
		}
	} else {
		err = u.apply(ctx)
	}
	if err != nil {
		u.leave()
		u.rollBack(ctx)
	}
	if errors.Is(err, supervisor.ErrStoppedEarly) {
		return err // someone wants it stopped
	}
	// What was running goes on running, as it is stored now, even if the user gave up.
	switch failed := u.resume(context.WithoutCancel(ctx), deadline, err == nil && u.change.FixedLease); {
	case err != nil && failed != nil:
		return errors.Join(err, fmt.Errorf("start sandbox %s as it was: %w", u.Name, failed))
	case err != nil:
		u.store.notef("Sandbox %s was restarted with its old settings.", u.Name)
	case failed != nil:
		u.outcome.Restarted = false
		u.store.notef("The change is made, but sandbox %s is now stopped: %v", u.Name, failed)
	}
	return err
}

// checkUnused refuses to end the processes of a command that is using the sandbox.
func (k *Kept) checkUnused() error {
	unused, err := filelock.TryLock(k.path(useLock))
	if errors.Is(err, filelock.ErrHeld) {
		return fault.Hint(fault.Inputf("sandbox %s must restart for this change, and a command is using it", k.Name),
			"wait for that to end, or end it with `agentbox stop "+k.Name+"`")
	} else if err == nil {
		unused.Close()
	}
	return nil
}

// checkBoot finds what it can that would keep the sandbox from booting, before its processes are ended.
func (u *update) checkBoot(ctx context.Context) error {
	return u.store.withPool(ctx, u.next.Provider, func(pool *agentbox.Pool) error {
		request, err := u.plan(pool, u.next).Request()
		if err != nil {
			return err
		}
		if err := checkCapabilities(pool, Spec{Request: request, Folders: u.next.Folders}); err != nil || u.next.Request.Limits == u.before.Request.Limits {
			return err
		}
		// Only a sandbox shows whether this machine can enforce them. A disk limit needs nothing of it.
		request.Limits.Disk = 0
		probe, err := pool.Acquire(ctx, agentbox.Request{Task: "try the limits", Image: request.Image, Limits: request.Limits})
		if err != nil {
			return err
		}
		return probe.Release(ctx)
	})
}

// resume leaves the sandbox running. A restart does not move a fixed lease's deadline, unless it is a new lease.
func (k *Kept) resume(ctx context.Context, deadline time.Time, newLease bool) error {
	again := &update{Kept: k, visit: &visit{stay: UntilStopped}}
	session, err := again.run(ctx)
	if err != nil {
		return err
	}
	defer session.Close()
	if session.Renews || newLease {
		return nil
	}
	return session.Renew(ctx, max(time.Until(deadline), time.Millisecond))
}
