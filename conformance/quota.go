package conformance

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/agentbox/agentbox"
)

func quotaChecks() []check {
	const remedy = "keep agentbox's home on a local file system, where file locks work, and give every pool that shares it the same quota"
	return []check{
		{"active leases", remedy, tryExceedActive},
		{"leases of one repository", remedy, tryExceedPerRepository},
		{"lease duration", "check the host's clock, and give every pool that shares a home the same quota", tryExceedDuration},
	}
}

// overQuota returns nil if err is a refusal by the quota, and a violation that
// says what was granted if there is no error.
func overQuota(err error, granted string) error {
	switch {
	case err == nil:
		return violated("%s", granted)
	case errors.Is(err, agentbox.ErrQuota):
		return nil
	}
	return err
}

// tryExceedActive has the callers of several pools race for two places.
func tryExceedActive(ctx context.Context, t *trial) error {
	const limit, callers = 2, 5
	var pools [callers]Pool
	for i := range pools {
		if err := t.configure(ctx, agentbox.Config{Quota: agentbox.Quota{Active: limit}}); err != nil {
			return err
		}
		pools[i] = t.pool
	}
	var leases [callers]*agentbox.Lease
	var errs [callers]error
	var race sync.WaitGroup
	for i, pool := range pools {
		race.Go(func() { leases[i], errs[i] = pool.Acquire(ctx, t.request(agentbox.Request{})) })
	}
	race.Wait()
	var granted []*agentbox.Lease
	for i, err := range errs {
		if err == nil {
			granted = append(granted, leases[i])
		} else if !errors.Is(err, agentbox.ErrQuota) {
			return err
		}
	}
	if len(granted) != limit {
		return violated("%d of %d callers got a lease under a quota of %d", len(granted), callers, limit)
	}

	// A caller that waits gets the next free place, and none before.
	var early bool
	var waited error
	race.Go(func() {
		_, waited = t.pool.Acquire(ctx, t.request(agentbox.Request{Wait: true}))
		early = granted[0].Err() == nil
	})
	_, err := sh(ctx, granted[0].Runner(), "sleep 0.2")
	err = cmp.Or(err, granted[0].Release(ctx))
	if race.Wait(); waited == nil && early {
		return violated("a caller that waited got a third lease under a quota of %d", limit)
	}
	return cmp.Or(err, waited)
}

func tryExceedPerRepository(ctx context.Context, t *trial) error {
	if err := t.configure(ctx, agentbox.Config{Quota: agentbox.Quota{PerRepository: 1}}); err != nil {
		return err
	}
	repository := t.repository(nil)
	if _, err := t.acquire(ctx, agentbox.Request{Repository: repository}); err != nil {
		return err
	}
	for _, spelling := range []string{repository, "file://" + repository + "/"} {
		_, err := t.acquire(ctx, agentbox.Request{Repository: spelling})
		if err := overQuota(err, "a repository got a second lease under a quota of 1"); err != nil {
			return err
		}
	}
	if _, err := t.acquire(ctx, agentbox.Request{Repository: t.repository(nil)}); err != nil {
		return control(err)
	}
	return nil
}

func tryExceedDuration(ctx context.Context, t *trial) error {
	const longest = 10 * time.Minute
	if err := t.configure(ctx, agentbox.Config{Quota: agentbox.Quota{Lease: longest}}); err != nil {
		return err
	}
	_, err := t.acquire(ctx, agentbox.Request{Duration: longest + time.Second})
	if err := overQuota(err, "a lease was granted for longer than the quota allows"); err != nil {
		return err
	}
	lease, err := t.acquire(ctx, agentbox.Request{Duration: longest / 2})
	if err != nil {
		return control(err)
	}
	if err := overQuota(lease.Renew(ctx, longest), "a lease was renewed past the quota"); err != nil {
		return err
	}
	process, err := lease.Runner().Start(ctx, agentbox.Command{Args: []string{"sleep", "600"}})
	if err != nil {
		return err
	}
	// The deadline is brought near only now, as a start can take any time.
	if err := lease.Renew(ctx, 200*time.Millisecond); err != nil && lease.Err() == nil {
		return control(err)
	}
	if !await(ctx, lease.Done()) || !await(ctx, process.Done()) {
		return violated("the lease was still in use %v after its deadline", waitTimeout)
	} else if !errors.Is(lease.Err(), agentbox.ErrExpired) {
		return lease.Err()
	}
	return eventually(ctx, func() error { return t.gone(ctx, lease.ID(), "its deadline") })
}
