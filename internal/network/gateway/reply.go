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

// scrub overwrites the secrets in all parts of a reply. If it cannot decode the reply, it
// closes it and fails.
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

// decompress makes a reply's body decompress as it is read.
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
	reply.ContentLength, reply.Body = -1, body{lazyReader(sync.OnceValues(open)), compressed}
	return nil
}

// A lazyReader is opened by its first read, so that the header can be sent before the body has
// arrived.
type lazyReader func() (io.Reader, error)

func (open lazyReader) Read(p []byte) (int, error) {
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
