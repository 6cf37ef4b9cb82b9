package hosted

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/backend/idrange"
	"github.com/agentbox/agentbox/internal/backend/localstate"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/wire"
	"github.com/agentbox/agentbox/provider/local"
)

// KeyHeader carries a machine's key. Proxies have uses of their own for Authorization.
const KeyHeader = "Agentbox-Key"

// A machine holds one sandbox. Its guest has one stream for life, to which the
// calls of each of the host's streams are passed on.
type machine struct {
	id   string
	dirs home.Dirs
	host atomic.Pointer[wire.Session]

	mu       sync.Mutex
	provider agentbox.Provider // nil until there was an order
	guest    *wire.Session
}

// Serve is the program on a rented machine. Until ctx ends it answers whoever
// has the key with this [Digest], and then it destroys the sandbox.
func Serve(ctx context.Context, listener net.Listener, id, digest string) error {
	dirs, err := home.Find()
	if err != nil {
		return err
	}
	if !idrange.HostRoot() {
		// Only root's tar could carry the files of real users out of the machine and back.
		if err := os.Setenv(idrange.Variable, "emulated"); err != nil {
			return err
		}
	}
	m := &machine{id: id, dirs: dirs}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /stream", m.stream)
	mux.HandleFunc("GET /files", m.files)
	mux.HandleFunc("PUT /files", m.files)
	mux.HandleFunc("GET /ready", func(http.ResponseWriter, *http.Request) {})
	server := &http.Server{
		ReadHeaderTimeout: time.Minute, BaseContext: func(net.Listener) context.Context { return ctx },
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if subtle.ConstantTimeCompare([]byte(Digest(r.Header.Get(KeyHeader))), []byte(digest)) != 1 {
				http.Error(w, "wrong key", http.StatusUnauthorized)
				return
			}
			mux.ServeHTTP(w, r)
		}),
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err = server.Serve(listener); ctx.Err() != nil {
		err = nil
	}
	// Independent: the sandbox is destroyed however serving ended.
	return errors.Join(err, m.end(agentbox.Provider.Destroy))
}

func (m *machine) end(how func(agentbox.Provider, context.Context, string) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.provider == nil {
		return nil
	}
	return how(m.provider, context.Background(), m.id)
}

func (m *machine) stream(w http.ResponseWriter, r *http.Request) {
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer socket.CloseNow() //nolint:errcheck // there is no one left to tell
	socket.SetReadLimit(wire.MaxFrame)
	guest, reply, err := m.serveOrder(r.Context(), socket)
	if err != nil {
		reply = refusal(err)
	}
	if wsjson.Write(r.Context(), socket, reply) != nil || err != nil {
		socket.Close(websocket.StatusNormalClosure, "")
		return
	}
	host := wire.Server(newStream(socket, func() {}))
	if last := m.host.Swap(host); last != nil {
		last.Close()
	}
	go host.Serve(wire.Handlers{"": guest.Forward})
	select {
	case <-guest.Done():
		host.Close()
	case <-host.Done():
		time.AfterFunc(linger, func() {
			if m.host.Load() == host {
				_ = m.end(agentbox.Provider.Stop) // failing that, the deadline ends it
			}
		})
	}
}

// serveOrder reads an order, and returns the guest that it starts or asks for.
func (m *machine) serveOrder(ctx context.Context, socket *websocket.Conn) (_ *wire.Session, reply answer, err error) {
	var o order
	if err := wsjson.Read(ctx, socket, &o); err != nil {
		return nil, reply, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case o.Version != version:
		return nil, reply, fmt.Errorf("its agentbox speaks protocol %d, not %d: rebuild its image", version, o.Version)
	case o.Spec == nil && m.guest != nil:
		return m.guest, reply, nil
	case o.Spec == nil || m.provider != nil || len(o.Blobs) == 0:
		return nil, reply, errors.New("a machine holds exactly one sandbox")
	}
	o.Spec.ID = m.id
	if err := m.receive(ctx, socket, o); err != nil {
		return nil, reply, err
	}
	if m.provider, err = local.New(local.Config{}); err != nil {
		return nil, reply, err
	}
	made, err := m.provider.Create(ctx, *o.Spec)
	if errors.Is(err, agentbox.ErrUnavailable) {
		return nil, reply, fmt.Errorf("confinement %w: %s", agentbox.ErrUnenforceable, err.Error())
	} else if err != nil {
		return nil, reply, err
	}
	m.guest = wire.Client(made.Stream)
	go m.guest.Serve(wire.Handlers{"": func(ctx context.Context, c *wire.Call) error {
		if host := m.host.Load(); host != nil {
			return host.Forward(ctx, c)
		}
		return wire.ErrClosed
	}})
	reply = answer{Limits: made.Limits, NotApplied: map[string]string{}}
	for name, reason := range made.NotApplied {
		reply.NotApplied[name] = reason.Error()
	}
	return m.guest, reply, nil
}

// files stops the sandbox, and moves what it has changed out of the machine or
// into it. GNU tar carries an overlay's whiteouts and attributes as they are.
func (m *machine) files(w http.ResponseWriter, r *http.Request) {
	dir := localstate.Dir(filepath.Join(m.dirs.State, local.Name, m.id)).Files()
	tar := exec.CommandContext(r.Context(), "tar", "--xattrs", "--numeric-owner", "--sparse", "-zf-", "-C", dir)
	if tar.Stderr = os.Stderr; r.Method == http.MethodPut {
		tar.Args, tar.Stdin = append(tar.Args, "-xp"), r.Body
	} else {
		tar.Args, tar.Stdout = append(tar.Args, "-c", "."), w
	}
	if m.end(agentbox.Provider.Stop) != nil || os.MkdirAll(dir, 0o700) != nil || tar.Run() != nil {
		panic(http.ErrAbortHandler) // so that a part is not taken for the whole
	}
}
