//go:build integration && linux

package soak

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
)

// abreast is how many lease cycles run at once.
const abreast = 4

// A cycler takes leases, uses them and releases them.
type cycler struct {
	*world
	acquire func(context.Context, agentbox.Request) (*agentbox.Lease, error)
	leases  atomic.Int64
}

// batch runs cycles side by side, and returns the errors of those that failed.
func (c *cycler) batch() []error {
	errs := make([]error, abreast)
	var cycles sync.WaitGroup
	for i := range errs {
		note := c.word()
		cycles.Go(func() { errs[i] = c.cycle(note) })
	}
	cycles.Wait()
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}

// cycle may fail under a fault, but may neither hang nor be given a wrong answer.
func (c *cycler) cycle(note string) (err error) {
	ctx, cancel := context.WithTimeout(c.Context(), waitLimit)
	defer cancel()
	defer func() {
		if ctx.Err() != nil {
			c.Errorf("a cycle hung: %v", err)
		}
	}()
	lease, err := c.acquire(ctx, agentbox.Request{})
	if err != nil {
		return err
	}
	c.leases.Add(1)
	defer func() { err = errors.Join(err, lease.Release(ctx)) }()
	if err := lease.Runner().WriteFile(ctx, "note", []byte(note), 0o600); err != nil {
		return err
	}
	// It leaves a process behind, for the release to end.
	out, err := lease.Runner().Output(ctx, "sh", "-c", `sleep 1000 & exec cat note`)
	if err == nil && string(out) != note {
		c.Errorf("wrote %q, and read %q", note, out)
	}
	return err
}

// A bladed provider's streams can be cut.
type bladed struct {
	agentbox.Provider
	blade *blade
}

func (p bladed) Create(ctx context.Context, spec agentbox.Spec) (agentbox.Sandbox, error) {
	made, err := p.Provider.Create(ctx, spec)
	if err == nil {
		made.Stream = cuttable{made.Stream, p.blade}
	}
	return made, err
}

func TestOnePoolGoesThroughManyLeases(t *testing.T) {
	w := newWorld(t)
	var (
		blade blade
		pool  *agentbox.Pool
		held  census
		c     = cycler{world: w}
	)
	batch := func(f fault) {
		w.during("leases", f, func() error {
			failed := c.batch()
			if len(failed) > 1 && !f.wide {
				t.Fatalf("one sandbox was struck, and %d failed: %v", len(failed), failed)
			}
			return errors.Join(failed...)
		})
		blade.sheathe()
		w.freeDisk()
	}
	round := func(f fault) {
		if pool == nil {
			pool = testenv.Pool(t, agentbox.Config{Home: w.home, Provider: bladed{w.provider(), &blade}})
			c.acquire = pool.Acquire
			batch(fault{})
			held = takeCensus(descriptors(os.Getpid()), goroutines)
		}
		batch(f)
	}
	faults := []fault{killGuest, blade.cutting(), w.fillDisk(), w.useUpInodes()}
	w.soak(size(10, 300), slices.Clone(faults), round, func() {
		for len(w.hits) > 0 && c.leases.Load() < int64(size(300, 10_000)) {
			batch(faults[w.rand.IntN(2)])
		}
		w.eventually(held.leaks)
		w.eventually(func() error {
			if leases, err := pool.Leases(t.Context()); err != nil || len(leases) > 0 {
				return errors.Join(err, fmt.Errorf("leases are still on record: %v", leases))
			}
			return nil
		})
		w.check(pool.Close())
		pool = nil
	})
	t.Logf("leases: %d", c.leases.Load())
}
