package gateway

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
)

// A connListener is a net.Listener through which existing connections are handed to an HTTP
// server.
type connListener struct {
	life    context.Context
	clients chan net.Conn
}

type clientKey struct{}

// startServer makes server forward requests until the gateway ends, and returns its listener.
func (g *Gateway) startServer(server *http.Server) *connListener {
	server.Handler, server.DisableGeneralOptionsHandler = http.HandlerFunc(g.serveRequest), true
	server.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		return context.WithValue(ctx, clientKey{}, clientOf(c))
	}
	e := &connListener{g.life, make(chan net.Conn)}
	go server.Serve(e) //nolint:errcheck // it ends with the gateway
	context.AfterFunc(g.life, func() { server.Close() })
	return e
}

// serve makes the server answer requests on conn, which is a client or TLS over one. It
// returns when the server has closed conn.
func (e *connListener) serve(ctx context.Context, conn net.Conn) {
	ctx, done := context.WithCancel(ctx)
	defer done()
	clientOf(conn).closed = done
	select {
	case e.clients <- conn:
		<-ctx.Done()
	case <-e.life.Done():
	}
}

func (e *connListener) Accept() (net.Conn, error) {
	select {
	case c := <-e.clients:
		return c, nil
	case <-e.life.Done():
		return nil, net.ErrClosed
	}
}

func (e *connListener) Close() error   { return nil }
func (e *connListener) Addr() net.Addr { return &net.UnixAddr{Net: "wire"} }

func clientOf(c net.Conn) *client {
	if secure, ok := c.(*tls.Conn); ok {
		c = secure.NetConn()
	}
	return c.(*client)
}
