package agentbox

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/agentbox/agentbox/internal/wire"
)

const (
	// guestGrace is how long after the deadline a guest ends itself, so that a
	// living pool gets there first and can tell why the lease ended.
	guestGrace = time.Second
	// forever is the time that a held lease has if no quota bounds it.
	forever = 100 * 365 * 24 * time.Hour
	// remoteHold is how long the guest of a held lease lasts without word from its
	// pool, if it is reached over a network and so may never see its stream end.
	remoteHold = 24 * time.Hour
)

// A hold is one call of Hold. It has a size, so that each has an address of its own.
type hold struct{ _ byte }

type holdEvent int

const (
	begun holdEvent = iota
	continued
	ended
)

// A deadline is the state that decides when an ownedLease expires.
type deadline struct {
	// mu guards the fields below, and orders changes to the lease's record among
	// themselves and before its deletion. It is never held while the guest is called.
	mu      sync.Mutex
	length  time.Duration // the latest that was asked for
	holds   map[*hold]bool
	timer   *time.Timer   // fires when the lease expires
	changed chan struct{} // closed and replaced whenever the timer is reset

	telling sync.Mutex // makes the latest time the last that the guest hears of
}

func newDeadline(info LeaseInfo) *deadline {
	return &deadline{
		length: info.Deadline.Sub(info.Created), timer: time.NewTimer(time.Until(info.Deadline)), changed: make(chan struct{}),
		holds: map[*hold]bool{},
	}
}

// expiry returns when a lease ends if nothing changes. While it is held, only the quota ends it.
func (p *Pool) expiry(info LeaseInfo) time.Time {
	switch {
	case !info.Held:
		return info.Deadline
	case p.config.Quota.Lease > 0 && !info.Auxiliary:
		return info.Created.Add(p.config.Quota.Lease)
	}
	return time.Now().Add(forever)
}

func (t *ownedLease) expiry() time.Time { return t.pool.expiry(t.lease.Info()) }

// expired asks the wall clock too, as a sweep does: the monotonic one stands
// still while the machine sleeps.
func (t *ownedLease) expired() bool {
	now, expiry := time.Now(), t.expiry()
	return now.After(expiry) || now.Round(0).After(expiry)
}

// reschedule makes info the lease's, and sets the timer by it. The caller holds deadline.mu.
func (t *ownedLease) reschedule(info LeaseInfo) {
	t.lease.update(info)
	t.deadline.timer.Reset(time.Until(t.expiry()))
	close(t.deadline.changed)
	t.deadline.changed = make(chan struct{})
}

// guestTime returns how long the guest is to live from now.
func (t *ownedLease) guestTime() wire.Renew {
	info := t.lease.Info()
	left := time.Until(t.pool.expiry(info))
	if t.linger > 0 {
		left = min(left, max(remoteHold, time.Until(info.Deadline)))
	}
	return wire.Renew{Remaining: left + guestGrace}
}

// tellGuest brings the guest's own deadline up to date.
func (t *ownedLease) tellGuest(ctx context.Context) error {
	// A guest that does not answer must not keep the caller past the lease's end.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(t.lease.life, func() { cancel(t.lease.Err()) })()

	t.deadline.telling.Lock()
	defer t.deadline.telling.Unlock()
	return t.lease.session.Load().Do(ctx, wire.OpRenew, t.guestTime(), nil)
}

func (t *ownedLease) renew(ctx context.Context, r wire.Renew) error {
	if err := t.moveDeadline(ctx, r); err != nil {
		return err
	}
	return t.tellGuest(ctx)
}

func (t *ownedLease) moveDeadline(ctx context.Context, r wire.Renew) error {
	t.deadline.mu.Lock()
	defer t.deadline.mu.Unlock()
	if err := t.lease.Err(); err != nil {
		return err
	}
	info := t.lease.Info()
	info.Deadline, info.Held = time.Now().Add(r.Remaining), info.Held && !r.EndHolds
	if err := t.pool.config.Quota.allows(info.Deadline.Sub(info.Created)); err != nil {
		return err
	}
	if err := t.claim.Save(ctx, info, nil); err != nil {
		return err
	}
	if t.deadline.length = r.Remaining; r.EndHolds {
		clear(t.deadline.holds)
	}
	t.reschedule(info)
	return nil
}

// hold does not fail with the store or the guest. A full disk must not end a
// sandbox that is in use, and a guest that was not told is told on reconnecting.
func (t *ownedLease) hold(ctx context.Context) error {
	h := new(hold)
	length, err := t.changeHold(h, begun)
	if cause := t.lease.Err(); cause != nil {
		return cause
	} else if err != nil {
		t.pool.warn(fmt.Errorf("record that the lease is held: %w", err))
	}
	// This has a goroutine of its own, so that a guest cannot delay it by not answering.
	stop := context.AfterFunc(ctx, func() {
		_, _ = t.changeHold(h, ended)
		_ = t.tellGuest(t.lease.life)
	})
	_ = t.tellGuest(ctx)

	// The stored deadline is kept ahead, since it is the one that counts if this process dies.
	go func() {
		for {
			select {
			case <-time.After(min(max(length/2, time.Second), remoteHold/2)):
				length, _ = t.changeHold(h, continued)
				_ = t.tellGuest(ctx)
			case <-ctx.Done():
				return
			case <-t.lease.Done():
				stop()
				return
			}
		}
	}()
	return nil
}

// changeHold records what has become of a hold, and moves the deadline to the lease's
// length from now, as far as the quota allows. It returns that length. The change
// takes effect even if it cannot be stored.
func (t *ownedLease) changeHold(h *hold, event holdEvent) (time.Duration, error) {
	d := t.deadline
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := t.lease.Err(); err != nil {
		return d.length, err
	}
	switch {
	case event == begun:
		d.holds[h] = true
	case !d.holds[h]:
		return d.length, nil // a renewal has ended it, and set a deadline that must stay
	case event == ended:
		delete(d.holds, h)
	}
	info := t.lease.Info()
	info.Held, info.Deadline = len(d.holds) > 0, time.Now().Add(d.length)
	if longest := t.pool.config.Quota.Lease; longest > 0 && !info.Auxiliary && info.Deadline.Sub(info.Created) > longest {
		info.Deadline = info.Created.Add(longest)
	}
	t.reschedule(info)
	return d.length, t.claim.Save(context.Background(), info, nil)
}

func (t *ownedLease) waitExpiring(ctx context.Context, notice time.Duration) error {
	for {
		t.deadline.mu.Lock()
		changed, left := t.deadline.changed, time.Until(t.expiry())
		t.deadline.mu.Unlock()
		if left <= notice {
			return nil
		}
		select {
		case <-time.After(left - notice):
		case <-changed:
		case <-t.lease.Done():
			return t.lease.Err()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
