package options

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
)

// Pool opens a pool on the provider that [Provider] finds for name. The caller
// must close it.
func Pool(ctx context.Context, con *console.Console, name string) (*agentbox.Pool, error) {
	provider, err := Provider(ctx, con, name)
	if err != nil {
		return nil, err
	}
	return PoolOn(ctx, con, provider)
}

// PoolOn is Pool for a provider that is already open.
func PoolOn(ctx context.Context, con *console.Console, provider agentbox.Provider) (*agentbox.Pool, error) {
	limits, _, err := defaults()
	if err != nil {
		return nil, err
	}
	pool, err := agentbox.NewPool(agentbox.Config{
		Provider: provider, Defaults: limits, Progress: con.Progress,
		Warn: func(err error) {
			// What this machine cannot enforce is said once, not on every run.
			if missing, ok := errors.AsType[*fault.NotAppliedError](err); ok {
				if !createMarker(markerPath("warned", provider.Name(), fmt.Sprint(missing.Limits))) {
					return
				}
			}
			con.Warn(err)
		},
	})
	if err == nil {
		sweepIfDue(ctx, pool)
	}
	return pool, err
}

// sweepIfDue sweeps up after commands that were killed. With many leases that is no
// longer free, and is done once a minute.
func sweepIfDue(ctx context.Context, pool *agentbox.Pool) {
	const many = 16
	swept := markerPath("swept")
	if info, err := os.Stat(swept); err == nil && time.Since(info.ModTime()) < time.Minute {
		return
	}
	leases, _ := pool.Leases(ctx)
	if len(leases) > many {
		os.Remove(swept)
		createMarker(swept)
	}
	if len(leases) > 0 {
		_ = pool.Sweep(ctx) // what fails stays on record, and `agentbox prune` says why
	}
}

// markerPath returns the name of the file whose existence records something about this machine.
func markerPath(kind string, about ...string) string {
	dirs, err := home.Find()
	if err != nil {
		return ""
	}
	return filepath.Join(dirs.State, "facts", fmt.Sprintf("%s-%.8x", kind, sha256.Sum256(fmt.Appendf(nil, "%q", about))))
}

// createMarker creates such a file, and reports whether it is new.
func createMarker(path string) bool {
	_ = os.MkdirAll(filepath.Dir(path), 0o700)
	f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		f.Close()
	}
	return !errors.Is(err, os.ErrExist)
}
