//go:build linux

package scheduler

import (
	"encoding/binary"
	"fmt"
	"slices"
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

	// maxFrames is how often in one instant a thread may draw on a window.
	maxFrames = 60
	// frameTime is what each frame takes after that.
	frameTime = time.Second / 60
)

// A pace counts what a thread has done without letting time pass.
type pace struct {
	spins, waits, frames int
	// restless and animating are set once maxWaits and maxFrames are reached,
	// until the thread rests by its own choice.
	restless, animating bool
}

func (p *pace) newInstant(rested bool) {
	if p.waits, p.frames = 0, 0; rested {
		p.restless, p.animating = false, false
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
		p.spins, p.animating = maxSpins-spinsPerPause, false // it has a pace of its own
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

// writev looks at what is sent to the X server, to pace a program that draws as fast as it can.
func (t *thread) writev() {
	if !slices.Contains(t.displays, t.intArg(0)) {
		return
	}
	var buffer [16 << 10]byte // as much as Xlib and XCB gather
	draws := false
	for _, part := range t.spans(t.arg(1), min(t.intArg(2), 4)) {
		if requests := buffer[:min(part.length, uint64(len(buffer)))]; t.read(part.address, requests) {
			draws = scanRequests(requests, t.s.windows) || draws
		}
	}
	p := &t.pace
	if !draws {
		return
	}
	if p.frames++; p.frames > maxFrames && !p.animating {
		p.animating = true
		t.s.notify(t.name() + " draws without ever resting, so it is held to 60 frames a second")
	}
	if p.animating {
		p.spins = 0
		t.pause(frameTime, nil)
	}
}

// scanRequests adds the windows that X requests make to windows, and reports
// whether any of the requests puts a picture on one.
func scanRequests(requests []byte, windows map[uint32]bool) (draws bool) {
	const (
		createWindow, copyArea, putImage = 1, 62, 72
		firstExtension, shmPutImage      = 128, 3
		maxWindows                       = 1 << 16
	)
	order := binary.LittleEndian
	for len(requests) >= 12 {
		length, fields := 4*int(order.Uint16(requests[2:])), requests[4:]
		if length == 0 { // a big request
			length, fields = 4*int(order.Uint32(fields)), fields[4:]
		}
		if length == 0 {
			break
		}
		switch major := requests[0]; {
		case major == createWindow && len(windows) < maxWindows:
			windows[order.Uint32(fields)] = true
		case major == copyArea && len(fields) >= 8:
			draws = draws || windows[order.Uint32(fields[4:])]
		case major == putImage && len(fields) >= 16: // a large one comes in bands, of which the top one counts
			draws = draws || windows[order.Uint32(fields)] && order.Uint16(fields[14:]) == 0
		case major >= firstExtension && requests[1] == shmPutImage && length == 40:
			draws = draws || windows[order.Uint32(fields)]
		}
		requests = requests[min(length, len(requests)):]
	}
	return draws
}
