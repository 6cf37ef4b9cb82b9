package control

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/hex"
	"net"
	"net/http"
	"time"

	"github.com/coder/websocket"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/admin"
	"github.com/agentbox/agentbox/internal/mesh/audit"
	"github.com/agentbox/agentbox/internal/mesh/protocol"
)

// serveConnect runs one node's session.
func (s *Server) serveConnect(w http.ResponseWriter, r *http.Request) {
	ws, err := websocket.Accept(w, r, nil)
	if err != nil {
		return // Accept has answered
	}
	ctx, conn := r.Context(), protocol.Conn(ws)
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	m, err := s.admit(ctx, conn)
	if err != nil {
		protocol.Refuse(conn, err)
		return
	}
	defer s.directory.leave(m)
	s.config.Log.Debug("node connected", "node", m.ID)
	m.session.Serve(ctx, func(ctx context.Context, request protocol.Request, stream *protocol.Stream) error {
		if err := s.refresh(ctx); err != nil {
			return err
		}
		switch request.Op {
		case protocol.OpCall:
			return s.relay(ctx, m, request.Call, stream)
		case protocol.OpAnnounce:
			return s.announce(ctx, m, stream)
		case protocol.OpFind:
			offers, err := s.directory.find(m, request.Query)
			if err != nil {
				return err
			}
			return protocol.Send(stream, offers)
		case protocol.OpRefresh:
			credential, err := s.issue(m.node)
			if err != nil {
				return s.internalError("issue a credential", err)
			}
			if err := s.directory.renew(m, credential); err != nil {
				return err
			}
			return protocol.Send(stream, credential)
		}
		return mesh.Errorf(mesh.Invalid, "this control plane has no operation %.40q", request.Op)
	})
	s.config.Log.Debug("node disconnected", "node", m.ID)
}

// admit accepts a member that proves that it has its key. No credential is needed, so it does
// not matter how long the node was away or whether the signing keys have rotated.
func (s *Server) admit(ctx context.Context, conn net.Conn) (*member, error) {
	defer time.AfterFunc(protocol.HandshakeTimeout, func() { conn.Close() }).Stop()
	challenge := protocol.Challenge{Nonce: rand.Text()}
	var hello protocol.Hello
	if err := protocol.Send(conn, challenge); err != nil {
		return nil, err
	}
	if err := protocol.Receive(conn, protocol.MaxHello, &hello); err != nil {
		return nil, err
	}
	if !protocol.Verify(hello.Key, challenge.Signed(), hello.Signature) {
		return nil, s.denyOutsider(audit.Entry{Event: audit.Connect}, mesh.Errorf(mesh.Invalid, "the challenge is not signed by the node's key"))
	}
	n, err := s.member(ctx, hello.Key)
	if err != nil {
		return nil, err
	}
	credential, err := s.issue(n)
	if err != nil {
		return nil, s.internalError("issue a credential", err)
	}
	if err := protocol.Send(conn, credential); err != nil {
		return nil, err
	}
	m := s.directory.join(n, credential, protocol.ControlEnd(conn))
	// Check again: a revocation since the first check would have found no member in the
	// directory to expel.
	if _, err := s.member(ctx, hello.Key); err != nil {
		s.directory.leave(m)
		m.session.Close()
		return nil, err
	}
	return m, nil
}

// member returns the node that has this key, unless it may not connect.
func (s *Server) member(ctx context.Context, key ed25519.PublicKey) (node, error) {
	entry := audit.Entry{Event: audit.Connect, Node: mesh.NodeID(key)}
	switch known, err := s.nodes(ctx, s.db, `WHERE id = $1 AND public_key = $2`, entry.Node, hex.EncodeToString(key)); {
	case err != nil:
		return node{}, s.internalError("look up the node", err)
	case len(known) == 0:
		return node{}, s.denyOutsider(entry, mesh.Errorf(mesh.NotFound, "this control plane does not know the node").WithHint(freshToken))
	case known[0].State == admin.Revoked:
		entry.Role, entry.Labels = known[0].Role, known[0].Labels
		return node{}, s.denyOutsider(entry, errRevoked())
	default:
		return known[0], nil
	}
}

// announce replaces what m offers. A service that its role may not publish is kept
// but hidden, so that it appears as soon as the policy changes.
func (s *Server) announce(ctx context.Context, m *member, stream *protocol.Stream) error {
	m.announcing.Lock()
	defer m.announcing.Unlock()
	var services []protocol.Service
	if err := protocol.Receive(stream, protocol.MaxCatalog, &services); err != nil {
		return err
	}
	if err := checkServices(services); err != nil {
		return mesh.AsError(err, mesh.Invalid)
	}
	access := s.directory.access(m)
	if access.revoked {
		return errRevoked()
	}
	refused := []string{}
	for _, service := range services {
		entry := access.entry(audit.Publish, service.Target())
		if !access.role.MayPublish(service.Target()) {
			refused = append(refused, entry.Service)
			entry.Decision, entry.Reason = audit.Deny, "role "+m.Role+" may not publish it"
		}
		if !s.directory.offers(m, entry.Service) {
			if err := m.auditLimit.Wait(ctx); err != nil {
				return err
			}
			if err := s.audit.Append(entry); err != nil {
				return s.internalError("audit the service", err)
			}
		}
	}
	s.directory.publish(m, services)
	return protocol.Send(stream, refused)
}

func checkServices(services []protocol.Service) error {
	if len(services) > protocol.MaxServices {
		return mesh.Errorf(mesh.Invalid, "a node may publish at most %d services", protocol.MaxServices)
	}
	for _, service := range services {
		if err := mesh.CheckType(service.Type); err != nil {
			return err
		}
		if err := mesh.CheckName("service name", service.Name); err != nil {
			return err
		}
		if err := service.RequireLabels.Check(); err != nil {
			return err
		}
		for _, tool := range service.Tools {
			if err := mesh.CheckTool(tool.Name); err != nil {
				return err
			}
		}
	}
	return nil
}
