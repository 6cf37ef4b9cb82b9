package admin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/sys/unixsock"
)

const socketName = "admin.sock"

// startTimeout is how long a client waits for the socket, since a script may have only just
// started the control plane.
const startTimeout = 2 * time.Second

// Local returns a client for the control plane whose data folder is dir. Being
// able to open its socket is all the authority that is needed.
func Local(dir string) *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		path := filepath.Join(dir, socketName)
		conn, err := unixsock.Dial(path)
		for began := time.Now(); errors.Is(err, unixsock.ErrNobody) && ctx.Err() == nil && time.Since(began) < startTimeout; {
			time.Sleep(20 * time.Millisecond)
			conn, err = unixsock.Dial(path)
		}
		if errors.Is(err, unixsock.ErrNobody) {
			err = fault.Hint(fmt.Errorf("none is running in %s", dir),
				"start one with `agentbox mesh serve`, or name one with --data-dir, or with --control-plane and --admin-token-file")
		}
		if err != nil {
			return nil, err
		}
		return conn, nil
	}
	return &Client{&mesh.Client{URL: "http://localhost", HTTP: &http.Client{Transport: &http.Transport{DialContext: dial}}}}
}

// Listen opens the socket that Local dials. The caller must be the only control
// plane in dir.
func Listen(dir string) (net.Listener, error) {
	path := filepath.Join(dir, socketName)
	l, err := unixsock.Listen(path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o600); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}
