package node

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/protocol"
)

// anyPeer stands in a URL for whichever node provides the service.
const anyPeer = "any"

// proxy serves /mesh/PEER/TYPE/NAME/PATH, by which local programs reach an HTTP
// service. Each request is a call of its own, decided and audited on its own.
func (n *Node) proxy(w http.ResponseWriter, r *http.Request) {
	parts := strings.SplitN(strings.TrimPrefix(r.URL.EscapedPath(), "/mesh/"), "/", 4)
	required, err := mesh.ParseLabels(r.Header.Get("X-Mesh-Required-Labels"))
	if len(parts) < 3 || parts[1] == mesh.MCP {
		err = mesh.Errorf(mesh.Invalid, "the path of an HTTP service is /mesh/any/TYPE/NAME/..., and mcp services are reached through /mcp")
	}
	if err != nil {
		mesh.Reply(w, nil, mesh.AsError(err, mesh.Invalid))
		return
	}
	call := protocol.Call{Target: parts[1] + "://" + parts[2], RequiredLabels: required, Method: r.Method, Path: "/" + strings.Join(parts[3:], "")}
	if parts[0] != anyPeer {
		call.Node = parts[0]
	}
	stream, err := n.open(r.Context(), call)
	if err != nil {
		mesh.Reply(w, nil, err)
		return
	}
	defer stream.Close()
	defer protocol.CutWhenDone(r.Context(), stream)()
	if err := protocol.Receive(stream, protocol.MaxRequest, new(protocol.Ack)); err != nil {
		mesh.Reply(w, nil, err)
		return
	}
	exchange(w, r, stream, n.log, func(p *httputil.ProxyRequest) {
		// The provider takes the path from the call, as it was audited.
		p.Out.URL = &url.URL{Scheme: "http", Host: "mesh", Path: "/", RawQuery: p.Out.URL.RawQuery}
	})
}

// exchange proxies one request over conn, streaming both ways. The connection is used only
// once, so the transport never retries the request.
func exchange(w http.ResponseWriter, r *http.Request, conn net.Conn, log *slog.Logger, rewrite func(*httputil.ProxyRequest)) {
	_ = http.NewResponseController(w).EnableFullDuplex() // always supported for HTTP/1
	proxy := httputil.ReverseProxy{
		Rewrite: rewrite,
		Transport: &http.Transport{
			DialContext:        func(context.Context, string, string) (net.Conn, error) { return conn, nil },
			DisableKeepAlives:  true,
			DisableCompression: true,
		},
		FlushInterval: -1,
		ErrorLog:      slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			log.Warn("HTTP call failed", "error", err)
			mesh.Reply(w, nil, mesh.Errorf(mesh.Interrupted, "the call ended without an answer, and may have run"))
		},
	}
	proxy.ServeHTTP(w, r)
}
