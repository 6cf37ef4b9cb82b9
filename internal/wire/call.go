package wire

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"

	"github.com/agentbox/agentbox/internal/wire/mux"
)

// A Kind says what a frame holds. A frame is its kind, a big-endian 32-bit
// length and that many bytes.
type Kind byte

const (
	kindOp      Kind = iota + 1 // the operation's name
	kindMessage                 // JSON
	kindError                   // a JSON Error; nothing follows it

	Data   // part of a byte stream, which an empty one ends
	Stdout // output of a process
	Stderr // diagnostics of a process
)

const (
	// MaxFrame is the most that one frame, and so one message, may hold.
	MaxFrame = 4 << 20

	// maxValues limits the values in a message, since two bytes of JSON can decode to a hundred
	// bytes of memory.
	maxValues = 1 << 18

	headerSize = 5
	chunkSize  = 256 << 10 // of the frames that a byte stream is cut into
)

// A Call is one end of an operation in progress. Any goroutine may write to it,
// and one at a time may read.
type Call struct {
	Op Op

	session *Session
	stream  *mux.Stream
	ctx     context.Context
	unwatch func() bool
	limit   int // the largest frame that is read
	writing sync.Mutex
	payload []byte // reused by every read
}

func (s *Session) newCall(ctx context.Context, op Op, stream *mux.Stream, limit int) *Call {
	c := &Call{Op: op, session: s, stream: stream, ctx: ctx, limit: limit}
	c.unwatch = context.AfterFunc(ctx, c.Abort)
	return c
}

// Close ends the call. What was written is still delivered; the other end's
// further writes fail.
func (c *Call) Close() error {
	c.unwatch()
	c.waitIfMuted()
	return c.stream.Close()
}

// Abort ends the call at once, so that both ends' reads and writes fail.
func (c *Call) Abort() { c.stream.Reset() }

// Limit lowers the size limit of the frames that are read. Use it for a kind of call that may
// be open many times at once.
func (c *Call) Limit(bytes int) { c.limit = bytes }

// Watch returns a context that ends when the other end closes the call. It
// takes over reading, so use it once nothing more is expected.
func (c *Call) Watch(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_, _ = c.stream.Read(make([]byte, 1))
	}()
	return ctx
}

// Send writes v as a message.
func (c *Call) Send(v any) error {
	frame, err := appendMessage(nil, kindMessage, v)
	if err != nil {
		return err
	}
	return c.write(frame)
}

// Receive reads a message into v, or discards it if v is nil. If the other end
// failed instead, Receive returns its *Error.
func (c *Call) Receive(v any) error {
	kind, payload, err := c.ReadFrame()
	if err != nil {
		return err
	}
	return Decode(kind, payload, v)
}

// Decode reads into v a frame from ReadFrame that must be a message.
func Decode(kind Kind, payload []byte, v any) error {
	switch {
	case kind != kindMessage:
		return unexpected(kind)
	case v == nil:
		return nil
	case len(payload) > maxValues && separators(payload) >= maxValues:
		return fmt.Errorf("a message is over the limit of %d values", maxValues)
	}
	return json.Unmarshal(payload, v)
}

// separators counts the commas of a JSON text that are outside strings.
func separators(text []byte) (n int) {
	for i, quoted := 0, false; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case c == ',' && !quoted:
			n++
		}
	}
	return n
}

// Fail sends err as the call's last frame.
func (c *Call) Fail(err error) {
	if frame, err := appendMessage(nil, kindError, describe(err)); err == nil {
		_ = c.write(frame) // a caller that has gone needs no explanation
	}
}

// WriteFrame writes one frame of bytes.
func (c *Call) WriteFrame(kind Kind, payload []byte) error {
	if len(payload) <= 4096 {
		return c.write(appendFrame(nil, kind, payload))
	}
	return c.write(appendHeader(nil, kind, len(payload)), payload)
}

// ReadFrame reads the next frame, whose payload is valid until the next read.
// If the other end failed, it returns its *Error.
func (c *Call) ReadFrame() (Kind, []byte, error) {
	var header [headerSize]byte
	if err := c.readFull(header[:]); err != nil {
		return 0, nil, err
	}
	kind, size := Kind(header[0]), binary.BigEndian.Uint32(header[1:])
	if size > uint32(c.limit) {
		return 0, nil, tooLarge(int(size), c.limit)
	}
	// Allocate as the bytes arrive, since the size in the header is not trusted.
	for c.payload = c.payload[:0]; len(c.payload) < int(size); {
		have := len(c.payload)
		more := min(int(size)-have, chunkSize)
		c.payload = slices.Grow(c.payload, more)[:have+more]
		if err := c.readFull(c.payload[have:]); err != nil {
			return 0, nil, err
		}
	}
	if kind == kindError {
		return 0, nil, parseError(c.payload)
	}
	return kind, c.payload, nil
}

// A Conn is a connection that can be closed in one direction.
type Conn interface {
	net.Conn
	CloseWrite() error
}

// Conn returns the call as a plain connection, for when both ends have agreed
// that no more frames follow. Closing it closes the call.
func (c *Call) Conn() Conn { return callConn{c.stream, c} }

type callConn struct {
	*mux.Stream
	call *Call
}

func (c callConn) Close() error { return c.call.Close() }

func (c *Call) readFull(p []byte) error {
	c.waitIfMuted()
	_, err := io.ReadFull(c.stream, p)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return c.session.explain(c.ctx, err)
}

func (c *Call) write(parts ...[]byte) error {
	c.waitIfMuted()
	c.writing.Lock()
	defer c.writing.Unlock()
	for _, part := range parts {
		if _, err := c.stream.Write(part); err != nil {
			return c.session.explain(c.ctx, err)
		}
	}
	return nil
}

func appendHeader(b []byte, kind Kind, size int) []byte {
	return binary.BigEndian.AppendUint32(append(b, byte(kind)), uint32(size))
}

func appendFrame(b []byte, kind Kind, payload []byte) []byte {
	return append(appendHeader(b, kind, len(payload)), payload...)
}

func appendMessage(b []byte, kind Kind, v any) ([]byte, error) {
	payload, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	if len(payload) > MaxFrame {
		return nil, tooLarge(len(payload), MaxFrame)
	}
	return appendFrame(b, kind, payload), nil
}

func tooLarge(size, limit int) error {
	return fmt.Errorf("a message of %d bytes is over the limit of %d", size, limit)
}

func unexpected(kind Kind) error {
	return fmt.Errorf("protocol error: unexpected frame of kind %d", kind)
}
