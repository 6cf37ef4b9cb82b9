package gateway

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"

	"github.com/agentbox/agentbox/internal/network/gateway/sniff"
	"github.com/agentbox/agentbox/internal/network/netlog"
	"github.com/agentbox/agentbox/internal/network/policy"
	"github.com/agentbox/agentbox/internal/wire"
)

// errInspectable ends a tunnel that has carried nothing yet, and should be inspected instead.
var errInspectable = errors.New("the client speaks TLS or HTTP")

// tunnel joins the client to its target. The server may speak first, so the
// client's names are checked as its bytes pass, and not before connecting.
func (g *Gateway) tunnel(ctx context.Context, c *client, st *state) error {
	entry := entryFor(netlog.Connect, c.target)
	entry.Allowed, entry.Rule = true, describe(st.policy.Check(c.target).Rule)
	server, addr, err := g.dialer.dial(ctx, st.policy, c.target)
	if addr.IsValid() {
		entry.Address = addr.String()
	}
	if err != nil {
		return g.failed(entry, err)
	}
	defer server.Close()
	if err := g.record(&entry); err != nil {
		return err
	}
	defer g.watch(&flow{
		entry: &entry,
		check: func(st *state) policy.Decision {
			d := g.dialer.check(st.policy, c.target, addr)
			if d.Inspect != nil {
				return onlyHTTP(d.Inspect)
			}
			return d
		},
		cut: func() {
			wire.Reset(server)
			go wire.Reset(c.Conn) // in the background: a guest that does not read must not delay the other cuts
		},
	})()
	c.accept()

	replies := &gate{Conn: c}
	var replying sync.WaitGroup
	defer replying.Wait()
	replying.Go(func() { g.buffers.Copy(replies, server) })

	// For a host that has a secret, inspect the connection after all if the client speaks before
	// the server. So a client that was merely slow still gets its secret.
	if st.holdsSecretFor(c.target) && isInspectable(c.peek(0)) && replies.shutIfUnused() {
		server.Close()
		return errInspectable
	}
	requests := &firstBytes{client: c}
	err = sniff.Copy(server, requests, func(name string) error {
		if d := checkName(g.state.Load().policy, c.target, name); !d.Allowed {
			return forbidden{d}
		}
		return nil
	})
	if errors.Is(err, sniff.ErrMalformed) {
		err = forbidden{policy.Decision{Reason: clip(err.Error())}}
	}
	if _, ok := errors.AsType[forbidden](err); !ok {
		g.buffers.Copy(server, c) // if sniff failed to read or write, this fails the same way
		return nil
	}
	replies.shut()
	wire.Reset(server)
	c.early = requests.start
	return g.failed(entry, err)
}

// firstBytes remembers a client's first bytes, so that a refusal can be sent in its protocol.
type firstBytes struct {
	*client
	start []byte
}

func (f *firstBytes) Read(p []byte) (int, error) {
	n, err := f.client.Read(p)
	if len(f.start) == 0 {
		f.start = append(f.start, p[:min(n, 4)]...)
	}
	return n, err
}

// A gate wraps a connection so that it can be taken back from its user without being closed.
type gate struct {
	wire.Conn
	state atomic.Int32
}

const (
	gateUnused = iota
	gateUsed
	gateShut
)

func (g *gate) shut()              { g.state.Store(gateShut) }
func (g *gate) shutIfUnused() bool { return g.state.CompareAndSwap(gateUnused, gateShut) }

func (g *gate) use() bool {
	return g.state.CompareAndSwap(gateUnused, gateUsed) || g.state.Load() == gateUsed
}

func (g *gate) Write(p []byte) (int, error) {
	if !g.use() {
		return 0, net.ErrClosed
	}
	return g.Conn.Write(p)
}

func (g *gate) CloseWrite() error {
	if !g.use() {
		return net.ErrClosed
	}
	return g.Conn.CloseWrite()
}

// Close is called when the server has failed, so it resets the client's connection.
func (g *gate) Close() error {
	if g.use() {
		wire.Reset(g.Conn)
	}
	return nil
}
