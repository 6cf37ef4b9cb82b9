package node

import (
	"cmp"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
)

const (
	endpointFile    = "endpoint.json"
	endpointVersion = 1
	authHeader      = "X-Mesh-Authentication"
)

// An Endpoint is how programs on the node's machine reach it. The token keeps out
// the machine's other users, and web pages; it is worth nothing anywhere else.
type Endpoint struct {
	Version int    `json:"version"`
	URL     string `json:"url"` // of the MCP server
	Token   string `json:"token"`
}

// ReadEndpoint returns the endpoint of the node that last ran in dir.
func ReadEndpoint(dir string) (e Endpoint, err error) {
	stored, err := os.ReadFile(filepath.Join(dir, endpointFile))
	if err != nil {
		return e, err
	}
	if err = json.Unmarshal(stored, &e); e.Version > endpointVersion {
		return Endpoint{}, fault.Inputf("read %s: %w", filepath.Join(dir, endpointFile), fault.ErrNewer)
	}
	return e, err
}

// Headers returns what a request to e must carry.
func (e Endpoint) Headers() map[string]string {
	return map[string]string{authHeader: "Bearer " + e.Token}
}

// Base returns the URL without its path.
func (e Endpoint) Base() string { return strings.TrimSuffix(e.URL, "/mcp") }

// listen listens on address. If that is empty it reuses the last endpoint if it can, so that
// the clients' settings stay valid across restarts.
func listen(dir, address string) (net.Listener, Endpoint, error) {
	last, err := ReadEndpoint(dir)
	if errors.Is(err, fault.ErrNewer) { // a damaged one is replaced
		return nil, last, err
	}
	l, err := listenLoopback(cmp.Or(address, strings.TrimPrefix(last.Base(), "http://")))
	if err != nil && address == "" {
		last.Token = "" // clients may send the old token to whoever now has the old port
		l, err = listenLoopback("127.0.0.1:0")
	}
	if err != nil {
		return nil, last, fault.Input(err)
	}
	e := Endpoint{endpointVersion, "http://" + l.Addr().String() + "/mcp", cmp.Or(last.Token, rand.Text())}
	if e != last {
		if err := atomicfile.WriteJSON(filepath.Join(dir, endpointFile), e, 0o600); err != nil {
			l.Close()
			return nil, e, err
		}
	}
	return l, e, nil
}

func listenLoopback(address string) (net.Listener, error) {
	if host, _, _ := net.SplitHostPort(address); host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return nil, fmt.Errorf("listen on %q: a node takes only a loopback address with a port, such as 127.0.0.1:8080", address)
	}
	return net.Listen("tcp", address)
}

// requireToken passes on only the requests that carry the token, and removes it from them. It
// may also come as Authorization, which is where a model client puts its API key.
func (e Endpoint) requireToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		admitted := false
		for _, header := range []string{authHeader, "Authorization"} {
			if subtle.ConstantTimeCompare([]byte(r.Header.Get(header)), []byte("Bearer "+e.Token)) == 1 {
				admitted = true
				r.Header.Del(header)
			}
		}
		if !admitted {
			mesh.Reply(w, nil, mesh.Errorf(mesh.BadToken, "send the header %s: Bearer TOKEN, with the token in the node's %s", authHeader, endpointFile))
			return
		}
		next.ServeHTTP(w, r)
	})
}
