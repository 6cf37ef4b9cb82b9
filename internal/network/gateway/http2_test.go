package gateway

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// inspected returns a sandbox whose requests to handler the gateway reads.
func inspected(t *testing.T, handler http.HandlerFunc) *box {
	w := newWorld(t)
	w.serveWeb(handler)
	return w.start("box", Settings{Allow: []string{"ANY api.test"}})
}

func TestOnlyAFewConnectionsSpeakHTTP2(t *testing.T) {
	b := inspected(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Proto) })
	var last *http.Transport
	for range maxH2Connections {
		old := b.transport(true)
		old.ForceAttemptHTTP2 = false
		equal(b.world, fetch(old, "GET https://api.test/").body, "HTTP/1.1")
		last = b.transport(true)
		equal(b.world, fetch(last, "GET https://api.test/").body, "HTTP/2.0")
	}
	equal(b.world, b.fetch("GET https://api.test/").body, "HTTP/1.1")
	last.CloseIdleConnections()
	for b.fetch("GET https://api.test/").body != "HTTP/2.0" { // until the gateway has seen the close
	}
}

func TestAHeadOfHTTP2HasALowerLimit(t *testing.T) {
	b := inspected(t, hello)
	equal(b.world, b.fetch("GET https://api.test/", "Cookie: "+strings.Repeat("a", maxH2Header-1000)).body, "hello")
	if b.fetch("GET https://api.test/", "Cookie: "+strings.Repeat("a", maxH2Header+1000)).body == "hello" {
		b.Error("a large head was read")
	}
}

func TestStalledRepliesOfHTTP2TakeBoundedMemory(t *testing.T) {
	var sent atomic.Int64
	var stalled sync.WaitGroup
	b := inspected(t, func(w http.ResponseWriter, _ *http.Request) {
		defer stalled.Done()
		for piece := make([]byte, 64<<10); ; sent.Add(int64(len(piece))) {
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Second))
			if _, err := w.Write(piece); err != nil {
				return
			}
		}
	})
	client := b.transport(true)
	client.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 10}
	stalled.Add(maxH2Requests)
	for range maxH2Requests {
		defer must(client.RoundTrip(must(http.NewRequest(http.MethodGet, "https://api.test/", nil)))).Body.Close() //nolint:bodyclose // it is closed
	}
	if stalled.Wait(); sent.Load() == 0 || sent.Load() > maxH2Requests*2*maxH2Unread {
		t.Errorf("the gateway took %d MiB", sent.Load()>>20)
	}
}
