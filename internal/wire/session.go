// Package wire is the protocol between the host and the guest: many calls at once, in both
// directions, over one byte stream.
//
// A call is a [mux.Stream] of frames. It starts with the name of an operation and a request;
// what follows depends on the operation, and is described beside its messages. Neither end
// trusts the other: frames, open calls and buffered bytes are all bounded.
package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/agentbox/agentbox/internal/wire/mux"
)

const (
	maxCalls = 4096 // how many calls the end nearer the user may have open

	// MaxGuestCalls is how many calls the other end may have open: its connections, and some
	// lookups.
	MaxGuestCalls = 2048 + 256
	// MaxGuestRequest is the size limit of a frame in those calls. It is small because each call
	// may buffer one.
	MaxGuestRequest = 4 << 10
)

// ErrClosed means that the stream to the other end is gone.
var ErrClosed = errors.New("the connection to the sandbox is closed")

// An Op names an operation.
type Op string

// A Handler serves one call, whose first message is the request. The error it
// returns is sent to the caller. Its context ends with the session.
type Handler func(context.Context, *Call) error

// Handlers are the operations that one end serves. The handler of the empty Op,
// if any, gets those that are not listed.
type Handlers map[Op]Handler

// A Session is one end of a stream.
type Session struct {
	mux        *mux.Session
	maxRequest int     // bytes in a frame of a call that the peer opened
	buffers    Buffers // of forwarded calls

	muted     atomic.Bool
	stopping  context.Context // its cause is what the peer announced
	setReason context.CancelCauseFunc
}

func newSession(streams *mux.Session, maxRequest int) *Session {
	s := &Session{mux: streams, maxRequest: maxRequest}
	s.stopping, s.setReason = context.WithCancelCause(context.Background())
	return s
}

// Client starts the end of conn that is nearer the user. It takes over conn.
// The other end may ask it only for small things.
func Client(conn io.ReadWriteCloser) *Session {
	return newSession(mux.Start(conn, true, MaxGuestCalls), MaxGuestRequest)
}

// Server starts the end of conn that is nearer the sandbox. It takes over conn.
func Server(conn io.ReadWriteCloser) *Session {
	return newSession(mux.Start(conn, false, maxCalls), MaxFrame)
}

// Close ends the session and fails the calls in flight.
func (s *Session) Close() error { s.mux.Close(); return nil }

// Done is closed when the session has ended.
func (s *Session) Done() <-chan struct{} { return s.mux.Done() }

// Open starts a call, which is aborted when ctx ends. The caller must close it.
func (s *Session) Open(ctx context.Context, op Op, request any) (*Call, error) {
	opening, err := appendMessage(appendFrame(nil, kindOp, []byte(op)), kindMessage, request)
	if err != nil {
		return nil, err
	}
	c, err := s.open(ctx, op)
	if err != nil {
		return nil, err
	}
	if err := c.write(opening); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (s *Session) open(ctx context.Context, op Op) (*Call, error) {
	stream, err := s.mux.Open()
	if err != nil {
		return nil, s.explain(ctx, err)
	}
	if ctx.Err() != nil {
		stream.Reset()
		return nil, context.Cause(ctx)
	}
	return s.newCall(ctx, op, stream, MaxFrame), nil
}

// Do makes a call that has one reply. A nil reply discards it.
func (s *Session) Do(ctx context.Context, op Op, request, reply any) error {
	c, err := s.Open(ctx, op, request)
	if err != nil {
		return err
	}
	defer c.Close()
	return c.Receive(reply)
}

// Serve answers calls until the session ends and every handler has returned.
func (s *Session) Serve(handlers Handlers) {
	var calls sync.WaitGroup
	defer calls.Wait()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	for {
		stream, err := s.mux.Accept()
		if err != nil {
			return
		}
		c := s.newCall(context.Background(), "", stream, s.maxRequest)
		calls.Go(func() {
			defer c.Close()
			if err := c.dispatch(ctx, handlers); err != nil {
				c.Fail(err)
			}
		})
	}
}

func (c *Call) dispatch(ctx context.Context, handlers Handlers) error {
	kind, name, err := c.ReadFrame()
	if err != nil {
		return err
	}
	if kind != kindOp {
		return unexpected(kind)
	}
	c.Op = Op(name)
	handler := handlers[c.Op]
	if handler == nil {
		handler = handlers[""]
	}
	if handler == nil && c.Op == opStopping {
		return c.session.noteReason(c)
	} else if handler == nil {
		return fmt.Errorf("operation %.40q: %w", c.Op, errors.ErrUnsupported)
	}
	return handler(ctx, c)
}

// Unary makes a Handler for an operation that has one reply. The function's
// context also ends when the caller gives up.
func Unary[Request, Reply any](serve func(context.Context, Request) (Reply, error)) Handler {
	return func(ctx context.Context, c *Call) error {
		var request Request
		if err := c.Receive(&request); err != nil {
			return err
		}
		reply, err := serve(c.Watch(ctx), request)
		if err != nil {
			return err
		}
		return c.Send(reply)
	}
}

// Forward is a Handler that passes a call on to the other end of s, unread.
func (s *Session) Forward(ctx context.Context, c *Call) error {
	onward, err := s.open(ctx, c.Op)
	if err != nil {
		return err
	}
	defer onward.Close()
	if err := onward.WriteFrame(kindOp, []byte(c.Op)); err != nil {
		return err
	}
	var both sync.WaitGroup
	both.Go(func() { s.buffers.Copy(onward.Conn(), c.Conn()) })
	s.buffers.Copy(c.Conn(), reasonRelay{onward.Conn(), s, c.session})
	both.Wait()
	return nil
}

// explain replaces the multiplexer's errors with their cause.
func (s *Session) explain(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case s.Reason() != nil:
		return s.Reason()
	}
	select {
	case <-s.Done():
		return ErrClosed
	default:
		return err
	}
}
