//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/agentbox/agentbox"
)

func density(b *bench) error {
	// Independent measurements.
	return errors.Join(
		b.crowd("idle shell sandboxes", 500, agentbox.Request{}, func(r *agentbox.Runner) error {
			_, err := r.Output(b.ctx, "true")
			return err
		}),
		b.crowd("desktops", 100, agentbox.Request{Image: agentbox.Image{Desktop: true}}, func(r *agentbox.Runner) error {
			desktop, err := r.Desktop(b.ctx, agentbox.DesktopOptions{NoGL: true})
			if err == nil {
				_, err = desktop.Screenshot(b.ctx)
			}
			return err
		}))
}

// crowd leases count sandboxes one after another, times each to its first use,
// and compares the last tenth with the first. All must still answer at the end.
func (b *bench) crowd(what string, count int, request agentbox.Request, use func(*agentbox.Runner) error) (err error) {
	if b.quick {
		count = 10
	}
	var leases []*agentbox.Lease
	defer func() {
		for _, lease := range leases {
			err = errors.Join(err, lease.Release(b.ctx))
		}
	}()
	if _, err := b.pool.Prepare(b.ctx, request.Image); err != nil {
		return err
	}
	var took samples
	before := treePSS(os.Getpid())
	for range count {
		began := time.Now()
		lease, err := b.pool.Acquire(b.ctx, request)
		if err == nil {
			leases = append(leases, lease)
			err = use(lease.Runner())
		}
		if err != nil {
			return fmt.Errorf("number %d of the %s: %w", len(took)+1, what, err)
		}
		took = append(took, time.Since(began))
	}
	grown := treePSS(os.Getpid()) - before
	for _, lease := range leases {
		if err := use(lease.Runner()); err != nil {
			return err
		}
	}
	first, last := took[:count/10], took[count-count/10:]
	ratio := float64(last.median()) / float64(first.median())
	fmt.Printf("| The last tenth of %d %s, in %.1f GiB PSS | %v | the first tenth: %v | %.2fx the time | within 2x | %s |\n",
		count, what, grown/1024, last, first, ratio, verdict(ratio <= 2))
	return nil
}
