package sandbox

import (
	"context"
	"errors"
	"io/fs"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/sys/diskusage"
)

// Measure fills in the Size of those statuses that are of the named provider, on
// which pool is open. A sandbox that cannot be measured is left without one.
func (s *Store) Measure(ctx context.Context, provider string, pool *agentbox.Pool, statuses []Status) {
	var group errgroup.Group
	group.SetLimit(2 * runtime.NumCPU())
	for i, status := range statuses {
		if status.Provider != provider {
			continue
		}
		group.Go(func() error {
			k := &Kept{status.Name, s}
			size, known, _ := pool.DiskUsage(ctx, status.Name)
			for _, name := range append(clonesIn(k.Dir()), snapshotsDir) {
				clone, err := diskusage.Of(ctx, k.path(name))
				size, known = size+clone, known && (err == nil || errors.Is(err, fs.ErrNotExist))
			}
			if known {
				statuses[i].Size = &size
			}
			return nil
		})
	}
	_ = group.Wait()
}
