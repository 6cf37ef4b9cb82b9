//go:build linux

package scheduler

import (
	"fmt"
	"time"
)

// A thread that never blocks would stop the clock for good, so it is made to
// pause. Each limit is a count, not a time, and so is reached at the same place
// in every run. They are high enough that loading takes no virtual time.
const (
	// readsPerTurn is how often the clock may be read before that counts as spinning.
	readsPerTurn = 2000
	// maxSpins is how often in a row a thread may look for work without waiting.
	maxSpins = 2000
	// spinsPerPause is how often it may after that, in each millisecond.
	spinsPerPause = 20
	// spinsPerYield is how often it may before the others get a turn.
	spinsPerYield = 50
	// spinsPerExhaustion is what readsPerTurn count as.
	spinsPerExhaustion = 250

	// maxCalls is how many trapped calls all threads together may make in one instant.
	maxCalls = 150_000
	// callsPerPause is how many each may make after that, in each millisecond.
	callsPerPause = 50
)

// A pace counts what a thread has done without letting time pass.
type pace struct {
	spins, calls int
	// owed is how long its burst of drawing should have taken, and drew when it last drew.
	owed, drew time.Duration
}

// An effort is what all threads have done since they last all waited by their own choice.
type effort struct {
	calls int
	named bool // the user has been told who makes so many
	// computed is the processor time that the looks at running threads have seen.
	computed time.Duration
}

// newInstant starts the counts again as the clock moves.
func (s *scheduler) newInstant() {
	paused := false
	for _, t := range s.threads {
		t.pace.calls, paused = 0, paused || t.parked() && t.wait.imposed
	}
	if !paused || s.effort.calls <= maxCalls {
		s.effort.calls, s.effort.named = 0, false
	}
	if !paused || s.effort.computed < maxComputing {
		s.effort.computed = 0
	}
}

// pause parks a thread for a time, and then calls next unless that is nil.
func (t *thread) pause(length time.Duration, next func()) {
	t.park(&wait{deadline: t.s.now + length, imposed: true, deaf: true, onReady: next, onTimeout: next})
}

// yield lets every other thread that can run go first.
func (t *thread) yield() {
	t.pause(0, nil)
	t.outcome = ready
	t.s.checkParked()
	t.s.wake(t, ready)
}

// spin counts a call that looked for work, or at the clock, and did not wait.
func (t *thread) spin(weight int) {
	if t.command.Server {
		return
	}
	p := &t.pace
	before := p.spins
	if p.spins += weight; p.spins >= maxSpins {
		p.spins = maxSpins - spinsPerPause
		t.pause(time.Millisecond, nil)
	} else if before/spinsPerYield != p.spins/spinsPerYield {
		t.yield()
	}
}

func (t *thread) schedYield() {
	t.answer(0)
	if t.spin(1); t.wait == nil {
		t.yield()
	}
}

// countRead follows a system call that has read the clock.
func (t *thread) countRead() {
	if t.s.library.Exhausted() {
		t.s.library.Allow(readsPerTurn)
		t.spin(spinsPerExhaustion)
	} else {
		t.spin(1)
	}
}

// countCall calls handle for a trapped call, after a pause if the programs never rest.
func (t *thread) countCall(handle func(*thread)) {
	if !t.command.Server {
		t.pace.calls++
		t.s.effort.calls++
	}
	if t.s.effort.calls <= maxCalls || t.pace.calls <= callsPerPause {
		handle(t)
		return
	}
	if !t.s.effort.named {
		t.s.effort.named = true
		t.s.notify(fmt.Sprintf("%s works without resting, so it is made to pause for 1 ms after every %d system calls", t.name(), callsPerPause))
	}
	t.pause(time.Millisecond, func() { handle(t) })
}
