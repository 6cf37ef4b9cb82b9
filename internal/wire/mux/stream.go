package mux

import (
	"cmp"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"
)

// A Stream is a net.Conn within a session. Only Read and Write wait for the peer.
type Stream struct {
	session     *Session
	id          uint32
	unannounced bool // the peer does not know of it yet
	released    bool // Reset has been called

	readable side
	readErr  error // returned once unread is empty
	unread   ring
	window   int
	expected int  // bytes that the peer may yet send
	blocked  bool // the peer used up the window with the last bytes in unread

	writable     side
	writeErr     error
	writing      bool
	unsent       []byte // of the write in progress
	credit       int    // bytes that the peer has room for
	queuedToSend bool   // it is in session.ready
}

// A side is the state of a stream's readers, or of its writers.
type side struct {
	sync.Cond
	timeoutErr error // set once the deadline has passed
	deadline   *time.Timer
}

func (t *Stream) Read(p []byte) (int, error) {
	t.session.mu.Lock()
	defer t.session.mu.Unlock()
	for t.unread.size == 0 && t.readErr == nil && t.readable.timeoutErr == nil {
		t.readable.Wait()
	}
	if t.readable.timeoutErr != nil || t.unread.size == 0 {
		return 0, cmp.Or(t.readable.timeoutErr, t.readErr)
	}
	n := t.unread.read(p)
	if t.readErr == nil {
		t.grant()
	} else {
		t.shrink()
	}
	return n, nil
}

// Write returns when p is queued.
func (t *Stream) Write(p []byte) (int, error) {
	t.session.mu.Lock()
	defer t.session.mu.Unlock()
	for t.writing && t.writeFailure() == nil {
		t.writable.Wait()
	}
	if err := t.writeFailure(); err != nil {
		return 0, err
	}
	t.writing, t.unsent = true, p
	for t.schedule(); len(t.unsent) > 0 && t.writeFailure() == nil; {
		t.writable.Wait()
	}
	n := len(p) - len(t.unsent)
	t.writing, t.unsent = false, nil
	t.writable.Broadcast()
	if n < len(p) {
		return n, cmp.Or(t.writeFailure(), io.ErrShortWrite)
	}
	return n, nil
}

func (t *Stream) writeFailure() error { return cmp.Or(t.writeErr, t.writable.timeoutErr) }

// CloseWrite makes the peer read io.EOF after what was written, even if a reset follows.
func (t *Stream) CloseWrite() error {
	t.session.mu.Lock()
	defer t.session.mu.Unlock()
	return t.closeWrite()
}

func (t *Stream) closeWrite() error {
	if t.writeErr != nil {
		return t.writeErr
	}
	t.announce()
	t.session.queue(kindEnd, t.id, 0, nil)
	t.writeErr = errEnded
	t.writable.Broadcast()
	return nil
}

// Close is CloseWrite and then Reset.
func (t *Stream) Close() error {
	t.session.mu.Lock()
	defer t.session.mu.Unlock()
	if !t.unannounced {
		_ = t.closeWrite() // fails only if the stream has already ended
	}
	t.reset()
	return nil
}

// Reset gives up the stream, and fails the reads and writes of both ends.
func (t *Stream) Reset() {
	t.session.mu.Lock()
	defer t.session.mu.Unlock()
	t.reset()
}

func (t *Stream) reset() {
	s := t.session
	if t.released {
		return
	}
	if t.released = true; !s.isOwn(t.id) {
		s.peerSlots++
	}
	if s.streams[t.id] == t && !t.unannounced {
		s.queue(kindReset, t.id, 0, nil)
	}
	if t.queuedToSend {
		t.queuedToSend, s.ready = false, slices.DeleteFunc(s.ready, func(other *Stream) bool { return other == t })
	}
	t.readErr = nil // so that cut discards the unread data too
	t.cut(ErrReset)
	t.readable.set(time.Time{})
	t.writable.set(time.Time{})
}

// cut detaches a stream from its peer. Unread data is kept only if the stream's end has
// arrived too.
func (t *Stream) cut(cause error) {
	if s := t.session; s.streams[t.id] == t {
		delete(s.streams, t.id)
	}
	if t.writeErr, t.expected = cause, 0; t.readErr == nil {
		t.readErr = cause
		t.unread.empty()
	}
	t.shrink()
	t.readable.Broadcast()
	t.writable.Broadcast()
}

// SetDeadline implements net.Conn, as do the methods below.
func (t *Stream) SetDeadline(at time.Time) error {
	if err := t.SetReadDeadline(at); err != nil {
		return err
	}
	return t.SetWriteDeadline(at)
}

func (t *Stream) SetReadDeadline(at time.Time) error  { return t.readable.setLocking(at) }
func (t *Stream) SetWriteDeadline(at time.Time) error { return t.writable.setLocking(at) }
func (t *Stream) LocalAddr() net.Addr                 { return &net.UnixAddr{Net: "wire"} }
func (t *Stream) RemoteAddr() net.Addr                { return t.LocalAddr() }

func (d *side) setLocking(at time.Time) error {
	d.L.Lock()
	defer d.L.Unlock()
	d.set(at)
	return nil
}

func (d *side) set(at time.Time) {
	if d.deadline != nil {
		d.deadline.Stop()
	}
	if d.timeoutErr, d.deadline = nil, nil; at.IsZero() {
		return
	}
	if time.Until(at) <= 0 {
		d.expire()
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(time.Until(at), func() {
		d.L.Lock()
		defer d.L.Unlock()
		if d.deadline == timer {
			d.expire()
		}
	})
	d.deadline = timer
}

func (d *side) expire() {
	d.timeoutErr = os.ErrDeadlineExceeded
	d.Broadcast()
}
