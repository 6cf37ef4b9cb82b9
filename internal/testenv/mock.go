package testenv

import (
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"sync/atomic"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/wire"
)

// A Mock is a provider whose guest is the test's own, and may misbehave.
type Mock struct {
	// Handlers are the guest's. It answers the handshake unless they do.
	Handlers wire.Handlers
	// Session is the guest's end of the latest sandbox's stream.
	Session atomic.Pointer[wire.Session]
	// Deaf has the guest drop the next thing that it reads, and read no more.
	Deaf atomic.Bool
	// Running counts the sandboxes that have not been destroyed.
	Running atomic.Int32
}

// Lease returns a lease of the guest that has no pool, so no files and no
// sockets, and therefore works under package synctest.
func (m *Mock) Lease(t testing.TB) *agentbox.Lease {
	t.Helper()
	stream := m.start()
	t.Cleanup(func() { stream.Close() })
	lease, err := agentbox.Join(t.Context(), stream)
	if err != nil {
		t.Fatal(err)
	}
	return lease
}

func (m *Mock) start() io.ReadWriteCloser {
	handlers := wire.Handlers{
		wire.OpHello: wire.Unary(func(context.Context, wire.Hello) (agentbox.LeaseInfo, error) {
			return agentbox.LeaseInfo{Dir: agentbox.DefaultDir, Limits: agentbox.Limits{Output: 1 << 20}}, nil
		}),
		wire.OpNetwork: func(_ context.Context, c *wire.Call) error {
			_ = c.Receive(nil)
			_, _ = io.Copy(io.Discard, c.Reader())
			return c.Send(wire.NetworkState{})
		},
	}
	maps.Copy(handlers, m.Handlers)
	near, far := net.Pipe()
	life, end := context.WithCancel(context.Background())
	session := wire.Server(guestEnd{hostEnd{far, end}, &m.Deaf, life})
	m.Session.Store(session)
	go session.Serve(handlers)
	return hostEnd{near, end}
}

type hostEnd struct {
	net.Conn
	end func()
}

func (c hostEnd) Close() error { c.end(); return c.Conn.Close() }

type guestEnd struct {
	hostEnd
	deaf *atomic.Bool
	life context.Context
}

func (c guestEnd) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.deaf.Load() {
		<-c.life.Done()
		return 0, io.EOF
	}
	return n, err
}

// Name implements agentbox.Provider, as do the methods below.
func (m *Mock) Name() string { return "mock" }

func (m *Mock) Capabilities() agentbox.Capabilities {
	return agentbox.Capabilities{ReadOnlyMounts: true, WritableMounts: true, Keep: true, ProcessLimit: true, DiskLimit: true}
}

func (m *Mock) Create(context.Context, agentbox.Spec) (agentbox.Sandbox, error) {
	m.Running.Add(1)
	return agentbox.Sandbox{Stream: m.start()}, nil
}

func (m *Mock) Connect(context.Context, string) (io.ReadWriteCloser, error) {
	return nil, errors.ErrUnsupported
}

func (m *Mock) Stop(ctx context.Context, id string) error { return m.Destroy(ctx, id) }

func (m *Mock) Destroy(context.Context, string) error { m.Running.Add(-1); return nil }

func (m *Mock) List(context.Context, string) ([]agentbox.Listing, error) { return nil, nil }
