// Package origin is a web server on the host's loopback, for sandboxes to be allowed or
// refused in proofs, tests and benchmarks. It has a certificate for any name.
package origin

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"

	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/network/gateway"
	"github.com/agentbox/agentbox/internal/network/gateway/ca"
)

// A Server serves one handler with and without TLS.
type Server struct {
	Port, TLSPort string

	server *http.Server
}

// Start returns a server whose certificates the gateways of an agentbox home
// trust. The caller must close it.
func Start(dirs home.Dirs, handler http.Handler) (*Server, error) {
	authority, err := ca.New("origin")
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dirs.Config, 0o700); err != nil {
		return nil, err
	}
	if err := os.WriteFile(gateway.CAFile(dirs), []byte(authority.PEM()), 0o600); err != nil {
		return nil, err
	}
	plain, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	secure, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{
		NextProtos:     []string{"h2", "http/1.1"},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) { return authority.Leaf(hello.ServerName) },
	})
	if err != nil {
		plain.Close()
		return nil, err
	}
	s := &Server{Port(plain), Port(secure), &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}}
	go s.server.Serve(plain)  //nolint:errcheck // it ends with Close
	go s.server.Serve(secure) //nolint:errcheck // likewise
	return s, nil
}

// Close ends the server and its connections.
func (s *Server) Close() { s.server.Close() }

// Port returns the port of a TCP listener.
func Port(l net.Listener) string { return fmt.Sprint(l.Addr().(*net.TCPAddr).Port) }

// Hosts returns host mappings that point the names at the host's loopback.
func Hosts(names ...string) (mappings []string) {
	for _, name := range names {
		mappings = append(mappings, name+"=127.0.0.1")
	}
	return mappings
}
