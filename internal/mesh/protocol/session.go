package protocol

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/libp2p/go-yamux/v5"

	"github.com/agentbox/agentbox/internal/mesh"
)

// The most streams that a node may have open, and may be given.
const (
	maxFromNode = 256
	maxToNode   = 4096
)

// HandshakeTimeout is how long each end waits for the other before a session starts.
const HandshakeTimeout = 30 * time.Second

// Conn makes a byte stream of ws, for the handshake and then for a Session.
func Conn(ws *websocket.Conn) net.Conn {
	return socket{websocket.NetConn(context.Background(), ws, websocket.MessageBinary), ws}
}

type socket struct {
	net.Conn
	ws *websocket.Conn
}

// Close skips the closing handshake, which would wait for a dead peer.
func (s socket) Close() error {
	err := s.ws.CloseNow()
	s.Conn.Close()
	return err
}

// A Session is one end of a node's connection. It ends by itself within a minute
// of the other end falling silent.
type Session struct{ mux *yamux.Session }

// A Stream is one operation.
type Stream = yamux.Stream

// NodeEnd starts the node's end of a session. It takes over conn.
func NodeEnd(conn net.Conn) *Session { return start(conn, yamux.Client, maxToNode) }

// ControlEnd starts the control plane's end of a session. It takes over conn.
func ControlEnd(conn net.Conn) *Session { return start(conn, yamux.Server, maxFromNode) }

func start(conn net.Conn, end func(net.Conn, *yamux.Config, func() (yamux.MemoryManager, error)) (*yamux.Session, error), incoming uint32) *Session {
	config := yamux.DefaultConfig()
	config.LogOutput = io.Discard
	config.MaxIncomingStreams = incoming
	config.MaxStreamWindowSize = 1 << 20
	config.ConnectionWriteTimeout = 20 * time.Second
	config.MeasureRTTInterval = time.Hour // the keep-alive already sends pings
	config.ReadBufSize = 0                // the WebSocket has a buffer
	mux, err := end(conn, config, nil)
	if err != nil {
		panic(err) // only the constant settings above can be at fault
	}
	return &Session{mux}
}

// Close ends the session and its streams.
func (s *Session) Close() { s.mux.Close() }

// Closed reports whether the session has ended.
func (s *Session) Closed() bool { return s.mux.IsClosed() }

// Open starts an operation. The caller must close the stream.
func (s *Session) Open(ctx context.Context, request Request) (*Stream, error) {
	stream, err := s.mux.OpenStream(ctx)
	if err != nil {
		return nil, err
	}
	if err := Send(stream, request); err != nil {
		Cut(stream, err)
		return nil, err
	}
	return stream, nil
}

// Do makes a request that has one reply, first sending body unless it is nil.
func (s *Session) Do(ctx context.Context, request Request, body, reply any) error {
	stream, err := s.Open(ctx, request)
	if err != nil {
		return err
	}
	defer stream.Close()
	defer CutWhenDone(ctx, stream)()
	if body != nil {
		if err := Send(stream, body); err != nil {
			return err
		}
	}
	return Receive(stream, MaxReply, reply)
}

// A Handler serves one stream. The error it returns is sent as a refusal.
type Handler func(context.Context, Request, *Stream) error

// Serve answers requests until the session or ctx ends, and every handler has
// returned. The handlers' context ends with either.
func (s *Session) Serve(ctx context.Context, handle Handler) {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	defer s.Close()
	defer context.AfterFunc(ctx, s.Close)()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		stream, err := s.mux.AcceptStream()
		if err != nil {
			return
		}
		handlers.Go(func() {
			defer stream.Close()
			var request Request
			err := Receive(stream, MaxRequest, &request)
			if err == nil {
				err = handle(ctx, request, stream)
			}
			if err != nil {
				Refuse(stream, err)
			}
		})
	}
}

// A stream may be cut in the middle of a message, so the reason is sent as the code of the
// stream's reset. The multiplexer itself uses zero.
const (
	cutOther = iota + 1
	cutRevoked
	cutDenied
)

// Cut ends a stream at once, in both directions, and tells the other end why.
func Cut(stream *Stream, why error) {
	code := uint32(cutOther)
	switch mesh.CodeOf(why) {
	case mesh.Revoked:
		code = cutRevoked
	case mesh.Denied:
		code = cutDenied
	}
	_ = stream.ResetWithError(code) // it never fails
}

// CutWhenDone cuts the stream when ctx ends, unless stop is called first.
func CutWhenDone(ctx context.Context, stream *Stream) (stop func() bool) {
	return context.AfterFunc(ctx, func() { Cut(stream, context.Cause(ctx)) })
}

// explain turns the other end's Cut back into a refusal.
func explain(err error) error {
	if reset, ok := errors.AsType[*yamux.StreamError](err); ok && reset.Remote {
		switch reset.ErrorCode {
		case cutRevoked:
			return mesh.Errorf(mesh.Revoked, "the call was cut, and may have run: this node was revoked")
		case cutDenied:
			return mesh.Errorf(mesh.Denied, "the call was cut, and may have run: the mesh no longer allows it")
		}
	}
	return err
}
