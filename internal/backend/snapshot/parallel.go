package snapshot

import (
	"context"
	"runtime"
	"sync"
)

// workers shares a walk of a tree between the processors. The first error ends it.
type workers struct {
	ctx  context.Context
	fail context.CancelCauseFunc
	free chan struct{}
}

func newWorkers(ctx context.Context) workers {
	w := workers{free: make(chan struct{}, 2*min(runtime.GOMAXPROCS(0), 8))}
	w.ctx, w.fail = context.WithCancelCause(ctx)
	return w
}

// run does work in a goroutine of the group if one is free, and otherwise at once.
func (w workers) run(group *sync.WaitGroup, work func() error) {
	do := func() {
		if err := work(); err != nil {
			w.fail(err)
		}
	}
	select {
	case w.free <- struct{}{}:
		group.Go(func() { do(); <-w.free })
	default:
		do()
	}
}

// A place is the path of a file below the top, for errors. The top is nil.
type place struct {
	parent *place
	name   string
	depth  int
}

func (p *place) child(name string) *place {
	if p == nil {
		return &place{name: name, depth: 1}
	}
	return &place{p, name, p.depth + 1}
}

func (p *place) String() string {
	switch {
	case p == nil:
		return "."
	case p.parent == nil:
		return p.name
	}
	return p.parent.String() + "/" + p.name
}
