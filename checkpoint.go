package agentbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/network/gateway"
	"github.com/agentbox/agentbox/internal/sys/backoff"
)

// A Checkpoint is a sandbox's own files at one instant: what it wrote over its image
// and its [CopyOnWrite] mounts, and its checkout. It has no processes, and nothing of
// the other mounts. The sandbox cannot reach it.
//
// A sandbox has at most 50 checkpoints without a label and 100 with one. Together they
// take at most twice its [Limits.Disk], or without that 20 GiB or four times its files,
// whichever is more. The oldest that have no label make room. One with a label never
// does: the new checkpoint is refused with [ErrQuota] instead.
type Checkpoint struct {
	ID    string    `json:"id"`
	Label string    `json:"label,omitempty"`
	Time  time.Time `json:"time"`
	// Size is the bytes of its files. It takes less where it shares them with other checkpoints.
	Size int64 `json:"size"`
	// Expires is 7 days after Time if the sandbox was not kept. Otherwise it is 30
	// days after, or with a label zero, which is never.
	Expires time.Time `json:"expires,omitzero"`
	// Lease is the ID of the sandbox's lease.
	Lease string `json:"lease"`
	// BeforeRestore, in a checkpoint that a restore took, is the ID of the one that it restored.
	BeforeRestore string `json:"before_restore,omitempty"`
}

// Checkpoint takes a checkpoint of a kept sandbox, and returns once that is on the disk.
// The sandbox may be stopped, or leased by any process that has the same Home, so a
// lease from [Join] is not needed. Its processes are paused meanwhile. The label may be empty.
//
// Here and in the other methods for checkpoints, the error matches [fs.ErrNotExist] if there
// is no such sandbox or checkpoint, and [errors.ErrUnsupported] if the provider has none.
func (p *Pool) Checkpoint(ctx context.Context, keep, label string) (taken Checkpoint, err error) {
	err = p.withKeptFiles(ctx, keep, func(h *history, still stillness) (err error) {
		taken, err = h.take(ctx, still, Checkpoint{Label: label}, nil)
		return err
	})
	return taken, p.checkpointError("checkpoint "+keep, err)
}

// Checkpoint is [Pool.Checkpoint] of any lease from [Pool.Acquire], kept or not. The
// checkpoint outlasts the lease, and [Request.From] starts others from it. A lease
// from [Join] returns [errors.ErrUnsupported].
func (l *Lease) Checkpoint(ctx context.Context, label string) (Checkpoint, error) {
	return l.checkpoint(ctx, Checkpoint{Label: label})
}

func (l *Lease) checkpoint(ctx context.Context, c Checkpoint) (taken Checkpoint, err error) {
	t, owned := l.backend.(*ownedLease)
	if !owned {
		return taken, fault.Input(refusal{"only the pool that holds a lease can checkpoint it", errors.ErrUnsupported})
	}
	err = t.pool.withHistory(ctx, l.ID(), func(h *history) (err error) {
		if err := l.Err(); err != nil {
			return err
		}
		taken, err = h.take(ctx, l.session.Load().Frozen, c, t)
		return err
	})
	return taken, t.pool.checkpointError("checkpoint lease "+l.ID(), err)
}

