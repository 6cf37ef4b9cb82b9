// Package control is the mesh's control plane. It enrols nodes, holds the policy,
// and decides, audits and relays every call.
//
// What must last is in the database: policy, tokens, members and the audit log.
// Who is connected and what they offer is in the directory, which the nodes
// rebuild by reconnecting. Replicas share the database, and mirror one another's
// directories.
package control

import (
	"cmp"
	"context"
	"crypto/tls"
	"embed"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/admin"
	"github.com/agentbox/agentbox/internal/mesh/audit"
	"github.com/agentbox/agentbox/internal/mesh/protocol"
	"github.com/agentbox/agentbox/internal/sys/filelock"
	"github.com/agentbox/agentbox/internal/sys/sqldb"
)

//go:embed migrations
var migrations embed.FS

// The defaults of Config.
const (
	DefaultRetention  = 90 * 24 * time.Hour
	DefaultMaxEntries = 1_000_000
)

// Config describes a control plane.
type Config struct {
	Dir            string   // holds the database, the keys and the admin socket
	Database       string   // a URL or file that replicas share, instead of the database in Dir
	PeerListen     string   // where other replicas reach this one; by default a port on loopback
	Hosts          []string // the names and addresses that nodes use
	TLS            TLS
	Retention      time.Duration    // of audit entries, dead tokens and revoked nodes
	MaxEntries     int64            // of the audit log
	CredentialLife time.Duration    // by default a day
	Log            *slog.Logger     // nil discards
	Now            func() time.Time // nil is time.Now
}

// A Server is a control plane.
type Server struct {
	config        Config
	lock          io.Closer
	db            *sqldb.DB
	audit         *audit.Log
	secret        secret
	tls           *tls.Config // nil behind a proxy
	pin           mesh.Pin
	local         net.Listener
	peers         *peers // nil unless the database is shared
	directory     *directory
	epoch         atomic.Int64   // of the last change that was read from the database
	auditing      sync.WaitGroup // goroutines that audit the calls which such changes cut
	outsiderLimit *rate.Limiter  // limits the refusals of requests from non-members
	requests      sync.RWMutex   // read-held by every request, sessions included
	changing      sync.Mutex     // so that changes reach the directory in the database's order
}

// Open prepares the control plane in config.Dir, creating what is missing.
func Open(ctx context.Context, config Config) (*Server, error) {
	config.Retention = cmp.Or(config.Retention, DefaultRetention)
	config.MaxEntries = cmp.Or(config.MaxEntries, DefaultMaxEntries)
	config.CredentialLife = cmp.Or(config.CredentialLife, 24*time.Hour)
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	if config.Now == nil {
		config.Now = time.Now
	}
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return nil, fault.Input(err)
	}
	lock, err := filelock.TryLock(filepath.Join(config.Dir, "lock"))
	if errors.Is(err, filelock.ErrHeld) {
		err = fault.Hint(fault.Inputf("a control plane is already running in %s", config.Dir), "give a second one its own --data-dir")
	}
	if err != nil {
		return nil, err
	}
	s := &Server{config: config, lock: lock, directory: newDirectory(), outsiderLimit: rate.NewLimiter(10, 100)}
	if err := s.open(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Server) open(ctx context.Context) (err error) {
	dir := s.config.Dir
	if s.tls, s.pin, err = s.config.TLS.open(dir, s.config.Hosts); err != nil {
		return err
	}
	if s.secret, err = loadSecret(filepath.Join(dir, "mesh.key")); err != nil {
		return err
	}
	if s.db, err = sqldb.Open(ctx, cmp.Or(s.config.Database, filepath.Join(dir, "mesh.db"))); err != nil {
		return err
	}
	if err := s.db.Migrate(ctx, "mesh", migrations); err != nil {
		return err
	}
	if s.config.Database != "" {
		if err := s.openPeers(ctx); err != nil {
			return err
		}
	}
	s.audit, err = audit.Open(ctx, audit.Config{DB: s.db, Key: s.secret.key("audit"), Now: s.config.Now, Witness: filepath.Join(dir, "audit-head.json")})
	if err != nil {
		return err
	}
	s.epoch.Store(noEpoch)
	if err := s.catchUp(ctx); err != nil {
		return err
	}
	if s.local, err = admin.Listen(dir); err != nil {
		return fmt.Errorf("open the admin socket: %w", err)
	}
	return nil
}

