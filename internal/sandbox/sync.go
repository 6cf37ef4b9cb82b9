package sandbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/clone"
	"github.com/agentbox/agentbox/internal/sandbox/filetree"
)

// Synced is what a sync has brought into the clone of the working tree Folder.
type Synced struct {
	Folder string `json:"folder"`
	*clone.Sync
}

// Sync brings the user's later commits into the sandbox's clones, if it has any. A conflict in
// one leaves all of them as they were.
func (k *Kept) Sync(ctx context.Context) ([]Synced, error) {
	synced := []Synced{}
	if tops, err := k.Clones(); err != nil || len(tops) == 0 {
		return synced, err
	}
	err := k.Review(ctx, func(pool *agentbox.Pool, works []Work) error {
		defer k.store.Host.Step("Bringing your commits into " + k.Name)()
		for _, work := range works {
			plan, err := work.Clone.PlanSync(ctx, pool, k.store.Host.Dirs, work.Review)
			if errors.Is(err, filetree.ErrConflict) {
				err = fault.Hint(err, fmt.Sprintf("have the sandbox undo its changes to them, or run `agentbox apply %s --branch BRANCH`, merge that, and sync again", k.Name))
			}
			if err != nil {
				return fmt.Errorf("nothing was synced: in %s: %w", work.Clone.Top(), err)
			}
			synced = append(synced, Synced{work.Clone.Top(), plan})
		}
		for i, work := range works {
			if err := k.whilePaused(ctx, func() error { return work.Clone.Sync(ctx, synced[i].Sync) }); err != nil {
				return fmt.Errorf("sync the clone of %s: %w", work.Clone.Top(), err)
			}
		}
		return nil
	})
	return synced, err
}
