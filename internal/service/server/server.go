// Package server makes a service of the pool: leases over HTTP, for tokens, under
// quotas that hold across replicas.
//
// It knows nothing of tasks or of other APIs. They mount themselves between
// [Open] and [Server.Serve], with [Server.Handle], [Server.Mux] and [Server.Go].
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/service/server/replica"
	"github.com/agentbox/agentbox/internal/sys/redact"
	"github.com/agentbox/agentbox/internal/sys/sqldb"
)

const (
	maxStarting = 32  // sandboxes that a provider is asked to create at once
	maxBuilding = 4   // images and kits that are being built for tokens
	maxWaiting  = 256 // requests that wait for room
)

// Options are what a server needs besides its file. Only Provider is required.
type Options struct {
	Config
	// Provider opens one of the config's providers, or the usual one for "".
	Provider func(name string) (agentbox.Provider, error)
	// Home replaces $AGENTBOX_HOME.
	Home string
	Log  *slog.Logger
	// Redact lists values to be blanked out of output and errors.
	Redact []string
}

// A Server is one replica of the service.
type Server struct {
	// Mux takes the routes that do their own authentication.
	Mux     *http.ServeMux
	DB      *sqldb.DB
	Replica *replica.Replica
	Log     *slog.Logger
	// Metrics makes metrics that /metrics serves.
	Metrics promauto.Factory
	// Dirs are the folders of its home.
	Dirs home.Dirs
	// Dir is a private folder for the server's files.
	Dir string
	// URL is where it listens.
	URL string
	// TokenFile holds the generated token, if that is the one in use.
	TokenFile string

	config            Config
	metrics           metrics
	ledger            *ledger
	secrets           redact.Secrets
	pools             map[string]*agentbox.Pool // by provider, and the first also under ""
	held              sync.Map                  // *Lease by ID
	adopting          sync.Map                  // the IDs that are about to be held
	restoring         sync.Map                  // the token's name, by the ID of each lease that is being restored
	streams           sync.WaitGroup            // WebSockets, which http.Server does not wait for
	operations        []operation
	denials           chan denial
	workers           []func(context.Context)
	listener          net.Listener
	http              http.Server
	peers             *http.Transport
	inFlight          chan struct{}
	shares            map[string]chan struct{} // of inFlight, by token
	building, waiting chan struct{}
	sweeping          sync.Mutex
	closers           []func()
}

// Open listens and opens the database. The caller must call Serve, or else Close.
func Open(ctx context.Context, o Options) (*Server, error) {
	s := &Server{
		Mux: http.NewServeMux(), Log: cmp.Or(o.Log, slog.New(slog.DiscardHandler)), config: o.Config, secrets: redact.New(o.Redact...),
		pools: map[string]*agentbox.Pool{}, denials: make(chan denial, 256), inFlight: make(chan struct{}, maxInFlight), shares: map[string]chan struct{}{},
		building: make(chan struct{}, maxBuilding), waiting: make(chan struct{}, maxWaiting),
	}
	s.config.Tokens, s.config.Providers = slices.Clone(o.Tokens), slices.Clone(o.Providers)
	if err := s.open(ctx, o); err != nil {
		s.Close()
		return nil, err
	}
	for _, token := range s.config.Tokens {
		s.shares[token.Name] = make(chan struct{}, maxInFlightPerToken)
	}
	s.addRoutes()
	s.addMetrics()
	s.Go(s.storeDenials)
	s.Go(s.keepSweeping)
	return s, nil
}

// Dir returns the folder of the server's files in a home.
func Dir(root string) (string, error) {
	dirs, err := home.At(root)
	return filepath.Join(dirs.State, "server"), err
}

func (s *Server) open(ctx context.Context, o Options) (err error) {
	if err := s.config.Check(); err != nil {
		return fault.Input(err)
	}
	s.config.complete()
	if s.Dir, err = Dir(o.Home); err != nil {
		return err
	}
	if s.Dirs, err = home.At(o.Home); err != nil {
		return err
	}
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return err
	}
	if err := s.addFirstToken(filepath.Join(s.Dir, "token")); err != nil {
		return err
	}
	if err := s.listen(); err != nil {
		return err
	}
	if s.DB, err = sqldb.Open(ctx, cmp.Or(s.config.Database, filepath.Join(s.Dir, "server.db"))); err != nil {
		return err
	}
	s.closers = append(s.closers, func() { s.DB.Close() })
	if err := s.DB.Migrate(ctx, "server", migrations); err != nil {
		return err
	}
	member := replica.Config{Dir: filepath.Join(s.Dir, "replicas"), URL: cmp.Or(s.config.Advertise, s.URL), Timeout: s.config.Takeover}
	if s.Replica, err = replica.Join(ctx, s.DB, member); err != nil {
		return err
	}
	s.closers = append(s.closers, s.Replica.Close)
	return s.openPools(o)
}

