package mux

import (
	"encoding/binary"
	"io"
)

// receive reads frames until the session ends. It never waits for a stream's reader.
func (s *Session) receive() {
	defer s.Close()
	in := input{from: s.conn, buffer: make([]byte, 4<<10)}
	for in.need(headerSize) {
		header := in.take(headerSize)
		kind, id, count := header[0], binary.BigEndian.Uint32(header[1:]), int(binary.BigEndian.Uint32(header[5:]))
		if count > maxWindow || count < 0 || !s.handle(kind, id, count) {
			return
		}
		for (kind == kindData || kind == kindBlocked) && count > 0 {
			if !in.need(1) {
				return
			}
			piece := in.take(count)
			count -= len(piece)
			s.deliver(id, piece, kind == kindBlocked && count == 0)
		}
	}
}

// handle acts on a frame's header, and reports whether the session may go on.
func (s *Session) handle(kind byte, id uint32, count int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch t := s.streams[id]; {
	case s.closed, kind < kindOpen, kind > kindYield, s.backlog() > maxBacklog:
		return false
	case kind == kindOpen:
		if t != nil || s.isOwn(id) {
			return false
		}
		s.offer(id, count)
	case kind == kindRecall:
		for _, t := range s.streams {
			t.yield()
		}
	case t != nil: // a nil stream has been reset, which the peer does not know yet
		return !t.unannounced && t.handle(kind, count)
	}
	return true
}

func (s *Session) offer(id uint32, credit int) {
	if s.peerSlots == 0 {
		s.queue(kindReset, id, 0, nil)
		return
	}
	s.peerSlots--
	s.offered = append(s.offered, s.add(id, credit))
	s.arrival.Signal()
}

func (t *Stream) handle(kind byte, count int) bool {
	switch kind {
	case kindData, kindBlocked:
		return count <= t.expected
	case kindGrant:
		t.credit += count
		t.schedule()
		return t.credit <= maxWindow
	case kindYield:
		if count > t.expected {
			return false
		}
		t.expected -= count
		t.shrink()
	case kindEnd:
		t.readErr, t.expected = io.EOF, 0
		t.shrink()
		t.readable.Broadcast()
	case kindReset:
		t.cut(ErrReset)
	}
	return true
}

func (s *Session) deliver(id uint32, piece []byte, blocked bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.streams[id]; t != nil && len(piece) <= t.expected { // otherwise the stream was reset, or opened after the header was read
		t.expected, t.blocked = t.expected-len(piece), blocked
		t.unread.write(piece, t.window)
		t.readable.Broadcast()
	}
}

// An input is a buffered reader whose buffer grows only for a peer that fills it.
type input struct {
	from           io.Reader
	buffer, unread []byte
	filled         bool
}

// need reads until n bytes, at most headerSize, are buffered, and reports whether it could.
func (in *input) need(n int) bool {
	if len(in.unread) >= n {
		return true
	}
	if in.filled && len(in.buffer) < maxWrite {
		in.buffer = make([]byte, 2*len(in.buffer))
	}
	have := copy(in.buffer, in.unread)
	more, err := io.ReadAtLeast(in.from, in.buffer[have:], n-have)
	in.unread, in.filled = in.buffer[:have+more], have+more == len(in.buffer)
	return err == nil
}

// take returns up to n bytes, which are valid until need is called.
func (in *input) take(n int) []byte {
	taken := in.unread[:min(n, len(in.unread))]
	in.unread = in.unread[len(taken):]
	return taken
}
