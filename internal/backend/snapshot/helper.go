package snapshot

import (
	"context"
	"os"

	"github.com/agentbox/agentbox/internal/backend/idrange"
)

// HelperCommand is the argument for which agentbox-guest calls RunHelper.
const HelperCommand = "snapshot"

// A job is a call of Take, or with Into of Restore, as the helper is told of it.
type job struct {
	Store          Store
	Name, Previous string
	Source         Source
	Into           string
	Durable        bool
}

func (j job) inHelper(ctx context.Context, h idrange.Helper) (Snapshot, error) {
	if err := h.Run(ctx, HelperCommand, j, nil, j.Source.Dir); err != nil {
		return Snapshot{}, err
	}
	return j.Store.Load(j.Name)
}

// RestoreOwners is Restore for a snapshot that was taken with KeepOwners. Other users' files get the helper's ids.
func (s Store) RestoreOwners(ctx context.Context, h idrange.Helper, name, dir string, durable bool) error {
	if h.Range.IsZero() || idrange.HostRoot() {
		return s.Restore(ctx, name, dir, durable)
	}
	return h.Run(ctx, HelperCommand, job{Store: s, Name: name, Into: dir, Durable: durable}, nil)
}

// RunHelper does the job that is its input. A folder to copy is its descriptor 3.
func RunHelper() error {
	return idrange.Serve(func(j job) (none struct{}, err error) {
		if j.Into != "" {
			return none, j.Store.Restore(context.Background(), j.Name, j.Into, j.Durable)
		}
		j.Source.Dir = os.NewFile(3, "source")
		_, err = j.Store.take(context.Background(), j.Name, j.Previous, j.Source)
		return none, err
	})
}
