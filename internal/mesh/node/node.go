// Package node is the mesh node. Towards agents it is an MCP server on loopback;
// towards the mesh it publishes the services beside it. It decides nothing: that
// is the control plane's job.
package node

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/link"
	"github.com/agentbox/agentbox/internal/mesh/protocol"
	"github.com/agentbox/agentbox/internal/sys/filelock"
)

// idleDelay is how long after its last call a node returns its spare memory to the system. A
// sandbox's node is idle for most of its life, and Go's runtime would take minutes to do so.
const idleDelay = 3 * time.Second

// ErrRunning means that another node has the data folder.
var ErrRunning = errors.New("a node is already running there")

// Config describes a node. The first four fields are link.Config's.
type Config struct {
	ControlPlane string
	Token        string
	Labels       string
	Dir          string

	Listen   string // a loopback address; by default the last one used, or any free port
	Services []Service
	Stay     bool         // when the mesh refuses the node, stay up and tell callers why
	Log      *slog.Logger // nil discards
	Stderr   io.Writer    // for the services that are commands; nil discards
}

// A Node is one member of a mesh.
type Node struct {
	Endpoint Endpoint
	Link     *link.Link

	stay      bool
	log       *slog.Logger
	lock      io.Closer
	listener  net.Listener
	backends  []backend
	changed   chan struct{} // holds a value when the catalog needs announcing
	idleTimer *time.Timer   // fires once there has been no call for idleDelay
}

// A backend is a published service.
type backend interface {
	// run keeps the service available until ctx ends.
	run(ctx context.Context)
	// offer describes the service, and says why it is down if it is.
	offer() (protocol.Service, error)
	// serve handles a call whose Request has been read. It begins by sending the Ack.
	serve(context.Context, protocol.Request, *protocol.Stream) error
}

// Open locks the data folder and starts listening. The caller must then call Run.
func Open(config Config) (*Node, error) {
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return nil, fault.Input(err)
	}
	lock, err := filelock.TryLock(filepath.Join(config.Dir, "lock"))
	if errors.Is(err, filelock.ErrHeld) {
		err = fault.Hint(fault.Inputf("open %s: %w", config.Dir, ErrRunning), "give each node its own --data-dir")
	}
	if err != nil {
		return nil, err
	}
	n := &Node{stay: config.Stay, log: cmp.Or(config.Log, slog.New(slog.DiscardHandler)), lock: lock, changed: make(chan struct{}, 1)}
	if n.listener, n.Endpoint, err = listen(config.Dir, config.Listen); err != nil {
		lock.Close()
		return nil, err
	}
	for _, service := range config.Services {
		if service.Type == mesh.MCP {
			n.backends = append(n.backends, newMCPBackend(service, n.log, config.Stderr, func() { signal(n.changed) }))
		} else {
			n.backends = append(n.backends, httpBackend{service, n.log})
		}
	}
	n.Link = link.New(link.Config{
		ControlPlane: config.ControlPlane, Token: config.Token, Labels: config.Labels, Dir: config.Dir,
		Log: n.log, Serve: n.serve, Connected: n.announce,
	})
	return n, nil
}

// Run serves until ctx ends, and then returns nil. Unless Config.Stay is set, it
// returns the error of a link that has given up.
func (n *Node) Run(ctx context.Context) error {
	defer n.lock.Close()
	defer func() { n.idleTimer.Stop() }()
	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	n.idleTimer = time.AfterFunc(idleDelay, func() {
		runtime.GC() // emptying a sync.Pool takes two collections
		debug.FreeOSMemory()
	})
	for _, b := range n.backends {
		tasks.Go(func() { b.run(ctx) })
	}
	agents, closeSessions := n.mcpHandler()
	defer closeSessions()
	routes := http.NewServeMux()
	routes.Handle("/mcp", n.Endpoint.requireToken(agents))
	routes.Handle("/mesh/", n.Endpoint.requireToken(http.HandlerFunc(n.proxy)))
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if status, _ := n.Link.Status(); status.Session == nil || status.Err != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer n.idleTimer.Reset(idleDelay)
			routes.ServeHTTP(w, r)
		}),
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          slog.NewLogLogger(n.log.Handler(), slog.LevelDebug),
	}
	defer server.Close()
	tasks.Go(func() { _ = server.Serve(n.listener) }) // it ends only by Close
	n.log.Info("serving MCP", "url", n.Endpoint.URL)

	err := n.Link.Run(ctx)
	if err != nil && n.stay {
		n.log.Error("the node is out of the mesh", "error", err, "hints", fault.Hints(err))
		<-ctx.Done()
		return nil
	}
	return err
}

// serve hands a call from the mesh to its service.
func (n *Node) serve(ctx context.Context, request protocol.Request, stream *protocol.Stream) error {
	defer n.idleTimer.Reset(idleDelay)
	target, err := mesh.ParseTarget(request.Call.Target)
	for _, b := range n.backends {
		if service, _ := b.offer(); err == nil && service.Type == target.Type && service.Name == target.Name {
			return b.serve(ctx, request, stream)
		}
	}
	return mesh.Errorf(mesh.Unavailable, "the node has no such service")
}

// announce keeps the control plane's view of this node's services current.
func (n *Node) announce(ctx context.Context, session *protocol.Session) {
	for len(n.backends) > 0 {
		var retry <-chan time.Time
		var refused []string
		err := session.Do(ctx, protocol.Request{Op: protocol.OpAnnounce}, n.catalog(), &refused)
		if ctx.Err() != nil || mesh.CodeOf(err) == mesh.Revoked {
			return
		} else if err != nil {
			n.log.Warn("publish services", "error", err)
			retry = time.After(5 * time.Second)
		}
		for _, service := range refused {
			n.log.Warn("hidden until the role's allowed_publish lists it", "service", service)
		}
		select {
		case <-n.changed:
		case <-retry:
		case <-ctx.Done():
			return
		}
	}
}

// catalog returns the services that are up, as far as they fit in one message.
func (n *Node) catalog() []json.RawMessage {
	catalog, room := []json.RawMessage{}, protocol.MaxCatalog-1024
	for _, b := range n.backends {
		service, down := b.offer()
		if down != nil {
			continue
		}
		encoded, err := json.Marshal(service)
		if err != nil || len(encoded) > room {
			n.log.Error("not published: the node's tools are over the limit", "service", service.Name, "bytes", protocol.MaxCatalog)
			continue
		}
		catalog, room = append(catalog, encoded), room-len(encoded)
	}
	return catalog
}

// signal sends on a channel with a buffer of one, without blocking.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
