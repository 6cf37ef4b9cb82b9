package gateway

import (
	"context"
	"crypto/x509"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/network/policy"
	"github.com/agentbox/agentbox/internal/wire"
)

// fallbackDelay is how long one address of a name is tried before the next is tried too.
const fallbackDelay = 250 * time.Millisecond

// A dialer connects to what the policy allows, and to nothing else.
type dialer struct {
	Outside
	proxyFor func(*url.URL) (*url.URL, error)
	own      func() map[netip.Addr]bool
	roots    func() *x509.CertPool
}

func newDialer(dirs home.Dirs, outside *Outside) *dialer {
	if outside == nil {
		direct := &net.Dialer{KeepAlive: time.Minute}
		outside = &Outside{net.DefaultResolver.LookupNetIP, direct.DialContext, *httpproxy.FromEnvironment()}
	}
	return &dialer{*outside, outside.Proxy.ProxyFunc(), sync.OnceValue(ownAddresses),
		sync.OnceValue(func() *x509.CertPool { return hostRoots(dirs) })}
}

func ownAddresses() map[netip.Addr]bool {
	own := map[netip.Addr]bool{}
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			own[prefix.Addr()] = true
		}
	}
	return own
}

// A route is how a target will be reached.
type route struct {
	target    policy.Target
	addresses []netip.Addr // those that the policy allows
	proxy     *url.URL     // the host's proxy, which resolves the name again itself
}

// forbidden is a decision against a target that has not been logged yet.
type forbidden struct{ policy.Decision }

func (f forbidden) Error() string { return f.Reason }

// plan checks t, resolves it, and checks its addresses. scheme chooses which of the host's
// proxies applies.
func (d *dialer) plan(ctx context.Context, p *policy.Policy, t policy.Target, scheme string) (route, error) {
	r := route{target: t}
	if decision := p.Check(t); !decision.Allowed {
		return r, forbidden{decision}
	}
	if mapped, ok := p.Mapped(t.Host); ok {
		r.addresses = []netip.Addr{mapped}
		return r, nil
	}
	var err error
	if r.proxy, err = d.proxyFor(&url.URL{Scheme: scheme, Host: t.String()}); err != nil {
		return r, errors.New("the host's proxy variables are not valid")
	}
	found := []netip.Addr{t.Host.Addr}
	if t.Host.Name != "" {
		found, err = d.Resolve(ctx, "ip", t.Host.Name)
	}
	if err != nil || len(found) == 0 {
		if r.proxy != nil {
			return r, nil // behind a proxy, the host often has no DNS for outside names
		}
		return r, errors.New("the host cannot resolve the name")
	}
	var refused error
	for _, addr := range found {
		if decision := d.check(p, t, addr.Unmap()); decision.Allowed {
			r.addresses = append(r.addresses, addr.Unmap())
		} else {
			refused = forbidden{decision}
		}
	}
	// A proxy might choose any of the addresses, so with one they must all be allowed.
	if len(r.addresses) == 0 || r.proxy != nil {
		return r, refused
	}
	return r, nil
}

// check decides whether t may be reached at addr. addr is the zero value if a proxy chose the
// address.
func (d *dialer) check(p *policy.Policy, t policy.Target, addr netip.Addr) policy.Decision {
	if !addr.IsValid() {
		return p.Check(t)
	}
	return p.CheckAddress(t, addr, !addr.IsLoopback() && d.own()[addr])
}

// dial connects to t, and returns the address that it reached, if that is known.
func (d *dialer) dial(ctx context.Context, p *policy.Policy, t policy.Target) (wire.Conn, netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	r, err := d.plan(ctx, p, t, "https")
	switch {
	case err != nil:
		return nil, netip.Addr{}, err
	case r.proxy != nil:
		c, err := d.throughProxy(ctx, r)
		return c, netip.Addr{}, err
	}
	return d.race(ctx, r)
}

// race returns the first connection to any of a route's addresses. The caller
// ends ctx afterwards, and with it the other attempts.
func (d *dialer) race(ctx context.Context, r route) (wire.Conn, netip.Addr, error) {
	connect := func(addr netip.Addr) (wire.Conn, netip.Addr, error) {
		c, err := d.Dial(ctx, "tcp", netip.AddrPortFrom(addr, r.target.Port).String())
		conn, _ := c.(wire.Conn)
		return conn, addr, err
	}
	if len(r.addresses) == 1 {
		return connect(r.addresses[0])
	}
	type result struct {
		conn wire.Conn
		addr netip.Addr
		err  error
	}
	results := make(chan result)
	try := func(addr netip.Addr) {
		c, _, err := connect(addr)
		select {
		case results <- result{c, addr, err}:
		case <-ctx.Done():
			if err == nil {
				c.Close()
			}
		}
	}
	for started, failed := 0, 0; ; {
		var fallback <-chan time.Time
		if started < len(r.addresses) {
			go try(r.addresses[started])
			started, fallback = started+1, time.After(fallbackDelay)
		}
		select {
		case <-fallback:
		case <-ctx.Done():
			return nil, netip.Addr{}, errors.New("the connection timed out")
		case got := <-results:
			if got.err == nil {
				return got.conn, got.addr, nil
			}
			if failed++; failed == len(r.addresses) {
				return nil, got.addr, got.err
			}
		}
	}
}
