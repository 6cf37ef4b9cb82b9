package gateway

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/proxy"

	"github.com/agentbox/agentbox/internal/wire"
)

// throughProxy opens a tunnel through the host's own proxy. It asks for the
// name, since that is what such proxies filter by. No error holds the proxy's URL,
// which may have a password.
func (d *dialer) throughProxy(ctx context.Context, r route) (wire.Conn, error) {
	port := map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}[r.proxy.Scheme]
	if port == "" {
		return nil, fmt.Errorf("the host's proxy has the unknown scheme %q", r.proxy.Scheme)
	}
	c, err := d.Dial(ctx, "tcp", net.JoinHostPort(r.proxy.Hostname(), cmp.Or(r.proxy.Port(), port)))
	if err != nil {
		return nil, fmt.Errorf("reach the host's proxy: %w", err)
	}
	defer context.AfterFunc(ctx, func() { c.Close() })()
	tunnel := c.(wire.Conn)
	if r.proxy.Scheme == "https" {
		tunnel = tls.Client(c, &tls.Config{ServerName: r.proxy.Hostname(), RootCAs: d.roots()})
	}
	if strings.HasPrefix(r.proxy.Scheme, "socks") {
		err = askSOCKS(tunnel, r)
	} else {
		tunnel, err = askHTTP(tunnel, r)
	}
	if err != nil {
		c.Close()
		return nil, fmt.Errorf("the host's proxy: %w", err)
	}
	return tunnel, nil
}

func askHTTP(c wire.Conn, r route) (wire.Conn, error) {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: r.target.String()}, Host: r.target.String(), Header: http.Header{}}
	if user := r.proxy.User; user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", basic(user.Username()+":"+password))
	}
	if err := request.Write(c); err != nil {
		return nil, err
	}
	buffered := bufio.NewReader(io.LimitReader(c, maxHeader))
	reply, err := http.ReadResponse(buffered, request) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		return nil, err
	}
	if reply.StatusCode/100 != 2 {
		return nil, fmt.Errorf("it answered %d %s", reply.StatusCode, http.StatusText(reply.StatusCode))
	}
	early, _ := buffered.Peek(buffered.Buffered())
	return &replayConn{c, early}, nil
}

func askSOCKS(c wire.Conn, r route) error {
	socks, err := proxy.FromURL(r.proxy, dialed{c})
	if err == nil {
		_, err = socks.Dial("tcp", r.target.String())
	}
	return err
}

// dialed is a proxy.Dialer whose connection is made already.
type dialed struct{ conn net.Conn }

func (d dialed) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }

// A replayConn first returns bytes that were read from it earlier.
type replayConn struct {
	wire.Conn
	early []byte
}

func (c *replayConn) Read(p []byte) (int, error) {
	if len(c.early) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.early)
	c.early = c.early[n:]
	return n, nil
}

// NetConn lets wire.Reset find the real connection.
func (c *replayConn) NetConn() net.Conn { return c.Conn }