// Checkpoints lists those of a kept sandbox, oldest first. For the name "" it lists
// those of all the leases that were not kept.
func (p *Pool) Checkpoints(_ context.Context, keep string) (all []Checkpoint, err error) {
	ids := []string{keptID(p.owner, keep)}
	if keep == "" {
		ids, err = p.historyIDs()
	}
	for _, id := range ids {
		h, err := p.readHistory(id)
		if err != nil {
			return nil, p.checkpointError("list checkpoints", err)
		}
		for _, c := range h.Checkpoints {
			if h.ours() && h.Keep == keep && !c.expired() {
				all = append(all, c.Checkpoint)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b Checkpoint) int { return a.Time.Compare(b.Time) })
	return all, p.checkpointError("list checkpoints", err)
}

// Restore gives a kept sandbox the files of one of its checkpoints, all of them or after
// a failure none. It first takes a checkpoint, so that it can be undone. It returns
// [ErrInUse] while the sandbox is leased. The files are written out by the next Acquire.
func (p *Pool) Restore(ctx context.Context, keep, id string) error {
	sandbox := keptID(p.owner, keep)
	claim, err := p.claim(ctx, sandbox)
	if err == nil {
		defer claim.Close()
		err = p.withHistory(ctx, sandbox, func(h *history) error {
			wanted, err := h.find(id)
			if err != nil {
				return err
			}
			_, err = h.take(ctx, p.stopped(sandbox), Checkpoint{BeforeRestore: wanted.ID}, nil)
			return err
		})
	}
	return p.checkpointError("restore "+keep, err)
}

// Fork makes the kept sandbox newKeep, with the files of a checkpoint of keep, or for
// the id "" with those that keep has now. It returns [fs.ErrExist] if the name is taken.
// The fork has no checkpoints yet, and outlasts its origin. Its first Acquire writes the
// files out. As for any kept sandbox, that request names the image and the mounts, and
// changes to a [CopyOnWrite] mount are found by the mount's Target.
//
// A fork has its own ID, and so its own placeholders for secrets and logins. The origin's
// are worth nothing in it. Its variables have the new ones, but the caller must rewrite each
// file in which it put a placeholder or the host name, and drop any identity kept in files.
func (p *Pool) Fork(ctx context.Context, keep, id, newKeep string) error {
	return p.checkpointError("fork "+keep, p.fork(ctx, keep, id, newKeep))
}

func (p *Pool) fork(ctx context.Context, keep, id, newKeep string) error {
	if err := home.CheckName(newKeep); err != nil {
		return fault.Input(err)
	}
	if _, err := p.checkpointer(); err != nil {
		return err
	}
	taken := fault.Input(refusal{"there is a sandbox called " + newKeep + " already", fs.ErrExist})
	to := keptID(p.owner, newKeep)
	claim, err := p.claim(ctx, to)
	if errors.Is(err, ErrInUse) {
		return taken
	} else if err != nil {
		return err
	}
	defer claim.Close()
	if exists, err := p.Keeps(ctx, newKeep); err != nil {
		return err
	} else if exists {
		return taken
	}
	if id != "" {
		return p.withHistory(ctx, keptID(p.owner, keep), func(h *history) error {
			c, err := h.find(id)
			if err != nil {
				return err
			}
			return h.copyTo(ctx, c.Files, to, newKeep)
		})
	}
	return p.withKeptFiles(ctx, keep, func(h *history, still stillness) error {
		files, err := h.saveFiles(ctx, still, nil)
		if err != nil {
			return err
		}
		if h.Base = &files; !h.Pending {
			if err := h.store(ctx); err != nil {
				return err
			}
		}
		return h.copyTo(ctx, files, to, newKeep)
	})
}

// RemoveCheckpoint deletes a checkpoint of any of the pool's sandboxes. Those that were started from it keep their files.
func (p *Pool) RemoveCheckpoint(ctx context.Context, id string) error {
	err := p.withCheckpoint(ctx, id, func(h *history, c storedCheckpoint) error {
		h.drop(func(other storedCheckpoint) bool { return other.ID == c.ID })
		return h.store(ctx)
	})
	return p.checkpointError("remove checkpoint", err)
}

// A stillness calls work while nothing changes a sandbox's files.
type stillness func(ctx context.Context, work func() error) error

// stopped is the stillness of a sandbox whose claim the caller has.
func (p *Pool) stopped(id string) stillness {
	return func(ctx context.Context, work func() error) error {
		if err := p.config.Provider.Stop(ctx, id); err != nil { // whatever a crash left
			return err
		}
		return work()
	}
}

// withKeptFiles calls use with a kept sandbox's history, and the way to hold its files still.
// It waits while the sandbox is starting or stopping.
func (p *Pool) withKeptFiles(ctx context.Context, keep string, use func(*history, stillness) error) error {
	id := keptID(p.owner, keep)
	for pauses := backoff.New(time.Millisecond, time.Second/4); ; {
		err := p.withHistory(ctx, id, func(h *history) error {
			h.Keep = keep
			claim, err := p.config.Store.Claim(ctx, id)
			if err == nil {
				defer claim.Close()
				return use(h, p.stopped(id))
			} else if !errors.Is(err, ErrInUse) {
				return err
			}
			holder, err := gateway.Dial(p.dirs, keep)
			if err != nil {
				return err
			}
			defer holder.Close()
			if attached, err := holder.Attached(ctx); errors.Is(err, errors.ErrUnsupported) {
				return fault.Hint(errors.New("an older agentbox started it"), "stop it, and try again")
			} else if !attached {
				return gateway.ErrNotRunning
			}
			return use(h, holder.Frozen)
		})
		if !errors.Is(err, gateway.ErrNotRunning) {
			return err
		} else if pauses.Total() > answerTimeout {
			return ErrInUse
		}
		if err := pauses.Wait(ctx); err != nil {
			return err
		}
	}
}

func (p *Pool) checkpointer() (Checkpointer, error) {
	if c := p.Capabilities().Checkpoints; c != nil {
		return c, nil
	}
	message := "the " + p.config.Provider.Name() + " provider cannot checkpoint a sandbox"
	return nil, fault.Hint(fault.Input(refusal{message, errors.ErrUnsupported}), checkpointHint)
}

const checkpointHint = "use --provider local or docker"

func (p *Pool) checkpointError(verb string, err error) error {
	if err == nil {
		return nil
	}
	return p.secrets.Error(fmt.Errorf("%s: %w", verb, err))
}
