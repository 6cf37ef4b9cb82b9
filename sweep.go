package agentbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/agentbox/agentbox/internal/network/gateway"
	"github.com/agentbox/agentbox/internal/sys/backoff"
	"github.com/agentbox/agentbox/internal/sys/filelock"
)

// Sweep stops the sandboxes that have expired or whose process has died, and
// those that the provider lists as this pool's but that have no record.
// Kept sandboxes keep their files. It touches nothing of another owner.
// What it fails to stop stays on record for the next sweep. It also deletes the
// checkpoints that have expired.
func (p *Pool) Sweep(ctx context.Context) error {
	errs := []error{p.sweepRecords(ctx), p.expireCheckpoints(ctx)}
	if files, ok := p.config.Store.(fileStore); ok {
		errs = append(errs, files.dropClaims(ctx))
	}
	sandboxes, err := p.config.Provider.List(ctx, p.owner)
	errs = append(errs, err)
	for _, s := range sandboxes {
		if s.Running || !s.Keep {
			errs = append(errs, p.sweep(ctx, s.ID, s.Keep))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return p.secrets.Error(fmt.Errorf("sweep: %w", err))
	}
	return nil
}

func (p *Pool) sweepRecords(ctx context.Context) error {
	leases, err := p.config.Store.List(ctx)
	errs := []error{err}
	for _, info := range slices.DeleteFunc(leases, p.foreign) {
		keep := info.Keep != "" || info.Provider == "" // an unreadable record may be a kept sandbox's
		if info.Provider != "" && time.Since(p.expiry(info)) > guestGrace {
			// Its owner may be alive but frozen.
			errs = append(errs, p.config.Provider.Stop(ctx, info.ID))
		}
		errs = append(errs, p.sweep(ctx, info.ID, keep))
	}
	return errors.Join(errs...)
}

// foreign reports whether a lease is another provider's to stop.
func (p *Pool) foreign(info LeaseInfo) bool {
	return info.Provider != "" && info.Provider != p.config.Provider.Name()
}

// sweep disposes of a sandbox unless someone alive answers for it. A claim is
// taken before a sandbox is made, so one that is still being made is safe.
func (p *Pool) sweep(ctx context.Context, id string, keep bool) error {
	claim, err := p.config.Store.Claim(ctx, id)
	if errors.Is(err, ErrInUse) {
		return nil
	} else if err != nil {
		return err
	}
	defer claim.Close()
	return p.dispose(ctx, claim, id, keep)
}

const claimTimeout = time.Second / 2

// claim takes a lease's claim, and outwaits a sweep that has it for a moment, or a checkpoint.
func (p *Pool) claim(ctx context.Context, id string) (Claim, error) {
	pauses := backoff.New(time.Millisecond, time.Second/4)
	for last := claimTimeout; ; {
		claim, err := p.config.Store.Claim(ctx, id)
		if !errors.Is(err, ErrInUse) {
			return claim, err
		}
		if filelock.Held(p.historyLock(id)) {
			last = pauses.Total() + claimTimeout
		}
		if pauses.Total() > last || pauses.Wait(ctx) != nil {
			return nil, err
		}
	}
}

// dispose ends a sandbox, and only then forgets it.
func (p *Pool) dispose(ctx context.Context, claim Claim, id string, keep bool) (err error) {
	if keep {
		err = p.config.Provider.Stop(ctx, id)
	} else if err = p.config.Provider.Destroy(ctx, id); err == nil {
		gateway.Forget(p.dirs, id)
		err = errors.Join(p.removeCheckout(id), p.images.Forget(id), p.forgetFiles(ctx, id))
	}
	if err != nil {
		return p.secrets.Error(err)
	}
	return claim.Delete(ctx)
}
