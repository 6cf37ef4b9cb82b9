package web

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
)

// A Server serves HTTP on loopback, behind Guard.
type Server struct {
	// Token is random. It may be replaced before Serve is called.
	Token string

	listener net.Listener
	ticket   atomic.Pointer[string] // the path that redirects to URL, once
}

// Listen listens on address, which is "PORT", ":PORT" or "HOST:PORT" with a
// loopback host. The empty address picks a free port.
func Listen(address string) (*Server, error) {
	full := cmp.Or(address, "0")
	if !strings.Contains(full, ":") {
		full = ":" + full
	}
	host, port, err := net.SplitHostPort(full)
	if err != nil {
		return nil, fault.Hint(fault.Inputf("listen on %q: %w", address, err), "give a port, such as 8080")
	}
	if host == "" || strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	if !isLoopback(host) {
		return nil, fault.Hint(fault.Inputf("listen on %q: not a loopback address", address),
			"to reach it from another machine, forward the port: ssh -L PORT:127.0.0.1:PORT HOST")
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, fault.Hint(fault.Input(err), "choose another port, or 0 for any free one")
	}
	return &Server{Token: rand.Text(), listener: listener}, nil
}

// Origin returns the server's address without the token: "http://127.0.0.1:PORT".
func (s *Server) Origin() string { return "http://" + s.listener.Addr().String() }

// URL returns the address for a browser. It holds the token and ends in a slash.
func (s *Server) URL() string { return s.Origin() + "/" + s.Token + "/" }

// Ticket returns an address that leads to URL once. It is safe to put on a command line, which
// other users of the machine can read. Only the newest ticket is valid.
func (s *Server) Ticket() string {
	path := "/open/" + rand.Text()
	s.ticket.Store(&path)
	return s.Origin() + path
}

// Serve answers requests with handler until ctx ends, which also ends the
// context of every request, and then closes the server and returns nil.
func (s *Server) Serve(ctx context.Context, handler http.Handler) error {
	guarded := Guard(s.Token, handler)
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if t := s.ticket.Load(); t != nil && r.URL.Path == *t && s.ticket.CompareAndSwap(t, nil) {
				http.Redirect(w, r, s.URL(), http.StatusSeeOther)
				return
			}
			guarded.ServeHTTP(w, r)
		}),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 30 * time.Second,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          log.New(io.Discard, "", 0),
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve %s: %w", s.Origin(), err)
	}
	return nil
}

// Close frees the port of a server that will not be served.
func (s *Server) Close() error { return s.listener.Close() }
