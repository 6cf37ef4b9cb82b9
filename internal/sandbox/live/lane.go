package live

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/agentbox/agentbox/internal/sys/treewatch"
)

// maxPending is how many changed paths a lane lists. Past it, anything may have changed.
const maxPending = 200_000

// A lane does one kind of work on what has changed, so that a slow kind delays no other.
type lane struct {
	work func(treewatch.Changes)
	// gather is how long it waits for more changes before it starts.
	gather time.Duration
	wake   chan struct{}

	working sync.Mutex

	mu      sync.Mutex
	paths   map[string]bool
	unknown bool
}

func newLane(gather time.Duration, work func(treewatch.Changes)) *lane {
	return &lane{work: work, gather: gather, wake: make(chan struct{}, 1), paths: map[string]bool{}}
}

func (l *lane) add(c treewatch.Changes) {
	if len(c.Paths) == 0 && !c.Unknown {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unknown = l.unknown || c.Unknown || len(l.paths) > maxPending; !l.unknown {
		for _, path := range c.Paths {
			l.paths[path] = true
		}
	}
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// run works until stop is closed.
func (l *lane) run(stop <-chan struct{}) {
	for {
		select {
		case <-stop:
			return
		case <-l.wake:
		}
		select {
		case <-stop:
			return
		case <-time.After(l.gather):
			l.flush()
		}
	}
}

// flush returns once the work is done on all that was added before.
func (l *lane) flush() {
	l.working.Lock()
	defer l.working.Unlock()
	l.mu.Lock()
	paths, unknown := l.paths, l.unknown
	l.paths, l.unknown = map[string]bool{}, false
	l.mu.Unlock()
	if len(paths) > 0 || unknown {
		l.work(treewatch.Changes{Paths: slices.Sorted(maps.Keys(paths)), Unknown: unknown})
	}
}
