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

	// maxWaits is how often in one instant a thread may wait for another.
	maxWaits = 50_000
	// waitsPerPause is how often it may after that, in each millisecond.
	waitsPerPause = 20
)

// A pace counts what a thread has done without letting time pass.
type pace struct {
	spins, waits int
	// restless is set once maxWaits is reached, until the thread rests by its own choice.
	restless bool
	// owed is how long its burst of drawing should have taken, and drew when it last drew.
	owed, drew time.Duration
}

func (p *pace) newInstant(rested bool) {
	if p.waits = 0; rested {
		p.restless = false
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

// tooRestless counts a wait. If the thread has to pause first, it reports that,
// and again is called afterwards.
func (t *thread) tooRestless(again func()) bool {
	p := &t.pace
	if p.waits++; t.command.Server || p.waits <= maxWaits && (!p.restless || p.waits <= waitsPerPause) {
		return false
	}
	if !p.restless {
		t.s.notify(fmt.Sprintf("%s never rests, so it is made to pause for 1 ms after every %d waits", t.name(), waitsPerPause))
	}
	p.restless = true
	t.pause(time.Millisecond, again)
	return true
}
