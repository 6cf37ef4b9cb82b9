package wire

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

const (
	smallBuffer, largeBuffer = 4 << 10, 64 << 10
	maxLargeBuffers          = 64
)

var largeBuffers sync.Pool // of *[largeBuffer]byte

// Buffers limits the memory that many connections use for copying. Each has a small buffer.
// One whose sender fills that gets a large buffer, if fewer than maxLargeBuffers are in use.
// The zero value is ready.
type Buffers struct{ large atomic.Int32 }

// take returns a large buffer, or nil.
func (bs *Buffers) take() *[largeBuffer]byte {
	if bs.large.Add(1) > maxLargeBuffers {
		bs.large.Add(-1)
		return nil
	}
	if b, ok := largeBuffers.Get().(*[largeBuffer]byte); ok {
		return b
	}
	return new([largeBuffer]byte)
}

func (bs *Buffers) give(b *[largeBuffer]byte) {
	if b != nil {
		largeBuffers.Put(b)
		bs.large.Add(-1)
	}
}

// Join passes bytes between a and b until both directions have ended, and then
// closes them. A half-close is passed on as one, and a failure as a reset.
func (bs *Buffers) Join(a, b Conn) {
	var both sync.WaitGroup
	both.Go(func() { bs.Copy(a, b) })
	bs.Copy(b, a)
	both.Wait()
	a.Close()
	b.Close()
}

// Join is [Buffers.Join] for connections that need no common bound.
func Join(a, b Conn) { new(Buffers).Join(a, b) }

// Copy passes bytes in one direction, as Join does in both.
func (bs *Buffers) Copy(to, from Conn) {
	var large *[largeBuffer]byte
	defer func() { bs.give(large) }()
	for small := make([]byte, smallBuffer); ; {
		buffer := small
		if large != nil {
			buffer = large[:]
		}
		n, err := from.Read(buffer)
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				return // the other direction can still deliver the receiver's last bytes
			}
		}
		switch {
		case errors.Is(err, io.EOF):
			_ = to.CloseWrite()
			return
		case err != nil:
			Reset(to)
			return
		case n < len(buffer): // the next read may block for a long time
			bs.give(large)
			large = nil
		case large == nil:
			large = bs.take()
		}
	}
}

// Reset closes c so that its peer sees a failure, and does not take the data that it has
// received to be complete.
func Reset(c net.Conn) {
	switch c := c.(type) {
	case callConn:
		c.call.Abort()
	case *net.TCPConn:
		_ = c.SetLinger(0)
	case interface{ NetConn() net.Conn }:
		Reset(c.NetConn())
	}
	c.Close()
}
