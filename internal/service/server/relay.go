package server

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/agentbox/agentbox/internal/service/server/api"
)

// relayed is the header of a request that has been passed on, which is never passed on twice.
const relayed = "Agentbox-Relayed"

// heldElsewhereError says that the replica at this URL holds a lease.
type heldElsewhereError struct{ url string }

func (*heldElsewhereError) Error() string { return "the replica that holds the lease does not answer" }
func (*heldElsewhereError) Unwrap() error { return api.ErrBusy }

// Relay passes a request, whose body must be unread, to the replica that holds
// its lease, if that is what err from [Server.Find] says. It reports whether it did.
func (s *Server) Relay(w http.ResponseWriter, r *http.Request, err error) bool {
	holder, ok := errors.AsType[*heldElsewhereError](err)
	if !ok || r.Header.Get(relayed) != "" {
		return false
	}
	target, err := url.Parse(holder.url)
	if err != nil {
		return false
	}
	_ = http.NewResponseController(w).EnableFullDuplex() // it fails on HTTP/2, which is always full duplex
	(&httputil.ReverseProxy{
		Transport: s.peers, FlushInterval: -1, ErrorLog: s.http.ErrorLog,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.SetURL(target)
			p.Out.Host = p.In.Host
			p.Out.Header.Set(relayed, s.Replica.ID)
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			s.Log.Warn("relay failed", "to", holder.url, "error", err)
			s.Fail(w, fmt.Errorf("%w: %w", api.ErrBusy, holder))
		},
	}).ServeHTTP(w, r)
	return true
}

// peerTransport reaches the other replicas, which have this one's certificate or
// one for the same name, whatever their addresses.
func peerTransport(own *tls.Certificate) *http.Transport {
	transport := &http.Transport{
		DialContext: (&net.Dialer{Timeout: 5 * time.Second}).DialContext, TLSHandshakeTimeout: 5 * time.Second,
		MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute, DisableCompression: true,
	}
	if own != nil {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		roots.AddCert(own.Leaf)
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
		if names := own.Leaf.DNSNames; len(names) > 0 {
			transport.TLSClientConfig.ServerName = names[0]
		}
	}
	return transport
}
