// Package mux carries many byte streams over one, in bounded memory whatever the peer does. It
// imports nothing of the project.
//
// A stream's window is how many bytes its peer may send that its reader has not yet read. It
// starts small, and grows by borrowing from a budget of the session, so a stalled stream holds
// up only its own sender. That is why this is not yamux or SSH, whose streams each start with
// 256 KiB or more, and whose resets wait for the peer to read.
package mux

import (
	"errors"
	"io"
	"sync"
	"time"
)

// A frame is its kind, a stream's number and a count, both big-endian and of 32 bits.
const (
	kindOpen    = iota + 1 // the count is the opener's window
	kindData               // that many bytes follow
	kindBlocked            // as kindData, from a sender that has now used up the window
	kindGrant              // that many more bytes may be sent
	kindEnd                // no more bytes follow
	kindReset              // the stream is abandoned; unless kindEnd came before, its data is discarded
	kindRecall             // for the whole session: asks the peer to give back windows that it is not using
	kindYield              // that many bytes fewer will be sent

	headerSize = 9
)

// The ways in which a stream fails.
var (
	ErrClosed = errors.New("the session is closed")
	ErrReset  = errors.New("stream reset")
	errEnded  = errors.New("the stream is closed for writing")
)

// A Session is one end of a connection. It closes if the peer breaks the protocol.
type Session struct {
	conn    io.ReadWriteCloser
	done    chan struct{}
	closing sync.Once

	mu        sync.Mutex // guards the streams too
	closed    bool
	streams   map[uint32]*Stream // that neither end has reset
	next      uint32             // the last id used; one end uses odd ids and the other even
	peerSlots int                // how many more streams the peer may open
	offered   []*Stream          // opened by the peer, and not yet accepted
	arrival   sync.Cond          // signalled when offered grows
	lent      [2]int             // bytes lent to the windows of even and of odd streams
	recalled  time.Time

	out    *[]byte   // frames to be sent, or nil
	queued sync.Cond // signalled when out becomes non-nil
	ready  []*Stream // the streams whose writers wait only for room in out
}

// Start takes over conn. Exactly one of the two ends must pass true for first. streams is how
// many streams the peer may have opened that this end has not reset; more are refused.
func Start(conn io.ReadWriteCloser, first bool, streams int) *Session {
	s := &Session{conn: conn, done: make(chan struct{}), streams: map[uint32]*Stream{}, peerSlots: streams}
	if s.arrival.L, s.queued.L = &s.mu, &s.mu; first {
		s.next = 1
	}
	go s.receive()
	go s.send()
	return s
}

// Done is closed when the session has ended.
func (s *Session) Done() <-chan struct{} { return s.done }

// Close ends the session. A stream can still be read only if all its data had arrived.
func (s *Session) Close() {
	s.closing.Do(func() {
		s.mu.Lock()
		s.closed = true
		close(s.done)
		for _, t := range s.streams {
			t.cut(ErrClosed)
		}
		s.out, s.ready, s.offered = nil, nil, nil
		s.arrival.Broadcast()
		s.queued.Broadcast()
		s.mu.Unlock()
		s.conn.Close()
	})
}

// Open returns a new stream, which the peer learns of with its first bytes. The
// caller must reset it.
func (s *Session) Open() (*Stream, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, ErrClosed
	}
	for s.next += 2; s.streams[s.next] != nil; { // the numbers wrap around
		s.next += 2
	}
	t := s.add(s.next, MinWindow)
	t.unannounced = true
	return t, nil
}

// Accept returns the peer's next stream. The caller must reset it.
func (s *Session) Accept() (*Stream, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.offered) == 0 {
		if s.closed {
			return nil, ErrClosed
		}
		s.arrival.Wait()
	}
	return shift(&s.offered), nil
}

func (s *Session) add(id uint32, credit int) *Stream {
	t := &Stream{session: s, id: id, credit: credit, window: MinWindow, expected: MinWindow}
	t.readable.L, t.writable.L = &s.mu, &s.mu
	s.streams[id] = t
	return t
}

func (s *Session) isOwn(id uint32) bool { return id%2 == s.next%2 }

func shift(queue *[]*Stream) *Stream {
	t := (*queue)[0]
	(*queue)[0], *queue = nil, (*queue)[1:]
	return t
}
