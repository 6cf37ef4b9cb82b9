//go:build linux

package main

import (
	"time"

	"github.com/agentbox/agentbox"
)

func dockerInside(b *bench) error {
	var lease *agentbox.Lease
	acquire := func() (err error) {
		lease, err = b.pool.Acquire(b.ctx, agentbox.Request{Docker: true})
		return err
	}
	run := func(args ...string) func() error {
		return func() error { _, err := lease.Runner().Output(b.ctx, args...); return err }
	}
	release := func() error { return lease.Release(b.ctx) }

	without := b.firstResult(b.pool)
	without.name = "without Docker"
	unused := contender{do: func() error { return inOrder(acquire, run("true")) }, after: release}
	if err := b.compare("`Pool.Acquire` to a first result, with Docker unused", 101, addsAtMost(3*time.Millisecond), unused, without); err != nil {
		return err
	}
	samples, err := b.sample(11, contender{before: acquire, do: run("docker", "ps"), after: release})
	if err == nil {
		b.report("The first `docker ps` in a new sandbox", samples[0].String(), "2 s", samples[0].median() <= 2*time.Second)
	}
	return err
}
