// Package backoff waits between attempts at something for which there is no event.
package backoff

import (
	"context"
	"time"
)

// Sleep waits for d, or until ctx ends. It returns the cause if ctx has ended.
func Sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// Pauses is a series of pauses, each twice the last, up to a longest.
type Pauses struct{ first, longest, next, total time.Duration }

// New returns a series that begins with first.
func New(first, longest time.Duration) *Pauses {
	return &Pauses{first: first, longest: longest, next: first}
}

// Next returns the length of the next pause, for a caller that waits for other events too.
func (p *Pauses) Next() time.Duration {
	pause := p.next
	p.next, p.total = min(2*pause, p.longest), p.total+pause
	return pause
}

// Wait is [Sleep] for the next pause.
func (p *Pauses) Wait(ctx context.Context) error { return Sleep(ctx, p.Next()) }

// Total returns the sum of the pauses so far, by which a caller gives up.
func (p *Pauses) Total() time.Duration { return p.total }

// Reset starts the series again.
func (p *Pauses) Reset() { p.next, p.total = p.first, 0 }
