package sandbox

import (
	"slices"

	"github.com/agentbox/agentbox/internal/image"
)

func (u *update) changesImage() bool {
	return !slices.Equal(u.next.Kits.Image.Layers, u.before.Kits.Image.Layers)
}

// keepOldLayers saves the stored image from pruning. A pool keeps only the layers of
// a sandbox's latest boot, which may be that of a change that fails.
func (u *update) keepOldLayers() error {
	return image.NewStore(u.store.Host.Dirs.Images, nil).Keep(u.Dir(), u.before.Kits.Layers())
}

func (k *Kept) forgetOldLayers() error {
	return image.NewStore(k.store.Host.Dirs.Images, nil).Forget(k.Dir())
}
