package mux

import (
	"math/bits"
	"time"
)

// Windows are powers of two.
const (
	// MinWindow is what every stream may hold unread.
	MinWindow = 8 << 10
	// MaxLent is the most that all the streams opened by one end may together hold beyond
	// MinWindow.
	MaxLent = 16 << 20

	firstLoan = 256 << 10 // most replies fit, and so take no second round trip
	maxWindow = 4 << 20

	recallEvery = 100 * time.Millisecond
)

func ceilingPower(n int) int { return 1 << bits.Len(uint(n-1)) }

// lent returns the counter that t's window is charged to. The streams that each end opens have
// their own, so that one end's cannot slow down the other's.
func (t *Stream) lent() *int { return &t.session.lent[t.id%2] }

func (t *Stream) resize(window int) {
	*t.lent() += window - t.window
	t.window = window
}

// initialLoan enlarges a new stream's window, as long as little has been lent. The stream may
// turn out not to need it.
func (t *Stream) initialLoan() {
	if *t.lent() < MaxLent/4 {
		t.resize(firstLoan)
		t.expected = firstLoan
	}
}

// grant lets the peer send more, once the reader has made enough room.
func (t *Stream) grant() {
	if t.blocked && t.unread.size == 0 {
		t.blocked = false
		t.grow() // both ends are waiting, so the window is what holds them up
	}
	if room := t.window - t.expected - t.unread.size; room >= t.window/2 {
		t.expected += room
		t.session.queue(kindGrant, t.id, room, nil)
	}
}

// grow takes at most a quarter of what is left to lend, so that later streams get some.
func (t *Stream) grow() {
	wanted := min(max(2*t.window, firstLoan), maxWindow)
	window := wanted
	for window-t.window > (MaxLent-*t.lent())/4 {
		window /= 2
	}
	t.resize(window)
	if s := t.session; window < wanted && time.Since(s.recalled) > recallEvery {
		s.recalled = time.Now()
		s.queue(kindRecall, 0, 0, nil)
	}
}

// yield gives back the part of the peer's window that an idle writer has no use for.
func (t *Stream) yield() {
	if spare := t.credit - MinWindow; spare > 0 && len(t.unsent) == 0 && t.writeErr == nil {
		t.credit = MinWindow
		t.session.queue(kindYield, t.id, spare, nil)
	}
}

// shrink gives back the part of the window that is neither in use nor granted to the peer.
func (t *Stream) shrink() {
	t.resize(ceilingPower(max(MinWindow, t.expected+t.unread.size, t.unread.held())))
}
