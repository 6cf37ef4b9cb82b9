package sniff

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var errOther = errors.New("another host")

// pass copies a stream in reads of that size, allowing only the name good.test.
func pass(stream string, size int) (arrived string, err error) {
	var pieces []io.Reader
	for piece := range slices.Chunk([]byte(stream), size) {
		pieces = append(pieces, bytes.NewReader(piece))
	}
	var server strings.Builder
	client := io.MultiReader(pieces...)
	err = Copy(&server, client, func(name string) error {
		if name != "good.test" {
			return errOther
		}
		return nil
	})
	if err == nil {
		_, err = io.Copy(&server, client)
	}
	return server.String(), err
}

func clientHello(name string) string {
	near, far := net.Pipe()
	defer far.Close()
	go tls.Client(near, &tls.Config{ServerName: name, InsecureSkipVerify: true}).Handshake() //nolint:errcheck // nobody answers
	hello := make([]byte, 16<<10)
	n, _ := far.Read(hello)
	return string(hello[:n])
}

const (
	good    = "GET / HTTP/1.1\r\nHost: good.test\r\n\r\n"
	evil    = "GET / HTTP/1.1\r\nHost: evil.test\r\n\r\n"
	upgrade = "GET / HTTP/1.1\r\nHost: good.test\r\nUpgrade: websocket\r\n\r\n"
	post    = "POST / HTTP/1.1\r\nHost: good.test\r\n"
)

func TestStreamsPassUnchangedHoweverTheyAreCut(t *testing.T) {
	streams := []string{
		"", "ping", "SSH-2.0-x\r\n" + evil, "GET key\r\n", "\x00\x00\x00\x08", "\x16", "say hello " + strings.Repeat("a", 2*maxLine),
		clientHello("good.test") + "more", clientHello(""), good + "\r\n" + good, "GET / HTTP/1.0\n\n", upgrade + "\x81\x00",
		post + "Content-Length: 35\r\n\r\n" + evil + good, post + "Content-Length: 99\r\n\r\nshort",
		post + "Transfer-Encoding: chunked\r\n\r\n23\r\n" + evil + "\r\n0\r\nX: y\r\n\r\n" + good,
	}
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, 3000).Draw(t, "size")
		for _, stream := range streams {
			if got, err := pass(stream, max(size, len(stream)/2000)); got != stream || err != nil {
				t.Fatalf("%.60q became %.60q, %v", stream, got, err)
			}
		}
	})
}

func TestAnotherNameNeverArrives(t *testing.T) {
	streams := []string{
		clientHello("evil.test"), evil, good + evil, upgrade + evil, upgrade + clientHello("evil.test"),
		"\r\n get\t/ http/1.1\nhost:evil.test\n\n", "GET http://evil.test/ HTTP/1.1\r\nHost: good.test\r\n\r\n",
		post + "Host: evil.test\r\n\r\n", post + "Host : evil.test\r\n\r\n", post + "Host: evil.test\r\n",
		post + "Content-Length: 0\r\nTransfer-Encoding: chunked\r\n\r\n" + evil, good + "\x00" + evil,
		"GET /" + strings.Repeat("a", maxLine) + evil[5:], post + "X: " + strings.Repeat("a", 2*maxHeld) + evil[14:],
	}
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, 3000).Draw(t, "size")
		for _, stream := range streams {
			got, err := pass(stream, max(size, len(stream)/100))
			if _, headers, _ := strings.Cut(got, "\n"); !errors.Is(err, errOther) && !errors.Is(err, ErrMalformed) || strings.Contains(headers, "evil.test") {
				t.Fatalf("%.60q became %.60q, %v", stream, got, err)
			}
		}
	})
}

func FuzzCopy(f *testing.F) {
	for _, seed := range []string{good + evil, clientHello("good.test"), "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x01\x01\x05\x00\x00\x00\x01\x82"} {
		f.Add(seed, uint8(7))
	}
	f.Fuzz(func(t *testing.T, stream string, size uint8) {
		if got, err := pass(stream, int(size)+1); !strings.HasPrefix(stream, got) || err == nil && got != stream {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}
