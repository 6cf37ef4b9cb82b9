package agentbox

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/backoff"
)

const (
	maxWarm = 1000
	// headStart is how long a lease from the warm pool has the machine to itself.
	// Starting its replacement at once would slow its first command.
	headStart = 20 * time.Millisecond
)

// Warm has the pool keep count more sandboxes started ahead of need, until it is
// closed, and returns when they are ready. The context bounds only that wait.
//
// Acquire hands one out, and starts its replacement, if the request has the same
// Image, Limits, Mode and Dir as like, and no Repository, Mounts, Keep or From. No
// sandbox serves two leases. Those that wait are listed as Auxiliary, have no
// network yet, and count towards the quota only once they are leased.
func (p *Pool) Warm(ctx context.Context, like Request, count int) error {
	like, err := like.complete(p.dirs)
	switch {
	case err != nil:
		return p.secrets.Error(err)
	case !like.warmable():
		return fault.Inputf("warm pool: a sandbox with a repository, mounts, kept files or a checkpoint cannot be started ahead")
	case count < 1 || count > maxWarm:
		return fault.Inputf("warm pool: %d sandboxes: want 1 to %d", count, maxWarm)
	}
	image := like.Image // which is kept, and so must not change with the caller's
	image.Packages, image.Layers, image.Env = slices.Clone(image.Packages), slices.Clone(image.Layers), slices.Clone(image.Env)
	like = Request{Task: "wait in the warm pool", Image: image, Limits: like.Limits, Mode: like.Mode, Dir: like.Dir, Duration: defaultDuration}
	p.mu.Lock()
	p.shelves = append(p.shelves, warmShelf{like, make(chan spare)})
	p.mu.Unlock()
	shelf := p.shelfFor(like) // the first, if there are several
	for range count {
		first, err := p.startSpare(ctx, like)
		if err != nil {
			return p.secrets.Error(fmt.Errorf("warm pool: %w", err))
		}
		go p.stock(shelf, first, like)
	}
	return nil
}

func (r Request) warmable() bool {
	return r.Repository == "" && len(r.Mounts) == 0 && r.Keep == "" && r.From == ""
}

// A warmShelf offers the spares that were started for requests like one.
type warmShelf struct {
	like   Request
	spares chan spare
}

// shelfFor returns nil if no spares are kept for such a request.
func (p *Pool) shelfFor(r Request) chan spare {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.shelves {
		if r.warmable() && r.Limits == s.like.Limits && r.Mode == s.like.Mode && r.Dir == s.like.Dir && reflect.DeepEqual(r.Image, s.like.Image) {
			return s.spares
		}
	}
	return nil
}

// A spare is a sandbox on offer: an ownedLease that has booted, and that nothing
// watches yet. Whoever receives one says whether they took it.
type spare struct {
	*ownedLease
	taken chan bool
}

// startSpare leaves the pool busy until the spare is taken or discarded.
func (p *Pool) startSpare(ctx context.Context, like Request) (spare, error) {
	t, err := p.startLease(ctx,
		func(ctx context.Context) (*ownedLease, error) { return p.admit(ctx, &like, true) },
		func(t *ownedLease, ctx context.Context) error {
			if err := t.boot(ctx, like); err != nil {
				return err
			}
			return t.claim.Save(ctx, t.lease.Info(), nil)
		})
	return spare{t, make(chan bool)}, err
}

// stock keeps one spare on the shelf until the pool is closed.
func (p *Pool) stock(shelf chan<- spare, s spare, like Request) {
	for {
		s.offer(shelf)
		pauses := backoff.New(headStart, maxPause)
		for {
			if pauses.Wait(p.life) != nil {
				return
			}
			var err error
			if s, err = p.startSpare(p.life, like); err == nil {
				break
			} else if p.life.Err() == nil {
				p.warn(fmt.Errorf("refill the warm pool: %w", err))
			}
		}
	}
}

// offer returns when the spare has been taken, or else discarded.
func (s spare) offer(shelf chan<- spare) {
	lost := s.lease.session.Load().Done()
	for {
		select {
		case shelf <- s:
			if !<-s.taken {
				continue
			}
			s.pool.leave(nil)
			return
		case <-lost:
		case <-s.deadline.timer.C:
		case <-s.pool.life.Done():
		}
		s.lease.end(ErrReleased)
		s.run()
		return
	}
}

// leaseSpare returns nil if it has no spare for the request or fails with one.
// A new sandbox then does as well, or fails with the error that counts.
func (p *Pool) leaseSpare(ctx context.Context, request Request) *Lease {
	shelf := p.shelfFor(request)
	if shelf == nil {
		return nil
	}
	lease, _ := p.startAndWatch(ctx,
		func(ctx context.Context) (*ownedLease, error) {
			select {
			case s := <-shelf:
				err := s.assign(ctx, request)
				s.taken <- err == nil
				return s.ownedLease, err
			default:
				return nil, errors.New("the shelf is empty")
			}
		},
		func(t *ownedLease, ctx context.Context) error {
			return t.connect(ctx, request.Network, t.lease.session.Load())
		})
	return lease
}

// assign makes the spare's record that of the request, if the quota has room now.
func (s spare) assign(ctx context.Context, request Request) error {
	info := s.lease.Info()
	info.Task, info.Auxiliary = s.pool.secrets.String(request.Task), false
	if err := s.pool.reserve(ctx, s.claim, &info, request.Duration, false); err != nil {
		return err
	}
	s.deadline.mu.Lock()
	defer s.deadline.mu.Unlock()
	s.deadline.length = request.Duration
	s.reschedule(info)
	return nil
}
