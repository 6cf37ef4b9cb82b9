package gateway

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
)

// An entrance is the listener by which clients are handed to an HTTP server.
type entrance struct {
	life    context.Context
	clients chan net.Conn
}

type clientKey struct{}

// openEntrance has server forward requests until the gateway ends.
func (g *Gateway) openEntrance(server *http.Server) *entrance {
	server.Handler, server.DisableGeneralOptionsHandler = http.HandlerFunc(g.serveRequest), true
	server.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		return context.WithValue(ctx, clientKey{}, clientOf(c))
	}
	e := &entrance{g.life, make(chan net.Conn)}
	go server.Serve(e) //nolint:errcheck // it ends with the gateway
	context.AfterFunc(g.life, func() { server.Close() })
	return e
}

// serve has the server answer requests on conn, which is a client or TLS over
// one, and returns when it has done with them.
func (e *entrance) serve(ctx context.Context, conn net.Conn) {
	ctx, done := context.WithCancel(ctx)
	defer done()
	clientOf(conn).closed = done
	select {
	case e.clients <- conn:
		<-ctx.Done()
	case <-e.life.Done():
	}
}

func (e *entrance) Accept() (net.Conn, error) {
	select {
	case c := <-e.clients:
		return c, nil
	case <-e.life.Done():
		return nil, net.ErrClosed
	}
}

func (e *entrance) Close() error   { return nil }
func (e *entrance) Addr() net.Addr { return &net.UnixAddr{Net: "wire"} }

func clientOf(c net.Conn) *client {
	if secure, ok := c.(*tls.Conn); ok {
		c = secure.NetConn()
	}
	return c.(*client)
}
