package gateway

import (
	"io"
	"net"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/wire"
)

func TestOnlyAFewConnectionsMayHaveLargeHeads(t *testing.T) {
	const start = "GET http://site.test/ HTTP/1.1\r\nHost: site.test\r\n"
	large := start + strings.Repeat("Cookie: "+strings.Repeat("a", 1000)+"\r\n", 100)
	for name, way := range map[string]struct{ address, before string }{
		"to the proxy":              {"", ""},
		"second on a kept-open one": {"", start + "\r\n"},
		"through a tunnel":          {"site.test:80", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.serveWeb(hello)
			b := w.start("box", Settings{Allow: []string{"site.test"}})
			answered := func(c net.Conn) bool {
				var reply []byte
				for more := make([]byte, 1024); !strings.Contains(string(reply), "hello"); {
					n, err := c.Read(more)
					if reply = append(reply, more[:n]...); err != nil {
						return strings.Contains(string(reply), "hello")
					}
				}
				return true
			}
			ask := func(head string) (wire.Conn, bool) {
				c := b.connect(way.address)
				if way.before != "" {
					_, _ = io.WriteString(c, way.before)
					equal(w, answered(c), true)
				}
				_, _ = io.WriteString(c, head+"\r\n")
				return c, answered(c)
			}
			var open wire.Conn
			for range maxLargeHeads {
				c, ok := ask(large)
				open = c
				equal(w, ok, true)
			}
			if _, ok := ask(large); ok {
				t.Error("one more large head was read")
			}
			if _, ok := ask(start); !ok {
				t.Error("a small head was refused")
			}
			open.Close()
			for _, ok := ask(large); !ok; _, ok = ask(large) { // until the gateway has seen the close
			}
		})
	}
}
