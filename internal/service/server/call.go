package server

import (
	"cmp"
	"io"
	"net/http"
	"strings"

	"github.com/agentbox/agentbox"
)

// A call is a request about a lease that this replica holds.
type call struct {
	*http.Request
	w      http.ResponseWriter
	token  *Token
	lease  *Lease
	runner *agentbox.Runner // in the query's dir, as its user
}

// onLease adds a route below a lease. The pattern is the method, a space, and
// what follows the lease's ID.
func (s *Server) onLease(pattern string, doc Doc, serve func(call) error) {
	s.add(strings.Replace(pattern, " ", " /v1/leases/{id}", 1), Leases, func(w http.ResponseWriter, r *http.Request, token *Token) error {
		lease, err := s.Find(r.Context(), token, r.PathValue("id"))
		if err != nil {
			return err
		}
		c := call{r, w, token, lease, lease.Runner()}
		if dir, user := c.query("dir"), agentbox.User(c.query("user")); dir != "" || user != "" {
			c.runner = c.runner.At(dir, user)
		}
		return serve(c)
	}, doc)
}

func (c call) query(name string) string     { return c.URL.Query().Get(name) }
func (c call) path() string                 { return cmp.Or(c.query("path"), ".") }
func (c call) decode(v any) error           { return Decode(c.w, c.Request, v) }
func (c call) reply(v any, err error) error { return Reply(c.w, v, err) }

// done answers without a body, unless err is not nil.
func (c call) done(err error) error {
	if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// send answers with what produce writes. If that fails half way, the connection
// is cut, so that the part is not taken for the whole.
func (c call) send(contentType string, produce func(io.Writer) error) error {
	c.w.Header().Set("Content-Type", contentType)
	body := &trackingWriter{Writer: c.w}
	err := produce(body)
	if err != nil && body.written {
		panic(http.ErrAbortHandler)
	}
	return err
}

type trackingWriter struct {
	io.Writer
	written bool
}

func (b *trackingWriter) Write(p []byte) (int, error) {
	b.written = true
	return b.Writer.Write(p)
}
