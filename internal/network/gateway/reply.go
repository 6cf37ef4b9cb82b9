package gateway

import (
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
)

// scrub overwrites the secrets in all parts of a reply, or closes one that it
// cannot read.
func (x *exchange) scrub(reply *http.Response) error {
	x.hidden.Header(reply.Header)
	reply.Status = x.hidden.String(reply.Status)
	if socket, ok := reply.Body.(io.ReadWriteCloser); ok && reply.StatusCode == http.StatusSwitchingProtocols {
		reply.Body = struct {
			io.Reader
			io.WriteCloser
		}{x.hidden.WebSocket(socket), socket}
		return nil
	}
	if err := decompress(reply); err != nil {
		reply.Body.Close()
		return err
	}
	original := reply.Body
	reply.Body = body{x.hidden.Reader(original), closer(func() error {
		err := original.Close()
		x.hidden.Header(reply.Trailer)
		return err
	})}
	return nil
}

// decompress makes a reply plain, as it streams.
func decompress(reply *http.Response) error {
	var open func() (io.Reader, error)
	compressed := reply.Body
	switch strings.ToLower(strings.Join(reply.Header.Values("Content-Encoding"), ",")) {
	case "", "identity":
		return nil
	case "gzip", "x-gzip":
		open = func() (io.Reader, error) { return gzip.NewReader(compressed) }
	case "deflate":
		open = func() (io.Reader, error) { return zlib.NewReader(compressed) }
	default:
		return errors.New("the reply has an encoding that was not asked for, and cannot be searched for secrets")
	}
	reply.Header.Del("Content-Encoding")
	reply.Header.Del("Content-Length")
	reply.ContentLength, reply.Body = -1, body{lateReader(sync.OnceValues(open)), compressed}
	return nil
}

// A lateReader is opened by its first read, so that a header need not wait for the body.
type lateReader func() (io.Reader, error)

func (open lateReader) Read(p []byte) (int, error) {
	r, err := open()
	if err != nil {
		return 0, err
	}
	return r.Read(p)
}

type closer func() error

func (c closer) Close() error { return c() }

// body lets a reply's body be read through filters and still be closed.
type body struct {
	io.Reader
	io.Closer
}
