package mux

import (
	"encoding/binary"
	"slices"
	"sync"
)

const (
	maxPayload = 64 << 10  // that a stream sends in one turn
	maxWrite   = 128 << 10 // the largest write to the connection, which may send each write as one message

	// Once sendRoom bytes are queued, writers take turns. A write of at most smallWrite may use
	// as much room again, so that a command need not wait behind bulk data.
	sendRoom   = 128 << 10
	smallWrite = 4 << 10

	// Frames without a payload are queued without waiting, so a peer that provokes them and
	// never reads could make the queue grow without limit. The session is closed at maxBacklog
	// bytes.
	maxBacklog = 1 << 20
)

var outs sync.Pool // of *[]byte, so that an idle session keeps none

func (s *Session) backlog() int {
	if s.out == nil {
		return 0
	}
	return len(*s.out)
}

func (s *Session) queue(kind byte, id uint32, count int, payload []byte) {
	if s.out == nil {
		if s.out, _ = outs.Get().(*[]byte); s.out == nil {
			s.out = new([]byte)
		}
		s.queued.Signal()
	}
	header := binary.BigEndian.AppendUint32(append(*s.out, kind), id)
	*s.out = append(binary.BigEndian.AppendUint32(header, uint32(count)), payload...)
}

// send writes what is queued until the session ends.
func (s *Session) send() {
	defer s.Close()
	for out := s.nextOut(); out != nil; out = s.nextOut() {
		for piece := range slices.Chunk(*out, maxWrite) {
			if _, err := s.conn.Write(piece); err != nil {
				return
			}
		}
		*out = (*out)[:0]
		outs.Put(out)
	}
}

func (s *Session) nextOut() (out *[]byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.out == nil && !s.closed {
		s.queued.Wait()
	}
	out, s.out = s.out, nil
	s.takeTurns()
	return out
}

func (s *Session) takeTurns() {
	for len(s.ready) > 0 && s.backlog() < sendRoom {
		t := shift(&s.ready)
		if t.queuedToSend = false; t.canSend() {
			t.sendSome()
			t.enqueue()
		}
	}
}

// schedule sends as much of what is being written as can go now.
func (t *Stream) schedule() {
	if t.canSend() && len(t.unsent) <= smallWrite && t.session.backlog() < 2*sendRoom {
		t.sendSome()
	}
	t.enqueue()
	t.session.takeTurns()
}

func (t *Stream) canSend() bool { return len(t.unsent) > 0 && t.credit > 0 && t.writeErr == nil }

func (t *Stream) enqueue() {
	if t.canSend() && !t.queuedToSend {
		t.queuedToSend, t.session.ready = true, append(t.session.ready, t)
	}
}

func (t *Stream) sendSome() {
	t.announce()
	kind, n := byte(kindData), min(len(t.unsent), t.credit, maxPayload)
	if t.credit -= n; t.credit == 0 {
		kind = kindBlocked
	}
	t.session.queue(kind, t.id, n, t.unsent[:n])
	if t.unsent = t.unsent[n:]; len(t.unsent) == 0 {
		t.writable.Broadcast()
	}
}

// announce tells the peer of a stream that it does not know yet.
func (t *Stream) announce() {
	if t.unannounced {
		t.unannounced = false
		t.initialLoan()
		t.session.queue(kindOpen, t.id, t.window, nil)
	}
}