// Close releases the data folder. Serve must have returned.
func (s *Server) Close() error {
	var err error
	if s.local != nil {
		s.local.Close()
		err = s.audit.Checkpoint()
	}
	if s.peers != nil {
		s.peers.listener.Close()
	}
	if s.db != nil {
		err = errors.Join(err, s.db.Close())
	}
	return errors.Join(err, s.lock.Close())
}

// Serve answers on public and on the admin socket until ctx ends, and then returns
// nil. It closes public.
func (s *Server) Serve(ctx context.Context, public net.Listener) error {
	if s.tls != nil {
		public = tls.NewListener(public, s.tls)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("POST "+protocol.EnrolPath, s.serveEnrol)
	routes.HandleFunc("GET "+protocol.ConnectPath, s.serveConnect)
	routes.HandleFunc("GET "+protocol.KeysPath, s.serveKeys)
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.HandleFunc("GET /readyz", s.serveReady)
	routes.Handle(admin.Root+"/", s.adminAPI(s.authenticateBearer))

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.serveHTTP(ctx, public, routes) })
	group.Go(func() error { return s.serveHTTP(ctx, s.local, s.adminAPI(authenticateLocal)) })
	group.Go(func() error { s.sweep(ctx); return nil })
	if s.peers != nil {
		for _, run := range []func(context.Context){s.pollChanges, s.cutWhenStale, s.dialPeers, s.acceptPeers} {
			group.Go(func() error { run(ctx); return nil })
		}
	}
	err := group.Wait()
	s.requests.Lock() // never unlocked: waits for running requests, and turns away later ones
	s.auditing.Wait()
	return err
}

func (s *Server) serveHTTP(ctx context.Context, l net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !s.requests.TryRLock() {
				panic(http.ErrAbortHandler)
			}
			defer s.requests.RUnlock()
			handler.ServeHTTP(w, r)
		}),
		BaseContext:    func(net.Listener) context.Context { return ctx },
		ReadTimeout:    protocol.HandshakeTimeout,
		IdleTimeout:    time.Minute,
		MaxHeaderBytes: 32 << 10,
		ErrorLog:       slog.NewLogLogger(s.config.Log.Handler(), slog.LevelDebug), // scanners' failed handshakes
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(l); ctx.Err() == nil {
		return err
	}
	return nil
}

// sweep applies retention now, and then every minute until ctx ends.
func (s *Server) sweep(ctx context.Context) {
	every(ctx, time.Minute, func() {
		oldest := s.config.Now().Add(-s.config.Retention)
		// Each job runs even if another fails, since none needs the others.
		pruneErr := s.audit.Prune(ctx, oldest, s.config.MaxEntries)
		checkpointErr := s.audit.Checkpoint()
		recordsErr := s.pruneRecords(ctx, oldest)
		err := errors.Join(pruneErr, checkpointErr, recordsErr)
		if err != nil && ctx.Err() == nil {
			s.config.Log.Error("apply retention", "error", err)
		}
	})
}

// deny audits a refusal and returns it.
func (s *Server) deny(e audit.Entry, refusal *mesh.Error) error {
	e.Decision, e.Reason = audit.Deny, refusal.Message
	s.auditOrLog(e)
	return refusal
}

// denyOutsider is deny for a request from a non-member. Above a rate it returns mesh.Busy
// instead, which reveals nothing and is not audited, so that outsiders cannot push real
// entries out of the log.
func (s *Server) denyOutsider(e audit.Entry, refusal *mesh.Error) error {
	if !s.outsiderLimit.Allow() {
		return mesh.Errorf(mesh.Busy, "too many refused requests; try again in a moment")
	}
	return s.deny(e, refusal)
}

// auditOrLog audits an event that has happened whether or not it can be recorded, and so only
// logs a failure.
func (s *Server) auditOrLog(e audit.Entry) {
	if err := s.audit.Append(e); err != nil {
		s.config.Log.Error("audit", "event", e.Event, "node", e.Node, "error", err)
	}
}

// internalError logs an error of the control plane itself, and returns a refusal that hides
// the details from the other end.
func (s *Server) internalError(doing string, err error) *mesh.Error {
	if !errors.Is(err, context.Canceled) {
		s.config.Log.Error(doing, "error", err)
	}
	return mesh.Errorf(mesh.Unavailable, "the control plane could not %s", doing)
}
