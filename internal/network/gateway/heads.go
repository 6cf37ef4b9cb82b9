package gateway

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"sync"
)

// Parsed, a request's head can take twenty times its size, so only a few of a
// sandbox's connections may have had a large one.
const (
	largeHead     = 8 << 10
	maxLargeHeads = 64
	// tlsRecord is read whole, though most of it may be the body.
	tlsRecord = 17 << 10
)

var errLargeHeads = errors.New("the sandbox has too many connections with large headers")

// A headMeter measures the heads that one connection sends.
type headMeter struct {
	large *limit // the gateway's count

	mu      sync.Mutex
	within  bool
	size    int
	counted bool // in large
	over    bool
}

// BeginHead says that a head comes next, of which some bytes have been read.
func (m *headMeter) BeginHead(read int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.within, m.size = true, read
}

// EndHead says that the head is complete.
func (m *headMeter) EndHead() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.within = false
}

// read calls from, unless that would make one large head too many.
func (m *headMeter) read(from func([]byte) (int, error), p []byte) (int, error) {
	if !m.mayRead() {
		return 0, errLargeHeads
	}
	n, err := from(p)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.size += n
	return n, err
}

func (m *headMeter) mayRead() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.over && !m.counted && m.within && m.size > largeHead {
		m.counted = m.large.take(maxLargeHeads)
		m.over = !m.counted
	}
	return !m.over
}

// finish gives up the connection's place, and fails later reads.
func (m *headMeter) finish() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.over = true; m.counted {
		m.large.give()
	}
}

// meterHeads takes what a client of HTTP/1 sends between requests for a head.
func meterHeads(c net.Conn, state http.ConnState) {
	switch _, secure := c.(*tls.Conn); {
	case state != http.StateNew && state != http.StateIdle:
		clientOf(c).EndHead()
	case secure:
		clientOf(c).BeginHead(-tlsRecord)
	default:
		clientOf(c).BeginHead(0)
	}
}
