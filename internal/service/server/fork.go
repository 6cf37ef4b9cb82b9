package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/private"
	"github.com/agentbox/agentbox/internal/service/server/api"
)

var errRestoring = fmt.Errorf("%w: the lease is being restored", api.ErrBusy)

// A start says which files a lease starts with.
type start struct {
	checkpointRow
	// network is nil for a fork. Otherwise the lease goes on under its own ID, with the network that it had.
	network *agentbox.Network
}

// Fork takes a lease that starts from one of the token's own checkpoints. The checkpoint
// decides what its files depend on, and the order all else, as for [Server.Create].
// If another replica has the checkpoint, the error is one for [Server.Relay].
func (s *Server) Fork(ctx context.Context, token *Token, id string, order Order) (*Lease, error) {
	row, err := s.findCheckpoint(ctx, token, id)
	if err != nil {
		return nil, err
	}
	if row.Token != token.Name {
		return nil, fmt.Errorf("%w: only a checkpoint's own token may fork it", api.ErrForbidden)
	}
	if order.Provider+order.Workload+order.Repository+order.Commit+order.Dir != "" || len(order.Kits) > 0 || !reflect.ValueOf(order.Image).IsZero() {
		return nil, fault.Inputf("provider, workload, kits, image, repository, commit, dir: the checkpoint decides these")
	}
	o := row.Order
	order.Provider, order.Workload, order.Kits, order.Image = o.Provider, o.Workload, o.Kits, o.Image
	order.Repository, order.Dir, order.Mode = o.Repository, o.Dir, cmp.Or(order.Mode, o.Mode)
	lease, err := s.create(ctx, token, order, &start{checkpointRow: row})
	if errors.Is(err, fs.ErrNotExist) && row.holder != s.Replica.ID {
		return nil, fmt.Errorf("%w: the replica that has the checkpoint is not running", api.ErrBusy)
	}
	return lease, err
}

// Restore starts a lease again, under the same ID and with the same deadline, on the files of one
// of its checkpoints. It first takes a checkpoint, which it returns. If the lease cannot start on
// the files asked for, it goes back to those. Either way its processes end, and so does the Lease given.
func (s *Server) Restore(ctx context.Context, token *Token, lease *Lease, id string) (before Checkpoint, err error) {
	wanted, err := s.findCheckpoint(ctx, token, id)
	switch _, elsewhere := errors.AsType[*heldElsewhereError](err); {
	case elsewhere || err == nil && wanted.Lease != lease.ID():
		return before, fault.Hint(fault.Inputf("checkpoint %s is another lease's", id), "fork it instead")
	case err != nil:
		return before, err
	case lease.order == nil:
		return before, fmt.Errorf("restore a lease that was not taken with an order: %w", errors.ErrUnsupported)
	}
	if _, busy := s.restoring.LoadOrStore(lease.ID(), lease.admitted.Token); busy {
		return before, errRestoring
	}
	defer s.restoring.Delete(lease.ID())
	network, err := private.Of(lease.Lease).Network(ctx)
	if err != nil {
		return before, err
	}
	present, err := s.checkpoint(ctx, token, lease, func() (agentbox.Checkpoint, error) { return private.Of(lease.Lease).CheckpointBefore(ctx, id) })
	if before = present.Checkpoint; err != nil {
		return before, err
	}
	// From here on, a caller that leaves must not leave the lease ended.
	deadline := lease.Info().Deadline
	ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
	defer cancel()
	resume := func(row checkpointRow) error {
		order := *lease.order
		order.Commit, order.Wait, order.Duration = "", true, max(time.Until(deadline), time.Millisecond)
		_, err := s.create(ctx, token, order, &start{row, &network})
		return err
	}
	if err = lease.Release(ctx); err == nil {
		if err = resume(wanted); err == nil {
			return before, nil
		} else if resume(present) == nil {
			return before, fault.Hint(err, "the lease has started again with the files that it had")
		}
	}
	return before, fault.Hint(err, "the lease has ended, and its files are in the checkpoint "+before.ID)
}

// apply has a plan's request start from the checkpoint.
func (from *start) apply(request *agentbox.Request) {
	if request.From = from.ID; from.network != nil {
		request.Resume, request.Network = true, *from.network
	}
}
