package gateway

import (
	"context"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"strings"

	"github.com/agentbox/agentbox/internal/network/policy"
	"github.com/agentbox/agentbox/internal/wire"
)

// dockerNetworks holds those that Docker makes unless it is told otherwise. A connection that is
// led back in to an address that no container has comes out again, to be checked like any other.
var dockerNetworks = netip.MustParsePrefix("172.16.0.0/12")

// isLocal reports whether a program that asks the proxy for t means its own sandbox. No value
// of NO_PROXY says that to every program, so the proxy leads such a connection back in. It
// does not leave the sandbox, and so is neither checked nor logged.
//
// The user's own rule for a loopback address, or for a name that they have mapped, means the host.
func (g *Gateway) isLocal(t policy.Target) bool {
	name, addr := t.Host.Name, t.Host.Addr
	own := addr.IsLoopback() || addr.IsUnspecified() || name == "localhost" || strings.HasSuffix(name, ".localhost") ||
		g.isOwnName(name) || g.config.Containers && dockerNetworks.Contains(addr)
	if !own {
		return false
	}
	p := g.current().policy
	_, mapped := p.Mapped(t.Host)
	return !mapped && !addr.IsValid() || !p.Check(t).Allowed
}

func (g *Gateway) isOwnName(name string) bool {
	return name != "" && strings.EqualFold(name, g.config.Hostname)
}

// dialLocal connects to a server in the sandbox.
func (g *Gateway) dialLocal(ctx context.Context, t policy.Target) (wire.Conn, error) {
	g.guestMu.Lock()
	guest := g.guest
	g.guestMu.Unlock()
	if guest == nil {
		return nil, net.ErrClosed
	}
	return dialGuest(ctx, guest(), wire.Endpoint{Host: t.Host.String(), Port: t.Port})
}

func dialGuest(ctx context.Context, guest *wire.Session, to wire.Endpoint) (wire.Conn, error) {
	call, err := guest.Open(ctx, wire.OpInbound, to)
	if err != nil {
		return nil, err
	}
	call.Limit(wire.MaxGuestRequest)
	if err := call.Receive(nil); err != nil {
		call.Close()
		return nil, err
	}
	return call.Conn(), nil
}

// tunnelLocal serves a CONNECT to the sandbox itself.
func (g *Gateway) tunnelLocal(ctx context.Context, c *client) error {
	server, err := g.dialLocal(ctx, c.target)
	if err != nil {
		return err
	}
	c.accept()
	g.buffers.Join(c, server)
	return nil
}

// forwardLocal serves a plain request to the sandbox itself.
func (g *Gateway) forwardLocal(w http.ResponseWriter, r *http.Request, t policy.Target) (failure error) {
	transport := &http.Transport{
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return g.dialLocal(r.Context(), t) },
		DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: maxHeader,
	}
	_ = http.NewResponseController(w).EnableFullDuplex()
	w.Header()["Content-Type"], w.Header()["Date"] = nil, nil // or the server would add its own
	(&httputil.ReverseProxy{
		Rewrite: (&exchange{target: t}).rewrite, Transport: transport, FlushInterval: -1, ErrorLog: g.web().quiet,
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { failure = err },
	}).ServeHTTP(w, r)
	return failure
}
