// Package sniff finds the host names in what a client sends through a tunnel: the TLS server
// name, and the Host of each plain HTTP request. It changes no byte, and never delays bytes
// whose answer the client could be waiting for.
package sniff

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
)

const (
	maxLine = 32 << 10  // of a request line
	maxHeld = 256 << 10 // of a request's header or a TLS hello
)

// ErrMalformed marks a stream that is TLS or HTTP, but whose names cannot be read.
var ErrMalformed = errors.New("its host name cannot be read")

var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, maxLine) }}

// IsTLS reports whether a stream that starts with these bytes could be TLS.
func IsTLS(start []byte) bool {
	return len(start) > 0 && start[0] == 0x16 && (len(start) == 1 || start[1] == 3)
}

// A Meter is a source that is told where each HTTP/1 head begins and ends.
type Meter interface {
	BeginHead(read int)
	EndHead()
}

// Copy copies src to dst for as long as host names may appear in it. It passes each name to
// check before dst gets the message that holds it. After a nil result the caller copies the
// rest, if any. An error is one from check, ErrMalformed, or a failure to copy.
func Copy(dst io.Writer, src io.Reader, check func(name string) error) error {
	l := &delayedCopy{dst: dst, src: src}
	s := stream{copier: l, r: readers.Get().(*bufio.Reader)}
	s.r.Reset(l)
	defer readers.Put(s.r)
	defer s.r.Reset(nil)
	var refusal error
	s.check = func(name string) error {
		if name != "" {
			refusal = check(name)
		}
		return refusal
	}
	switch err := s.scan(); {
	case refusal != nil:
		return refusal
	case l.err != nil && !errors.Is(l.err, io.EOF):
		return l.err
	case err != nil && (l.err == nil || l.hold):
		return fmt.Errorf("%w: %.100s", ErrMalformed, err.Error())
	}
	return l.flush()
}

// A delayedCopy is a reader that also writes what it has read to dst, but only at the next
// Read. By then the parser has found no fault with those bytes.
type delayedCopy struct {
	dst  io.Writer
	src  io.Reader
	hold bool // write nothing while a message with a name is incomplete
	held []byte
	err  error
}

func (l *delayedCopy) Read(p []byte) (n int, err error) {
	if l.hold && len(l.held) > maxHeld {
		return 0, fmt.Errorf("a header is longer than %d bytes", maxHeld)
	}
	if l.err == nil && !l.hold {
		l.err = l.flush()
	}
	if l.err == nil {
		n, l.err = l.src.Read(p)
		l.held = append(l.held, p[:n]...)
	}
	return n, l.err
}

func (l *delayedCopy) flush() (err error) {
	if len(l.held) > 0 {
		_, err = l.dst.Write(l.held)
		l.held = l.held[:0]
	}
	return err
}

type stream struct {
	copier *delayedCopy
	r      *bufio.Reader
	check  func(string) error
}

func (s stream) scan() error {
	for mustBeHTTP := false; ; {
		start, err := s.r.Peek(1)
		if IsTLS(start) {
			start, err = s.r.Peek(2)
		}
		if err != nil {
			return err
		}
		if IsTLS(start) {
			return s.hello()
		}
		switch isHTTP, err := s.peekRequestLine(); {
		case err != nil:
			return err
		case !isHTTP && mustBeHTTP:
			return errors.New("something else follows an HTTP request")
		case !isHTTP:
			return nil
		}
		upgrades, err := s.request()
		if err != nil {
			return err
		}
		mustBeHTTP = !upgrades
	}
}

// hello has crypto/tls read the client's first message, and stops it there.
func (s stream) hello() error {
	s.copier.hold = true
	var name *string
	err := tls.Server(readOnly{r: s.r}, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		name = &hello.ServerName
		return nil, io.EOF
	}}).Handshake()
	if name == nil {
		return err
	}
	return s.check(*name)
}

type readOnly struct {
	net.Conn
	r io.Reader
}

func (c readOnly) Read(p []byte) (int, error)  { return c.r.Read(p) }
func (c readOnly) Write(p []byte) (int, error) { return len(p), nil }
