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
	// readsPerTurn is how many times the clock may be read before that counts as spinning.
	readsPerTurn = 2000
	// maxSpins is how many times in a row a thread may poll without waiting.
	maxSpins = 2000
	// spinsPerPause is how many times it may poll in each millisecond after that.
	spinsPerPause = 20
	// spinsPerYield is how many times it may poll before the others get a turn.
	spinsPerYield = 50
	// spinsPerExhaustion is how many spins it counts as to use up readsPerTurn.
	spinsPerExhaustion = 250

	// maxCalls is how many trapped calls all threads together may make in one instant.
	maxCalls = 150_000
	// callsPerPause is how many each may make after that, in each millisecond.
	callsPerPause = 50
)

// A pace counts what a thread has done without letting time pass.
type pace struct {
	spins, calls int
	// owed is how long its current burst of drawing should have taken, and drew is when it last
	// drew.
	owed, drew time.Duration
}

// work is what all threads have done since they were last all waiting voluntarily.
type work struct {
	calls    int
	notified bool // the user has been told which program makes so many calls
	// computed is the processor time that inspect has seen threads use.
	computed time.Duration
}

// newInstant starts the counts again as the clock moves.
func (s *scheduler) newInstant() {
	paused := false
	for _, t := range s.threads {
		t.pace.calls, paused = 0, paused || t.parked() && t.wait.imposed
	}
	if !paused || s.work.calls <= maxCalls {
		s.work.calls, s.work.notified = 0, false
	}
	if !paused || s.work.computed < maxComputing {
		s.work.computed = 0
	}
}

// pause parks a thread for a time, and then calls next unless that is nil.
func (t *thread) pause(length time.Duration, next func()) {
	t.park(&wait{deadline: t.s.now + length, imposed: true, ignoreSignals: true, onReady: next, onTimeout: next})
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

// countRead counts a system call that has read the clock as spinning.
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
		t.s.work.calls++
	}
	if t.s.work.calls <= maxCalls || t.pace.calls <= callsPerPause {
		handle(t)
		return
	}
	if !t.s.work.notified {
		t.s.work.notified = true
		t.s.notify(fmt.Sprintf("%s works without resting, so it is made to pause for 1 ms after every %d system calls", t.name(), callsPerPause))
	}
	t.pause(time.Millisecond, func() { handle(t) })
}
