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

// A replica renews its row and reads the others' at meetInterval. A row that is
// not renewed goes after forgetTime, which is also how far clocks may differ.
const (
	meetInterval = 500 * time.Millisecond
	forgetTime   = 5 * time.Minute
)

// peers is where replicas meet. Each dials every other, to learn who is connected
// there and to pass on calls.
type peers struct {
	listener  net.Listener
	tls       *tls.Config               // for both ends
	confirmed atomic.Pointer[time.Time] // when the database was last asked, and answered
}

func (s *Server) openPeers(ctx context.Context) error {
	key := s.secret.key("replica")
	public := key.Public().(ed25519.PublicKey)
	err := s.agree(ctx, "mesh.key", fmt.Sprintf("%x", sha256.Sum256(public)))
	if err == nil && s.pin != "" {
		err = s.agree(ctx, "ca.pem", string(s.pin))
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

// agree refuses a key that is not the one with which the database was first used.
func (s *Server) agree(ctx context.Context, file, fingerprint string) error {
	var first string
	err := s.db.QueryRowContext(ctx, `INSERT INTO mesh_keys VALUES ($1, $2)
		ON CONFLICT (file) DO UPDATE SET fingerprint = mesh_keys.fingerprint RETURNING fingerprint`, file, fingerprint).Scan(&first)
	if err == nil && first != fingerprint {
		return fault.Hint(fault.Inputf("%s is not the one that this database was set up with", filepath.Join(s.config.Dir, file)),
			"replace it with a copy from the first replica's data folder")
	}
	return err
}

// meet keeps a connection to every other replica until ctx ends.
func (s *Server) meet(ctx context.Context) {
	var visits sync.WaitGroup
	defer visits.Wait()
	var visiting, failing sync.Map // by address
	own := s.peers.listener.Addr().String()
	every(ctx, meetInterval, func() {
		for _, address := range s.others(ctx, own) {
			if _, already := visiting.LoadOrStore(address, true); already {
				continue
			}
			visits.Go(func() {
				defer visiting.Delete(address)
				err := s.visit(ctx, address, func() {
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

// others renews this replica's row and returns the others' addresses. A failure is
// left for guard to report, and the next round to repair.
func (s *Server) others(ctx context.Context, own string) []string {
	ctx, cancel := context.WithTimeout(ctx, queryTime)
	defer cancel()
	now := s.config.Now()
	_, _ = s.db.ExecContext(ctx, `INSERT INTO mesh_replicas VALUES ($1, $2) ON CONFLICT (address) DO UPDATE SET seen = $2`, own, now.UnixMilli())
	addresses, _ := sqldb.Select(ctx, s.db, scanText, `SELECT address FROM mesh_replicas WHERE address <> $1 AND seen > $2`, own, now.Add(-forgetTime).UnixMilli())
	return addresses
}

// visit mirrors the nodes of the replica at address, for as long as it speaks.
func (s *Server) visit(ctx context.Context, address string, met func()) error {
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: peerSilence}, Config: s.peers.tls}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	session := protocol.ControlEnd(conn) // the other stands for its nodes
	defer session.Close()
	defer context.AfterFunc(ctx, session.Close)()
	defer s.directory.part(session)
	stream, err := session.Open(ctx, protocol.Request{Op: opWatch})
	for met = sync.OnceFunc(met); err == nil; {
		var p presence
		if err = cmp.Or(stream.SetReadDeadline(time.Now().Add(peerSilence)), protocol.Receive(stream, protocol.MaxReply, &p)); err == nil {
			met()
			s.directory.mirror(session, p)
		}
	}
	return err
}

// host answers other replicas until ctx ends.
func (s *Server) host(ctx context.Context) {
	var guests sync.WaitGroup
	defer guests.Wait()
	defer context.AfterFunc(ctx, func() { s.peers.listener.Close() })()
	for {
		conn, err := s.peers.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of descriptors, which passes
			time.Sleep(meetInterval)
			continue
		}
		guests.Go(func() {
			conn := tls.Server(conn, s.peers.tls)
			defer conn.Close()
			handshake, cancel := context.WithTimeout(ctx, peerSilence)
			defer cancel()
			if conn.HandshakeContext(handshake) == nil {
				protocol.NodeEnd(conn).Serve(ctx, s.servePeer)
			}
		})
	}
}
