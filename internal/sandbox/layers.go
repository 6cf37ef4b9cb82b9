package sandbox

import (
	"context"
	"slices"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/private"
)

func (s *Store) images() *image.Store { return image.NewStore(s.Host.Dirs.Images, nil) }

func (u *update) changesImage() bool {
	return !slices.Equal(u.next.Kits.Layers(), u.before.Kits.Layers())
}

// keepOldLayers saves the stored image from pruning. A pool keeps only the layers of
// a sandbox's latest boot, which may be that of a change that fails.
func (u *update) keepOldLayers() error {
	return u.store.images().Keep(u.Dir(), u.before.Kits.Layers())
}

// serverLayers, after the sandbox's folder, is the name under which its MCP servers' layers are kept.
const serverLayers = "mcp"

// keepServerLayers saves the images of the MCP servers from pruning, since the pool keeps only the sandbox's own.
func (k *Kept) keepServerLayers(r *record) error {
	if r.Kits.Servers == nil {
		return k.store.images().Forget(k.path(serverLayers))
	}
	return k.store.images().Keep(k.path(serverLayers), r.Kits.Layers())
}

func (k *Kept) forgetOldLayers() error {
	return k.store.images().Forget(k.Dir())
}

// prepareDocker refuses or installs an engine that the change adds, while the sandbox still runs.
// It also refuses to withdraw one that a kit would keep, so u.next must have its kits.
func (u *update) prepareDocker(ctx context.Context) error {
	if asked := u.change.Docker; asked != nil && !*asked && u.next.hasDocker() {
		return fault.Hint(fault.Inputf("one of the sandbox's kits asks for Docker"), "withdraw that kit with --rm-kit")
	}
	if !u.next.hasDocker() || u.before.hasDocker() {
		return nil
	}
	pool, _, err := u.store.OpenPool(ctx, u.next.Provider)
	if err != nil {
		return err
	}
	defer pool.Close()
	return private.Of(pool).PrepareDocker(ctx, u.next.Request.Keep)
}
