package agentbox

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/agentbox/agentbox/internal/wire"
)

func (p *Pool) adopt(ctx context.Context, id string, network Network) (*Lease, error) {
	lease, err := p.startAndWatch(ctx,
		func(ctx context.Context) (*ownedLease, error) { return p.claimOrphan(ctx, id) },
		func(t *ownedLease, ctx context.Context) error { return t.resume(ctx, network) })
	if err != nil {
		return nil, p.secrets.Error(fmt.Errorf("adopt lease %s: %w", id, err))
	}
	return lease, nil
}

func (p *Pool) claimOrphan(ctx context.Context, id string) (*ownedLease, error) {
	claim, err := p.config.Store.Claim(ctx, id)
	if err != nil {
		return nil, err
	}
	leases, err := p.config.Store.List(ctx)
	if i := slices.IndexFunc(leases, func(l LeaseInfo) bool { return l.ID == id && !p.foreign(l) }); i >= 0 {
		leases[i].Held = false // every hold went through the dead owner
		t := p.newOwnedLease(claim, leases[i])
		t.deadline.length = min(t.deadline.length, defaultDuration) // the record does not say what was asked for
		return t, nil
	} else if err == nil {
		err = ErrReleased
	}
	claim.Close()
	return nil, err
}

func (t *ownedLease) resume(ctx context.Context, network Network) error {
	info := t.lease.Info()
	if info.State != Active || info.Linger == 0 || time.Now().After(info.Deadline) {
		return ErrClosed
	}
	stream, err := t.pool.config.Provider.Connect(ctx, info.ID)
	if err != nil {
		return err
	}
	if err := t.connect(ctx, network, wire.Client(stream)); err != nil {
		return err
	}
	return t.claim.Save(ctx, info, nil)
}
