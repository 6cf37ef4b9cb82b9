package gateway

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"sync"
)

// A request's head (its request line and headers) can take twenty times its size in memory
// once parsed. So only a few of a sandbox's connections may have sent a large one.
const (
	largeHead     = 8 << 10
	maxLargeHeads = 64
	// tlsRecord is the allowance for a TLS record, which is read whole though most of it may be
	// body.
	tlsRecord = 17 << 10
)

var errLargeHeads = errors.New("the sandbox has too many connections with large headers")

// A headMeter measures the heads that one connection sends.
type headMeter struct {
	large *limit // the gateway's count

	mu      sync.Mutex
	within  bool
	size    int
	counted bool // it holds one of large's slots
	over    bool
}

// BeginHead marks the start of a head. read is how many of its bytes have been read already.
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

// read calls from, unless this connection's head is large and the limit of such connections
// has been reached.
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
		m.counted = m.large.acquire(maxLargeHeads)
		m.over = !m.counted
	}
	return !m.over
}

// finish gives up the connection's slot, and makes later reads fail.
func (m *headMeter) finish() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.over = true; m.counted {
		m.large.release()
	}
}

// meterHeads counts whatever an HTTP/1 client sends between requests as a head.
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