func (s *Server) listen() error {
	certificate, err := s.config.TLS.load()
	if err != nil {
		return err
	}
	if s.listener, err = net.Listen("tcp", s.config.Listen); err != nil {
		return fault.Hint(fault.Input(err), "name another address with --listen")
	}
	s.peers = peerTransport(certificate)
	s.closers = append(s.closers, func() { s.listener.Close() }, s.peers.CloseIdleConnections)
	s.http = http.Server{
		Handler: http.HandlerFunc(s.route), ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	address, scheme := s.listener.Addr().(*net.TCPAddr), "http"
	if certificate != nil {
		s.http.TLSConfig, scheme = &tls.Config{Certificates: []tls.Certificate{*certificate}}, "https"
	} else if !address.IP.IsLoopback() {
		s.Log.Warn("tokens cross the network unencrypted: set tls, or put a proxy with TLS in front")
	}
	host := address.IP.String()
	if address.IP.IsUnspecified() {
		host, _ = os.Hostname()
	}
	s.URL = scheme + "://" + net.JoinHostPort(host, fmt.Sprint(address.Port))
	return nil
}

func (s *Server) openPools(o Options) error {
	s.ledger = &ledger{db: s.DB, replica: s.Replica, admit: s.admit, admitting: make(chan struct{}, 1)}
	quota := s.config.Quota
	for i, name := range s.config.Providers {
		provider, err := o.Provider(name)
		if err != nil {
			return err
		}
		pool, err := agentbox.NewPool(agentbox.Config{
			Provider: fenced{provider, s.Replica, make(chan struct{}, maxStarting)}, Home: o.Home, Store: s.ledger, Redact: o.Redact,
			Quota:    agentbox.Quota{Active: quota.Leases, PerRepository: quota.PerRepository, Lease: quota.Lease},
			Defaults: s.config.Defaults.pool(), Warn: func(err error) { s.Log.Warn(err.Error(), "provider", provider.Name()) },
			Progress: func(p agentbox.Progress) {
				if p.Finished {
					s.Log.Info("preparing an image", "finished", p.Step)
				}
			},
		})
		if err != nil {
			return err
		}
		s.config.Providers[i], s.pools[provider.Name()], s.pools[""] = provider.Name(), pool, cmp.Or(s.pools[""], pool)
	}
	return nil
}

// Go has work run while the server serves. Its context ends when the shutdown
// starts, and the leases and the database last until it has returned.
func (s *Server) Go(work func(context.Context)) { s.workers = append(s.workers, work) }

// Serve answers requests until ctx ends. It then lets those in progress finish,
// releases its leases and closes the server. If the other replicas took it for
// dead, it lets go of everything at once and returns [replica.ErrDeclaredDead].
func (s *Server) Serve(ctx context.Context) error {
	serving, stop := context.WithCancel(ctx)
	alive, fail := context.WithCancelCause(context.WithoutCancel(ctx)) // the heartbeat goes on during the shutdown
	var workers, rest sync.WaitGroup
	rest.Go(func() { fail(s.Replica.Run(alive)) })
	rest.Go(func() {
		serve := s.http.Serve
		if s.http.TLSConfig != nil {
			serve = func(l net.Listener) error { return s.http.ServeTLS(l, "", "") }
		}
		if err := serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
			fail(err)
		}
	})
	for _, work := range s.workers {
		workers.Go(func() { work(serving) })
	}
	s.Log.Info("serving", "url", s.URL, "replica", s.Replica.ID, "providers", s.config.Providers)
	select {
	case <-ctx.Done():
	case <-alive.Done():
	}
	s.Log.Info("shutting down")
	stop()
	draining, cancel := context.WithTimeout(alive, s.config.Drain)
	defer cancel()
	_ = s.http.Shutdown(draining) // what has not finished is cut off next
	s.http.Close()
	streamsEnded := make(chan struct{})
	go func() { s.streams.Wait(); close(streamsEnded) }()
	select {
	case <-streamsEnded:
	case <-draining.Done():
	}
	workers.Wait()
	closeErr := s.closePools()
	select {
	case <-streamsEnded: // the streams have told their clients that the leases ended
	case <-time.After(time.Second):
	}
	failure := context.Cause(alive)
	fail(nil)
	rest.Wait()
	s.Close()
	return cmp.Or(failure, closeErr)
}

func (s *Server) closePools() (err error) {
	for _, name := range s.config.Providers {
		if pool := s.pools[name]; pool != nil {
			err = errors.Join(err, pool.Close())
		}
	}
	return err
}

// Close frees what Open took.
func (s *Server) Close() {
	_ = s.closePools() // Serve reports this
	for _, undo := range slices.Backward(s.closers) {
		undo()
	}
	s.closers = nil
}
