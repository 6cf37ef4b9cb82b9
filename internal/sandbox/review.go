package sandbox

import (
	"context"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
)

// Review calls use with the work in the sandbox's clone.
func (k *Kept) Review(ctx context.Context, use func(*agentbox.Pool, *workspace.Clone, workspace.Review) error) error {
	r, err := k.load()
	if err != nil {
		return err
	}
	if r.Cloned == "" {
		return fault.Hint(fault.Inputf("sandbox %s was made without --clone", k.Name), "what it changes is in your folder at once")
	}
	clone, err := workspace.OpenClone(ctx, k.path(cloneDir))
	if err != nil {
		return err
	}
	defer clone.Close()
	return k.store.withPool(ctx, r.Provider, func(pool *agentbox.Pool) error {
		done := k.store.Host.Step("Reading the work in " + k.Name)
		review, err := clone.Review(ctx, pool)
		if done(); err != nil {
			return err
		}
		return use(pool, clone, review)
	})
}
