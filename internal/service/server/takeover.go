package server

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/private"
	"github.com/agentbox/agentbox/internal/sys/backoff"
)

const sweepEvery, adoptTimeout = time.Minute, time.Minute

// adopting marks the context of a claim that is made to keep a lease going.
type adopting struct{}

// adoptable reports whether a lease is worth keeping when its holder dies. The
// server's own are not: their tasks start over.
func (r row) adoptable() bool {
	return r.Linger > 0 && r.State == agentbox.Active && !r.Auxiliary && r.Token != Own().Name && time.Now().Before(r.Deadline)
}

// keepSweeping sweeps at the start, whenever a dead replica has left leases, and every minute.
func (s *Server) keepSweeping(ctx context.Context) {
	for next := time.Now(); ctx.Err() == nil; _ = backoff.Sleep(ctx, cmp.Or(s.config.Takeover/10, time.Second)) {
		if orphans, _ := s.orphans(ctx); len(orphans) > 0 || time.Now().After(next) {
			next = time.Now().Add(sweepEvery)
			if err := s.Sweep(ctx); err != nil && ctx.Err() == nil {
				s.Log.Warn("sweep failed", "error", err)
				_ = backoff.Sleep(ctx, time.Second)
				next = time.Now()
			}
		}
	}
}

func (s *Server) orphans(ctx context.Context) ([]row, error) {
	rows, err := selectRows(ctx, s.DB, `WHERE holder NOT IN (SELECT id FROM server_replicas)`)
	return slices.DeleteFunc(rows, func(r row) bool { return s.pools[r.Provider] == nil }), err
}

// Sweep takes over those leases of dead replicas whose sandboxes can be reached,
// and ends every other sandbox that no living replica holds. It deletes expired checkpoints.
func (s *Server) Sweep(ctx context.Context) error {
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	orphans, err := s.orphans(ctx)
	if err != nil {
		return err
	}
	var adoptions errgroup.Group
	adoptions.SetLimit(maxStarting)
	for _, orphan := range orphans {
		if orphan.adoptable() {
			adoptions.Go(func() error { return s.adopt(ctx, orphan) })
		}
	}
	err = adoptions.Wait() // one lease that fails must not keep the others from being swept
	for _, name := range s.config.Providers {
		// Independent: each provider is swept even if another could not be.
		err = errors.Join(err, s.pools[name].Sweep(ctx))
	}
	// Independent: checkpoints are swept even if a sandbox could not be.
	return errors.Join(err, s.matchCheckpoints(ctx, ""))
}

func (s *Server) adopt(ctx context.Context, orphan row) error {
	s.adopting.Store(orphan.ID, true)
	defer s.adopting.Delete(orphan.ID)
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, adopting{}, true), adoptTimeout)
	defer cancel()
	orphan.Network.OnDecision, orphan.Replica = s.observer(orphan.Token, nil), s.Replica.ID
	lease, err := private.Of(s.pools[orphan.Provider]).Adopt(ctx, orphan.ID, orphan.Network)
	if errors.Is(err, agentbox.ErrInUse) || errors.Is(err, agentbox.ErrReleased) {
		return nil // another replica was quicker
	} else if err != nil {
		return err
	}
	s.metrics.takenOver.Inc()
	s.hold(&Lease{Lease: lease, admitted: orphan.Record})
	return nil
}
