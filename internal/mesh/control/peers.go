package control

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/mesh/protocol"
	"github.com/agentbox/agentbox/internal/sys/sqldb"
)

// A replica renews its row and reads the others' every discoveryInterval. A row that is not
// renewed expires after replicaExpiry, which is therefore also the most that their clocks may
// differ.
const (
	discoveryInterval = 500 * time.Millisecond
	replicaExpiry     = 5 * time.Minute
)

// peers is the state for connections between replicas. Each dials every other, to learn which
// nodes are connected there and to forward calls.
type peers struct {
	listener  net.Listener
	tls       *tls.Config               // for both ends
	confirmed atomic.Pointer[time.Time] // when the last query that the database answered was sent
}

func (s *Server) openPeers(ctx context.Context) error {
	key := s.secret.key("replica")
	public := key.Public().(ed25519.PublicKey)
	err := s.checkSharedKey(ctx, "mesh.key", fmt.Sprintf("%x", sha256.Sum256(public)))
	if err == nil && s.pin != "" {
		err = s.checkSharedKey(ctx, "ca.pem", string(s.pin))
	}
	if err != nil {
		return err
	}
	template := new(x509.Certificate)
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", cmp.Or(s.config.PeerListen, "127.0.0.1:0"))
	if err == nil && listener.Addr().(*net.TCPAddr).IP.IsUnspecified() {
		listener.Close()
		err = fmt.Errorf("%s names no address", s.config.PeerListen)
	}
	if err != nil {
		return fault.Hint(fault.Inputf("listen for other replicas: %v", err), "give --peer-listen the address at which they reach this one, such as 10.0.0.5:7443")
	}
	s.peers = &peers{listener: listener, tls: &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, // a replica is known by its key, not by a name
		VerifyConnection: func(state tls.ConnectionState) error {
			if !public.Equal(state.PeerCertificates[0].PublicKey) {
				return errors.New("it does not have this mesh's key")
			}
			return nil
		},
	}}
	s.peers.confirmed.Store(new(time.Now()))
	return nil
}

// checkSharedKey refuses a key other than the one with which the database was first used. On
// first use it stores the fingerprint.
func (s *Server) checkSharedKey(ctx context.Context, file, fingerprint string) error {
	var first string
	err := s.db.QueryRowContext(ctx, `INSERT INTO mesh_keys VALUES ($1, $2)
		ON CONFLICT (file) DO UPDATE SET fingerprint = mesh_keys.fingerprint RETURNING fingerprint`, file, fingerprint).Scan(&first)
	if err == nil && first != fingerprint {
		return fault.Hint(fault.Inputf("%s is not the one that this database was set up with", filepath.Join(s.config.Dir, file)),
			"replace it with a copy from the first replica's data folder")
	}
	return err
}

// dialPeers keeps a connection to every other replica until ctx ends.
func (s *Server) dialPeers(ctx context.Context) {
	var dials sync.WaitGroup
	defer dials.Wait()
	var connected, failing sync.Map // by address
	own := s.peers.listener.Addr().String()
	every(ctx, discoveryInterval, func() {
		for _, address := range s.peerAddresses(ctx, own) {
			if _, already := connected.LoadOrStore(address, true); already {
				continue
			}
			dials.Go(func() {
				defer connected.Delete(address)
				err := s.mirrorPeer(ctx, address, func() {
					failing.Delete(address)
					s.config.Log.Info("met a replica", "address", address)
				})
				if _, known := failing.LoadOrStore(address, true); !known && ctx.Err() == nil {
					s.config.Log.Warn("cannot reach a replica", "address", address, "error", err)
				}
			})
		}
	})
}

// peerAddresses renews this replica's row and returns the others' addresses. It ignores
// errors: cutWhenStale reports a failing database, and the next round tries again.
func (s *Server) peerAddresses(ctx context.Context, own string) []string {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	now := s.config.Now()
	_, _ = s.db.ExecContext(ctx, `INSERT INTO mesh_replicas VALUES ($1, $2) ON CONFLICT (address) DO UPDATE SET seen = $2`, own, now.UnixMilli())
	addresses, _ := sqldb.Select(ctx, s.db, scanText, `SELECT address FROM mesh_replicas WHERE address <> $1 AND seen > $2`, own, now.Add(-replicaExpiry).UnixMilli())
	return addresses
}

// mirrorPeer mirrors the nodes of the replica at address, until it stops answering.
func (s *Server) mirrorPeer(ctx context.Context, address string, onConnect func()) error {
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: peerTimeout}, Config: s.peers.tls}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	session := protocol.ControlEnd(conn) // the other replica acts as the node end, for all its nodes
	defer session.Close()
	defer context.AfterFunc(ctx, session.Close)()
	defer s.directory.dropMirror(session)
	stream, err := session.Open(ctx, protocol.Request{Op: opWatch})
	for onConnect = sync.OnceFunc(onConnect); err == nil; {
		var p presence
		if err = stream.SetReadDeadline(time.Now().Add(peerTimeout)); err != nil {
			return err
		}
		if err = protocol.Receive(stream, protocol.MaxReply, &p); err == nil {
			onConnect()
			s.directory.mirror(session, p)
		}
	}
	return err
}

// acceptPeers serves other replicas until ctx ends.
func (s *Server) acceptPeers(ctx context.Context) {
	var sessions sync.WaitGroup
	defer sessions.Wait()
	defer context.AfterFunc(ctx, func() { s.peers.listener.Close() })()
	for {
		conn, err := s.peers.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of file descriptors, which is temporary
			time.Sleep(discoveryInterval)
			continue
		}
		sessions.Go(func() {
			conn := tls.Server(conn, s.peers.tls)
			defer conn.Close()
			handshake, cancel := context.WithTimeout(ctx, peerTimeout)
			defer cancel()
			if conn.HandshakeContext(handshake) == nil {
				protocol.NodeEnd(conn).Serve(ctx, s.servePeer)
			}
		})
	}
}
