package conformance

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/wire"
)

func releaseChecks() []check {
	const remedy = "look for leftover sandboxes with the provider's own tools, and remove them"
	return []check{
		{"release can be repeated, at once and racing a renewal", remedy, tryRaceRelease},
		{"a failed stop is retried", remedy, tryFailStop},
		{"the sweep stops abandoned sandboxes and no others", "give this provider to one pool only; " + remedy, tryAbandon},
		{"the sweep clears up after a killed owner", remedy, tryKillOwner},
	}
}

func tryRaceRelease(ctx context.Context, t *trial) error {
	lease, err := t.acquire(ctx, agentbox.Request{})
	if err != nil {
		return err
	}
	if listed, err := t.provider.lists(ctx, lease.ID()); err != nil {
		return err
	} else if !listed {
		return violated("the provider does not list a running sandbox, so no sweep could find it")
	}
	var errs [8]error
	var race sync.WaitGroup
	for i := range errs {
		race.Go(func() { _ = lease.Renew(ctx, time.Minute) }) // it may win or lose
		race.Go(func() { errs[i] = lease.Release(ctx) })
	}
	race.Wait()
	if err := cmp.Or(errs[:]...); err != nil {
		return violated("a release failed: %v", err)
	}
	if err := lease.Release(ctx); err != nil {
		return violated("a release failed: %v", err)
	}
	if lease.Renew(ctx, time.Minute) == nil {
		return violated("a released lease was renewed")
	}
	if _, err := sh(ctx, lease.Runner(), ":"); err == nil {
		return violated("a released lease still runs commands")
	}
	if err := t.gone(ctx, lease.ID(), "its release"); err != nil {
		return err
	}
	if err := t.provider.Stop(ctx, lease.ID()); err != nil {
		return violated("the provider fails on a sandbox that is already gone: %v", err)
	}
	if err := t.provider.Destroy(ctx, lease.ID()); err != nil {
		return violated("the provider fails on a sandbox that is already gone: %v", err)
	}
	return nil
}

func tryFailStop(ctx context.Context, t *trial) error {
	lease, err := t.acquire(ctx, agentbox.Request{})
	if err != nil {
		return err
	}
	t.provider.outages.Store(2)
	if lease.Release(ctx) == nil {
		return t.gone(ctx, lease.ID(), "a release that reported success")
	}
	return eventually(ctx, func() error { return t.gone(ctx, lease.ID(), "the provider came back") })
}

// tryAbandon makes a sandbox behind the pool's back, as a lost record would leave one.
func tryAbandon(ctx context.Context, t *trial) error {
	own, err := t.acquire(ctx, agentbox.Request{})
	if err != nil {
		return err
	}
	neighbour, err := t.open(ctx, agentbox.Config{Home: t.newHome()})
	if err != nil {
		return err
	}
	foreign, err := neighbour.Acquire(ctx, t.request(agentbox.Request{}))
	if err != nil {
		return err
	}
	spec, err := t.provider.anotherSpec()
	if err != nil {
		return err
	}
	defer t.provider.Destroy(context.WithoutCancel(ctx), spec.ID) //nolint:errcheck // the site's sweep tries again
	orphan, err := t.provider.Create(ctx, spec)
	if err != nil {
		return err
	}
	guest := wire.Client(orphan.Stream)
	defer guest.Close()
	hello := wire.Hello{Version: wire.Version, Renew: wire.Renew{Remaining: checkTimeout}, Dir: agentbox.DefaultDir}
	if err := guest.Do(ctx, wire.OpHello, hello, nil); err != nil {
		return err
	}

	if err := t.pool.Sweep(ctx); err != nil {
		return err
	}
	if err := spared(ctx, own, "a lease in use"); err != nil {
		return err
	}
	if err := spared(ctx, foreign, "another owner's sandbox"); err != nil {
		return err
	}
	if err := t.gone(ctx, spec.ID, "a sweep"); err != nil {
		return err
	}
	if !await(ctx, guest.Done()) {
		return violated("the provider no longer lists an abandoned sandbox, but it is still running")
	}
	return nil
}

func spared(ctx context.Context, lease *agentbox.Lease, what string) error {
	_, err := sh(ctx, lease.Runner(), ":")
	if err != nil && (errors.Is(err, agentbox.ErrClosed) || await(ctx, lease.Done())) {
		return violated("the sweep stopped %s", what)
	}
	return err
}
