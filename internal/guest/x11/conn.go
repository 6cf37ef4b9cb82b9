// Package x11 implements the small part of the X protocol that the guest needs, for a server
// that it cannot trust: the X server is part of the workload.
//
// General-purpose bindings allocate whatever a reply announces, index it unchecked and wait
// for it for ever. Here every reply is bounded, reading past its end yields zeros, and every
// wait ends.
package x11

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

const (
	maxReply     = 256 << 10
	replyTimeout = 30 * time.Second // for one answer
)

// ErrClosed means that the connection to the server is gone.
var ErrClosed = errors.New("the X server has gone")

// An Error is the server's refusal of a request, as for a window that has gone.
type Error struct{ Code, Major, Minor byte }

func (e Error) Error() string {
	return fmt.Sprintf("the X server refused request %d.%d with error %d", e.Major, e.Minor, e.Code)
}

// A Conn is a connection to an X server. It is safe for concurrent use.
type Conn struct {
	setup

	conn   net.Conn
	closed chan struct{}

	writing  sync.Mutex
	sequence uint16 // of the last request written

	mu      sync.Mutex
	waiting []*exchange // oldest first
}

// An exchange is a batch of requests in flight. Only the last request has a reply.
type exchange struct {
	last  uint16
	done  chan struct{}
	reply packet
	err   error
}

// Open takes over conn. It calls notify, which must not block, with each event.
func Open(ctx context.Context, conn net.Conn, notify func(Event)) (*Conn, error) {
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	c := &Conn{conn: conn, closed: make(chan struct{})}
	err := c.handshake()
	if err == nil {
		go c.read(notify)
		err = c.initExtensions(ctx)
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("connect to the X server: %w", err)
	}
	return c, nil
}

// Close ends the connection and fails the calls in flight.
func (c *Conn) Close() error { return c.conn.Close() }

// Done is closed when the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.closed }

// Do sends the batch, empties it, and waits until the server has carried it out.
func (c *Conn) Do(ctx context.Context, b *Batch) error {
	const getInputFocus = 43 // the cheapest request that has a reply
	_, err := c.roundTrip(ctx, b.add(getInputFocus, 0))
	return err
}

// roundTrip sends a batch and returns the reply to its last request.
func (c *Conn) roundTrip(ctx context.Context, b *Batch) (packet, error) {
	e := c.send(b)
	timeout := time.NewTimer(replyTimeout)
	defer timeout.Stop()
	select {
	case <-e.done:
		return e.reply, e.err
	case <-c.closed:
		return nil, ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-timeout.C:
		return nil, fmt.Errorf("the X server has not answered for %s", replyTimeout)
	}
}

func (c *Conn) send(b *Batch) *exchange {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.sequence += b.count
	e := &exchange{last: c.sequence, done: make(chan struct{})}
	c.mu.Lock()
	c.waiting = append(c.waiting, e)
	c.mu.Unlock()
	_ = c.conn.SetWriteDeadline(time.Now().Add(replyTimeout))
	if _, err := c.conn.Write(b.data); err != nil {
		c.conn.Close()
	}
	b.data, b.count = b.data[:0], 0
	return e
}

// read dispatches replies, errors and events. It closes the connection at the first protocol
// violation.
func (c *Conn) read(notify func(Event)) {
	const errorCode, replyCode = 0, 1
	defer close(c.closed)
	defer c.conn.Close()
	for r := bufio.NewReader(c.conn); ; {
		p := make(packet, 32)
		if _, err := io.ReadFull(r, p); err != nil {
			return
		}
		switch p[0] {
		case errorCode:
			if !c.deliver(p, Error{Code: p[1], Major: p[10], Minor: p[8]}) {
				return
			}
		case replyCode:
			if p.u32(4) > maxReply/4 {
				return
			}
			p = append(p, make(packet, 4*p.u32(4))...)
			if _, err := io.ReadFull(r, p[32:]); err != nil || !c.deliver(p, nil) {
				return
			}
		default:
			notify(Event{p})
		}
	}
}

// deliver gives a reply or an error to the oldest exchange. It reports false if the packet
// cannot belong to it.
func (c *Conn) deliver(p packet, refusal error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.waiting) == 0 {
		return false
	}
	e := c.waiting[0]
	e.err = cmp.Or(e.err, refusal)
	if uint16(p.u16(2)) != e.last {
		return refusal != nil
	}
	e.reply, c.waiting = p, c.waiting[1:]
	close(e.done)
	return true
}
