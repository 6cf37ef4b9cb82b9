//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"
)

// A contender is one way of doing a job.
type contender struct {
	name string
	do   func() error
	// before and after, if not nil, go with each do and are not timed.
	before, after func() error
	// missing, if not nil, is why it cannot be measured on this machine.
	missing error
}

// A target judges our median against the peer's.
type target struct {
	text  string
	judge func(ours, peer time.Duration) (result string, met bool)
}

func timesFaster(n float64) target {
	return target{fmt.Sprintf("%vx faster", n), func(ours, peer time.Duration) (string, bool) {
		ratio := float64(peer) / float64(ours)
		return fmt.Sprintf("%.1fx faster", ratio), ratio >= n
	}}
}

func withinTimes(n float64) target {
	return target{fmt.Sprintf("within %vx", n), func(ours, peer time.Duration) (string, bool) {
		ratio := float64(ours) / float64(peer)
		return fmt.Sprintf("%.2fx the time", ratio), ratio <= n
	}}
}

func addsAtMost(d time.Duration) target {
	return target{"adds at most " + milliseconds(d), func(ours, peer time.Duration) (string, bool) {
		return "adds " + milliseconds(ours-peer), ours-peer <= d
	}}
}

// compare times ours beside peer, and prints the row.
func (b *bench) compare(figure string, rounds int, want target, ours, peer contender) error {
	if peer.missing != nil {
		fmt.Fprintf(os.Stderr, "%s: %s is missing: %v\n", figure, peer.name, peer.missing)
		samples, err := b.sample(rounds, ours)
		if err == nil {
			fmt.Printf("| %s | %v | %s: not available | | %s | unproven |\n", figure, samples[0], peer.name, want.text)
		}
		return err
	}
	samples, err := b.sample(rounds, ours, peer)
	if err != nil {
		return err
	}
	result, met := want.judge(samples[0].median(), samples[1].median())
	fmt.Printf("| %s | %v | %s: %v | %s | %s | %s |\n", figure, samples[0], peer.name, samples[1], result, want.text, verdict(met))
	return nil
}

// report prints the row of a figure that has no peer.
func (b *bench) report(figure, value, want string, met bool) {
	fmt.Printf("| %s | %s | | | %s | %s |\n", figure, value, want, verdict(met))
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "**missed**"
}

// sample times each contender once a round, in a shuffled order, after a round that warms them up.
func (b *bench) sample(rounds int, contenders ...contender) ([]samples, error) {
	if b.quick {
		rounds = min(rounds, 2)
	}
	all := make([]samples, len(contenders))
	for round := range rounds + 1 {
		for _, i := range rand.Perm(len(contenders)) {
			c := contenders[i]
			if c.before != nil {
				if err := c.before(); err != nil {
					return nil, err
				}
			}
			began := time.Now()
			err := c.do()
			if took := time.Since(began); round > 0 {
				all[i] = append(all[i], took)
			}
			if err == nil && c.after != nil {
				err = c.after()
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

type samples []time.Duration

func (s samples) quantile(q float64) time.Duration {
	return slices.Sorted(slices.Values(s))[int(q*float64(len(s)-1)+0.5)]
}

func (s samples) median() time.Duration { return s.quantile(0.5) }

func (s samples) String() string {
	return fmt.Sprintf("%s (%s)", milliseconds(s.median()), milliseconds(s.quantile(0.99)))
}

func milliseconds(d time.Duration) string {
	ms := d.Seconds() * 1000
	if ms >= 100 {
		return fmt.Sprintf("%.0f ms", ms)
	}
	return fmt.Sprintf("%.3g ms", ms)
}
