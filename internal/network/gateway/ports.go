package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/network/policy"
	"github.com/agentbox/agentbox/internal/wire"
)

// A Port is a TCP port of a sandbox and the host address that it is published on.
type Port struct {
	Host    netip.AddrPort `json:"host"` // port 0 means any free port
	Sandbox uint16         `json:"sandbox"`
}

// ParsePort reads [[ADDRESS:]HOSTPORT:]PORT[/tcp]. The address is 127.0.0.1 unless given.
func ParsePort(text string) (Port, error) {
	p, err := parsePort(strings.TrimSpace(text))
	if err != nil {
		return p, fault.Hint(fault.Inputf("publish %.80q: %w", text, err), "write 3000, 8080:3000 or 127.0.0.1:8080:3000")
	}
	return p, nil
}

func parsePort(text string) (p Port, err error) {
	text, protocol, _ := strings.Cut(text, "/")
	if protocol != "" && protocol != "tcp" {
		return p, errors.New("only TCP ports can be published")
	}
	cut := func() string {
		i := strings.LastIndexByte(text, ':')
		last := text[i+1:]
		text = text[:max(i, 0)]
		return last
	}
	if p.Sandbox, err = policy.ParsePort(cut()); err != nil {
		return p, err
	}
	var hostPort uint16
	if number := cut(); number != "" && number != "0" {
		if hostPort, err = policy.ParsePort(number); err != nil {
			return p, err
		}
	}
	addr, err := netip.ParseAddr(cmp.Or(strings.Trim(text, "[]"), "127.0.0.1"))
	if err != nil {
		return p, fmt.Errorf("%q is not an address", text)
	}
	p.Host = netip.AddrPortFrom(addr, hostPort)
	return p, nil
}

// String returns p in the form that ParsePort reads.
func (p Port) String() string { return fmt.Sprintf("%s:%d", p.Host, p.Sandbox) }

// ports are a gateway's listeners.
type ports struct {
	mu     sync.Mutex
	open   map[Port]*published // keyed by the port as it was requested
	serve  func(wire.Conn, uint16)
	closed bool
}

type published struct {
	listener *net.TCPListener
	port     uint16
	conns    sync.Map
}

// set opens and closes listeners to match the port specifications in texts. If it fails,
// nothing has changed.
func (ps *ports) set(texts []string) error {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.closed {
		return wire.ErrClosed
	}
	next := map[Port]*published{}
	for _, text := range texts {
		want, _ := ParsePort(text) // the settings were checked
		if next[want] = cmp.Or(next[want], ps.open[want]); next[want] != nil {
			continue
		}
		l, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(want.Host))
		if err != nil {
			delete(next, want)
			closeOthers(next, ps.open)
			return fault.Hint(fault.Inputf("publish port %d: %w", want.Sandbox, err), "leave out the host's port to get a free one")
		}
		next[want] = &published{listener: l, port: want.Sandbox}
		if ps.serve != nil {
			go next[want].accept(ps.serve)
		}
	}
	closeOthers(ps.open, next)
	ps.open = next
	return nil
}

func closeOthers(all, keep map[Port]*published) {
	for want, p := range all {
		if keep[want] == nil {
			p.listener.Close()
			for c := range p.conns.Range {
				wire.Reset(c.(net.Conn))
			}
		}
	}
}

// attach starts accepting. Until then, clients wait in the listeners' queues.
func (ps *ports) attach(serve func(wire.Conn, uint16)) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.serve = serve
	for _, p := range ps.open {
		go p.accept(serve)
	}
}

func (ps *ports) close() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	closeOthers(ps.open, nil)
	ps.open, ps.closed = nil, true
}

// Ports lists the published ports.
func (g *Gateway) Ports() []Port {
	ps := &g.ports
	ps.mu.Lock()
	defer ps.mu.Unlock()
	list := []Port{}
	for want, p := range ps.open {
		list = append(list, Port{netip.AddrPortFrom(want.Host.Addr(), p.listener.Addr().(*net.TCPAddr).AddrPort().Port()), p.port})
	}
	slices.SortFunc(list, func(a, b Port) int { return cmp.Or(cmp.Compare(a.Sandbox, b.Sandbox), a.Host.Compare(b.Host)) })
	return list
}

func (p *published) accept(serve func(wire.Conn, uint16)) {
	acceptAll(p.listener, func(c net.Conn) {
		p.conns.Store(c, nil)
		defer p.conns.Delete(c)
		serve(c.(wire.Conn), p.port)
	})
}

// acceptAll serves each connection of l in a goroutine, until l is closed.
func acceptAll(l net.Listener, serve func(net.Conn)) {
	for {
		switch c, err := l.Accept(); {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(50 * time.Millisecond) // out of descriptors, until a connection ends
		default:
			go serve(c)
		}
	}
}

// inbound joins a client of the host to a server in the sandbox.
func (g *Gateway) inbound(guest *wire.Session, c wire.Conn, port uint16) {
	defer wire.Reset(c)
	if !g.connections.acquire(maxConnections) {
		return
	}
	defer g.connections.release()
	if server, err := dialGuest(g.life, guest, wire.Endpoint{Port: port}); err == nil {
		g.buffers.Join(c, server)
	}
}
