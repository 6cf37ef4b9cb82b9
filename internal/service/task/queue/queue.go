// Package queue makes tasks of a server's webhooks and sees each to its end.
//
// All its state is in the database, so a replica may die between any two steps.
// A delivery is stored before it is acknowledged, and becomes a task in one
// transaction. A task has one holder, is free again when that one dies, and is
// over only once the forge has been told. Each step at the forge can be repeated.
package queue

import (
	"context"
	"embed"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/agentbox/agentbox/internal/service/forge"
	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/sys/removeall"
)

//go:embed migrations
var migrations embed.FS

// poll is how soon what another replica has written is noticed.
const poll = 500 * time.Millisecond

type queue struct {
	Section
	server *server.Server
	forges map[string]forge.Forge
	*ledger

	reading           chan struct{} // a slot for each delivery that is in memory
	delivered, queued chan struct{} // wake the dispatcher and the scheduler
	metrics           metrics
}

// Mount adds the routes and workers of tasks to a server, for forges by their names.
func Mount(ctx context.Context, s *server.Server, config Section, forges map[string]forge.Forge) error {
	if err := s.DB.Migrate(ctx, "tasks", migrations); err != nil {
		return err
	}
	config.Tasks = config.Tasks.orDefaults()
	q := &queue{
		Section: config, server: s, forges: forges, ledger: &ledger{db: s.DB, me: s.Replica.ID, bounds: config.Tasks},
		reading: make(chan struct{}, 64), delivered: make(chan struct{}, 1), queued: make(chan struct{}, 1),
	}
	q.addMetrics()
	q.route()
	s.Go(func(ctx context.Context) { q.repeat(ctx, poll, q.delivered, q.dispatch) })
	s.Go(q.schedule)
	s.Go(func(ctx context.Context) { q.repeat(ctx, 10*time.Second, nil, q.cleanUp) })
	return nil
}

func wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// repeat calls step at once while it reports more to do, and else when woken or after a while.
func (q *queue) repeat(ctx context.Context, every time.Duration, woken <-chan struct{}, step func(context.Context) (more bool, err error)) {
	for ctx.Err() == nil {
		more, err := step(ctx)
		if err != nil && ctx.Err() == nil {
			q.server.Log.Warn("the task queue is held up", "error", err)
		}
		if err != nil || !more {
			select {
			case <-ctx.Done():
			case <-woken:
			case <-time.After(every):
			}
		}
	}
}

// schedule claims tasks while there is room, and works on each.
func (q *queue) schedule(ctx context.Context) {
	var (
		workers sync.WaitGroup
		mu      sync.Mutex
		busy    = map[string]bool{}
	)
	defer workers.Wait()
	q.repeat(ctx, poll, q.queued, func(ctx context.Context) (bool, error) {
		mu.Lock()
		defer mu.Unlock()
		if len(busy) >= q.bounds.Running {
			return false, nil
		}
		t, err := q.claim(ctx, busy)
		if err != nil || t == nil {
			return false, err
		}
		busy[t.ID] = true
		workers.Go(func() {
			q.work(ctx, t)
			mu.Lock()
			defer mu.Unlock()
			delete(busy, t.ID)
			wake(q.queued)
		})
		return true, nil
	})
}

// cleanUp drops the oldest history, and what dead replicas left behind.
func (q *queue) cleanUp(ctx context.Context) (bool, error) {
	folders, _ := os.ReadDir(q.folder("")) // there is none before the first task
	for _, folder := range folders {
		alive, err := number(ctx, q.db, `SELECT COUNT(*) FROM server_replicas WHERE id = $1`, folder.Name())
		if err == nil && alive == 0 {
			err = removeall.Tree(q.folder(folder.Name()))
		}
		if err != nil {
			return false, err
		}
	}
	if err := q.forget(ctx); err != nil {
		return false, err
	}
	return false, q.revokeOrphans(ctx)
}

// folder holds the clones of one replica.
func (q *queue) folder(replica string) string { return filepath.Join(q.server.Dir, "tasks", replica) }
