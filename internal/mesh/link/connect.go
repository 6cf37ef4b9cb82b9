package link

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/protocol"
	"github.com/agentbox/agentbox/internal/sys/backoff"
)

// attempt enrols if need be, connects, and serves the session to its end. It
// returns how long that lasted, and never a nil error.
func (l *Link) attempt(ctx context.Context) (time.Duration, error) {
	conn, credential, err := l.dial(ctx)
	if err != nil {
		return 0, err
	}
	began, session := time.Now(), protocol.NodeEnd(conn)
	l.saveCredential(credential)
	l.update(func(s *Status) { s.Session, s.Err, s.Role, s.Labels = session, nil, credential.Role, credential.Labels })
	l.config.Log.Info("connected", "node", mesh.NodeID(l.identity.public()), "role", credential.Role, "labels", credential.Labels.String())
	if missing := credential.Labels.Lacks(l.labels); missing != nil {
		l.config.Log.Warn("labels are fixed at enrolment, so these are ignored", "labels", missing.String())
	}

	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	tasks.Go(func() { l.refresh(ctx, session, credential.Life) })
	if l.config.Connected != nil {
		tasks.Go(func() { l.config.Connected(ctx, session) })
	}
	session.Serve(ctx, func(ctx context.Context, request protocol.Request, stream *protocol.Stream) error {
		switch {
		case request.Op == protocol.OpRevoked:
			l.config.Log.Error("this node was revoked: the mesh refuses it from now on")
			l.update(func(s *Status) { s.Err = mesh.Errorf(mesh.Revoked, "this node was revoked") })
			return nil
		case request.Op == protocol.OpCall && request.Caller != nil && l.config.Serve != nil:
			return l.config.Serve(ctx, request, stream)
		}
		return mesh.Errorf(mesh.Unavailable, "the node does not serve %.40q", request.Op)
	})
	return time.Since(began), errLost
}

func (l *Link) dial(ctx context.Context) (_ net.Conn, credential protocol.Credential, _ error) {
	ctx, cancel := context.WithTimeout(ctx, protocol.HandshakeTimeout)
	defer cancel()
	client := mesh.NewClient(l.identity.ControlPlane, l.identity.Pin)
	defer client.HTTP.CloseIdleConnections()
	if !l.identity.enrolled && l.token != (mesh.Token{}) {
		if err := l.enrol(ctx, client); err != nil {
			return nil, credential, err
		}
	}
	ws, _, err := websocket.Dial(ctx, client.URL+protocol.ConnectPath, &websocket.DialOptions{HTTPClient: client.HTTP}) //nolint:bodyclose // Dial does
	if err != nil {
		return nil, credential, client.Unreachable(err)
	}
	conn := protocol.Conn(ws)
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var challenge protocol.Challenge
	if err = protocol.Receive(conn, protocol.MaxHello, &challenge); err == nil {
		err = protocol.Send(conn, protocol.Hello{Key: l.identity.public(), Signature: ed25519.Sign(l.identity.key(), challenge.Signed())})
	}
	if err == nil {
		err = protocol.Receive(conn, protocol.MaxReply, &credential)
	}
	if err != nil {
		conn.Close()
		return nil, credential, fmt.Errorf("connect: %w", err)
	}
	return conn, credential, nil
}

func (l *Link) enrol(ctx context.Context, client *mesh.Client) error {
	request := protocol.Enrolment{Token: l.token.Reveal(), Key: l.identity.public(), Labels: l.labels}
	request.Signature = ed25519.Sign(l.identity.key(), request.Signed())
	var credential protocol.Credential
	if err := client.Do(ctx, http.MethodPost, protocol.EnrolPath, request, &credential); err != nil {
		return err
	}
	l.saveCredential(credential)
	l.identity.enrolled, l.token, l.config.Token = true, mesh.Token{}, ""
	l.config.Log.Info("enrolled", "node", mesh.NodeID(request.Key))
	return nil
}

// saveCredential stores a credential. A failure is only logged, since the node connects with
// its key.
func (l *Link) saveCredential(credential protocol.Credential) {
	if err := folder(l.config.Dir).saveCredential(credential.JWT); err != nil {
		l.config.Log.Warn("save the credential", "error", err)
	}
}

// refresh renews the credential in the last fifth of its life. If that fails, the control
// plane ends the session when the credential expires, and the next session brings a new one.
func (l *Link) refresh(ctx context.Context, session *protocol.Session, life time.Duration) {
	for backoff.Sleep(ctx, life-life/5) == nil {
		var credential protocol.Credential
		if err := session.Do(ctx, protocol.Request{Op: protocol.OpRefresh}, nil, &credential); err != nil {
			return
		}
		l.saveCredential(credential)
		life = credential.Life
	}
}
