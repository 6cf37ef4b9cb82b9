package node

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/protocol"
	"github.com/agentbox/agentbox/internal/sys/textfile"
)

const dialTimeout = 10 * time.Second

// An httpBackend is a service that speaks plain HTTP, such as a model endpoint. It has no
// health check: each call dials it.
type httpBackend struct {
	Service
	log *slog.Logger
}

func (httpBackend) run(context.Context) {}

func (b httpBackend) offer() (protocol.Service, error) { return b.published(), nil }

func (b httpBackend) serve(ctx context.Context, request protocol.Request, stream *protocol.Stream) error {
	target, _ := url.Parse(b.TargetURL) // checked when the config was read
	bearer, err := b.bearer()
	var conn net.Conn
	if err == nil {
		conn, err = (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), target.Scheme)))
	}
	if err != nil {
		b.log.Warn("service is down", "service", b.Name, "error", err)
		return errDown()
	}
	defer conn.Close()
	if err := protocol.Send(stream, protocol.Ack{}); err != nil {
		return err
	}
	if err := protocol.Receive(stream, protocol.MaxRequest, new(protocol.Ack)); err != nil {
		return err
	}
	serveOnce(stream, func(w http.ResponseWriter, r *http.Request) {
		path, err := parseSafePath(request.Call.Path)
		if err != nil {
			mesh.Reply(w, nil, err)
			return
		}
		exchange(w, r, conn, b.log, func(p *httputil.ProxyRequest) {
			// Use the method and path that were audited, not those in the request that the caller's
			// node sent.
			path.RawQuery = p.Out.URL.RawQuery
			p.Out.Method, p.Out.URL, p.Out.Trailer = request.Call.Method, path, nil
			p.SetURL(target)
			identify(p.Out.Header, request.Caller, bearer)
		})
	})
	return nil
}

// errDown is the error for a service that is down. It reveals neither the service's address
// nor the cause.
func errDown() error { return mesh.Errorf(mesh.Unavailable, "its node cannot reach it") }

// parseSafePath parses an escaped path, and refuses one that could lead above the path of a
// target_url.
func parseSafePath(escaped string) (*url.URL, error) {
	path, err := url.PathUnescape(escaped)
	segments := strings.FieldsFunc(path, func(r rune) bool { return strings.ContainsRune(`/\;`, r) })
	if err != nil || slices.Contains(segments, "..") {
		return nil, mesh.Errorf(mesh.Invalid, "the path is malformed or has a .. in it")
	}
	return &url.URL{Path: path, RawPath: escaped}, nil
}

// bearer reads the service's own token, each time, so that it can be rotated.
func (s Service) bearer() (string, error) {
	if s.TargetAuthPath == "" {
		return "", nil
	}
	token, err := textfile.Read(s.TargetAuthPath, 64<<10)
	if err != nil {
		return "", fmt.Errorf("read target_auth_path: %w", err)
	}
	return strings.TrimSpace(string(token)), nil
}

// identify removes any X-Mesh headers that the caller sent, and sets them to what the control
// plane attests.
func identify(header http.Header, caller *protocol.Caller, bearer string) {
	for name := range header {
		// CGI and similar servers treat an underscore as a hyphen.
		if strings.HasPrefix(strings.ReplaceAll(strings.ToLower(name), "_", "-"), "x-mesh-") {
			delete(header, name)
		}
	}
	if caller != nil {
		header.Set("X-Mesh-Peer-Id", caller.Node)
		header.Set("X-Mesh-Role", caller.Role)
		header.Set("X-Mesh-Labels", caller.Labels.String())
		header.Set("X-Mesh-Credential", caller.Credential)
	}
	if bearer != "" {
		header.Set("Authorization", "Bearer "+bearer)
	}
}

// serveOnce serves a single request on conn, and returns when conn is closed.
func serveOnce(conn net.Conn, handler http.HandlerFunc) {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	server.SetKeepAlivesEnabled(false)
	closed := make(chan struct{})
	_ = server.Serve(&soleListener{conn: watchedConn{conn, sync.OnceFunc(func() { close(closed) })}, closed: closed}) // always net.ErrClosed
}

type watchedConn struct {
	net.Conn
	closed func()
}

func (c watchedConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}

type soleListener struct {
	conn     net.Conn
	accepted bool
	closed   <-chan struct{}
}

func (l *soleListener) Accept() (net.Conn, error) {
	if l.accepted {
		<-l.closed
		return nil, net.ErrClosed
	}
	l.accepted = true
	return l.conn, nil
}

func (l *soleListener) Close() error   { return nil }
func (l *soleListener) Addr() net.Addr { return l.conn.LocalAddr() }
