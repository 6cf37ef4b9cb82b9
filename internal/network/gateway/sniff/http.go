package sniff

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"net/textproto"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// A Head is the start of an HTTP/1 request. Unlike net/http's, it keeps a Host
// header that contradicts the request line.
type Head struct {
	Method, URI string
	Header      textproto.MIMEHeader
}

// ReadHead reads a request up to its body. The caller bounds r.
func ReadHead(r *bufio.Reader) (h Head, err error) {
	text := textproto.NewReader(r)
	var words []string
	for len(words) == 0 {
		line, err := text.ReadLine()
		if err != nil {
			return h, err
		}
		words = strings.Fields(line)
	}
	if len(words) != 3 {
		return h, errors.New("not an HTTP request line")
	}
	h.Method, h.URI = words[0], words[1]
	if h.Header, err = text.ReadMIMEHeader(); err != nil {
		return h, errors.New("not an HTTP header")
	}
	for name := range h.Header {
		if !httpguts.ValidHeaderFieldName(name) {
			return h, errors.New("not an HTTP header")
		}
	}
	return h, nil
}

// Names returns every HOST[:PORT] that the request claims to be for.
func (h Head) Names() []string {
	names := slices.Clone(h.Header["Host"])
	if strings.HasPrefix(h.URI, "/") || h.URI == "*" {
		return names
	}
	if u, err := url.Parse(h.URI); err == nil && u.Host != "" {
		return append(names, u.Host)
	}
	return append(names, h.URI)
}

// MayBeHTTP reports whether a lenient server could take a stream that starts with these bytes
// for HTTP.
func MayBeHTTP(start []byte) bool {
	line, _, complete := bytes.Cut(bytes.TrimLeft(start, "\r\n\t "), []byte("\n"))
	if complete {
		words := bytes.Fields(line)
		return len(words) >= 3 && bytes.HasPrefix(bytes.ToUpper(words[len(words)-1]), []byte("HTTP/"))
	}
	end := bytes.IndexFunc(line, func(r rune) bool { return !httpguts.IsTokenRune(r) })
	if end < 0 {
		return len(line) <= 32
	}
	uri := bytes.TrimLeft(line[end:], " \t")
	return len(uri) < len(line[end:]) && (len(uri) == 0 || bytes.ContainsAny(uri[:1], "/*hH") || string(line[:end]) == http.MethodConnect)
}

// peekRequestLine waits until it is clear whether a request comes next.
func (s stream) peekRequestLine() (bool, error) {
	for {
		start, _ := s.r.Peek(s.r.Buffered())
		if !MayBeHTTP(start) {
			return false, nil
		}
		if bytes.IndexByte(bytes.TrimLeft(start, "\r\n\t "), '\n') >= 0 {
			return true, nil
		}
		if _, err := s.r.Peek(len(start) + 1); errors.Is(err, bufio.ErrBufferFull) && !bytes.Contains(start[:64], []byte("/")) {
			return false, nil // text without line ends
		} else if err != nil {
			return false, err
		}
	}
}

// request reads one request, and reports whether it asks for another protocol.
func (s stream) request() (upgrades bool, err error) {
	s.copier.hold = true
	h, err := s.head()
	if err != nil {
		return false, err
	}
	for _, name := range h.Names() {
		if err := s.check(name); err != nil {
			return false, err
		}
	}
	s.copier.hold = false
	if h.Method == "PRI" {
		return false, s.frames()
	}
	return h.Header["Upgrade"] != nil || h.Method == http.MethodConnect, s.body(h.Header)
}

func (s stream) head() (Head, error) {
	if meter, ok := s.copier.src.(Meter); ok {
		meter.BeginHead(s.r.Buffered())
		defer meter.EndHead()
	}
	return ReadHead(s.r)
}

func (s stream) body(header textproto.MIMEHeader) error {
	lengths, encodings := header["Content-Length"], header["Transfer-Encoding"]
	switch {
	case len(lengths)+len(encodings) > 1:
		return errors.New("a request has two lengths")
	case len(lengths) == 1:
		length, err := strconv.ParseUint(lengths[0], 10, 62)
		if err != nil {
			return errors.New("a request's length is no number")
		}
		_, err = s.r.Discard(int(length))
		return err
	case len(encodings) == 1:
		if _, err := io.Copy(io.Discard, httputil.NewChunkedReader(s.r)); err != nil {
			return err
		}
		for { // the trailer
			if line, err := s.r.ReadSlice('\n'); err != nil || len(bytes.TrimSpace(line)) == 0 {
				return err
			}
		}
	}
	return nil
}

// frames reads unencrypted HTTP/2, as gRPC speaks it, to the stream's end.
func (s stream) frames() error {
	if _, err := s.r.Discard(len("SM\r\n\r\n")); err != nil {
		return err
	}
	framer := http2.NewFramer(io.Discard, s.r)
	framer.SetMaxReadFrameSize(1 << 20)
	framer.MaxHeaderListSize = maxHeld
	framer.ReadMetaHeaders = hpack.NewDecoder(4<<10, nil)
	framer.ReadMetaHeaders.SetAllowedMaxDynamicTableSize(64 << 10)
	for {
		frame, err := framer.ReadFrame()
		if err != nil {
			return err
		}
		headers, ok := frame.(*http2.MetaHeadersFrame)
		if !ok {
			continue
		}
		if headers.Truncated {
			return errors.New("a header is too long")
		}
		for _, field := range headers.Fields {
			if field.Name != ":authority" && field.Name != "host" {
				continue
			}
			if err := s.check(field.Value); err != nil {
				return err
			}
		}
	}
}
