package e2b

import (
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"strings"

	"github.com/agentbox/agentbox"
)

const (
	maxPollers = 32
	maxPending = 4096 // events that a poller holds; the sandbox's kernel holds more
)

// pass gives a watcher's events to use until that ends, and returns why it did.
func pass(watcher *agentbox.Watcher, use func(object)) error {
	defer watcher.Close()
	for {
		e, err := watcher.Next()
		if err != nil {
			return err
		}
		use(object{"name": e.Name, "type": "EVENT_TYPE_" + strings.ToUpper(e.Kind)})
	}
}

func (c *call) watchDir(request fileRequest, out *stream) error {
	watcher, err := c.runner().Watch(c.ctx(), c.abs(request.Path), request.Recursive)
	if err != nil {
		return err
	}
	out.send(object{"start": object{}})
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		err = pass(watcher, func(e object) { out.send(object{"filesystem": e}) })
	}()
	if err := out.await(c.ctx(), ended, object{"keepalive": object{}}); err != nil {
		return err
	}
	return err
}

// A poller is a watch whose events are fetched, as Python's blocking SDK does.
type poller struct {
	stop   context.CancelFunc
	events chan object
	err    error // set before events is closed
}

func (c *call) createWatcher(request fileRequest) (object, error) {
	ctx, stop := context.WithCancel(context.WithoutCancel(c.ctx()))
	watcher, err := c.runner().Watch(ctx, c.abs(request.Path), request.Recursive)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil && len(c.watchers) == maxPollers {
		err = fmt.Errorf("%w: the sandbox has %d watchers", agentbox.ErrQuota, maxPollers)
	}
	if err != nil {
		stop()
		return nil, err
	}
	id, p, gone := rand.Text(), &poller{stop: stop, events: make(chan object, maxPending)}, c.lease.Done()
	c.watchers[id] = p
	go func() {
		defer close(p.events)
		p.err = pass(watcher, func(e object) {
			select {
			case p.events <- e:
			case <-ctx.Done():
			case <-gone:
			}
		})
	}()
	return object{"watcherId": id}, nil
}

func (c *call) watcherEvents(request fileRequest) (object, error) {
	c.mu.Lock()
	p := c.watchers[request.WatcherID]
	c.mu.Unlock()
	if p == nil {
		return nil, fmt.Errorf("watcher %.40q: %w", request.WatcherID, fs.ErrNotExist)
	}
	events := []object{}
	for range max(len(p.events), 1) {
		select {
		case e, open := <-p.events:
			if !open {
				return nil, p.err
			}
			events = append(events, e)
		default:
		}
	}
	return object{"events": events}, nil
}

func (c *call) removeWatcher(request fileRequest) (object, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.watchers[request.WatcherID]; p != nil {
		p.stop()
		delete(c.watchers, request.WatcherID)
	}
	return object{}, nil
}
