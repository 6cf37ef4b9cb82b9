// Package link keeps a node in its mesh: it enrols, holds the identity, stays
// connected and refreshes the credential. It knows nothing of what is called.
package link

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/protocol"
	"github.com/agentbox/agentbox/internal/sys/backoff"
)

// The pause between attempts doubles between these, less up to half by chance, so
// that nodes do not all come back in the same moment.
const (
	minPause = 200 * time.Millisecond
	maxPause = 15 * time.Second
)

// connectTimeout is how long Session waits for a connection that is being made.
const connectTimeout = 10 * time.Second

// Config describes a node's membership. Its strings are as the user gave them. Run checks
// them, so that a mistake is reported like any other failure.
type Config struct {
	ControlPlane string // may be left out once Dir holds an identity
	Token        string // may be left out once the node is enrolled
	Labels       string // declared at enrolment
	Dir          string // keeps the identity; if empty, it lasts as long as the Link
	Log          *slog.Logger

	// Serve answers calls to the node. It may be nil if the node publishes nothing.
	Serve protocol.Handler
	// Connected, unless nil, is called for each session, with a context that ends with the
	// session.
	Connected func(context.Context, *protocol.Session)
}

// A Status is what a Link knows at one moment.
type Status struct {
	ID           string
	ControlPlane string
	Role         string
	Labels       mesh.Labels
	Session      *protocol.Session // nil unless connected
	Err          error             // why it is not connected, or nil during the first attempt
	Ended        bool              // Run has returned
}

// A Link is one node's connection to its control plane, across reconnections.
type Link struct {
	config Config
	hurry  chan struct{} // ends a pause

	mu      sync.Mutex
	status  Status
	changed chan struct{} // closed, and replaced, with each change of status

	// Only Run touches these.
	token    mesh.Token
	labels   mesh.Labels
	identity identity
}

// New returns a Link that does nothing until Run.
func New(config Config) *Link {
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	return &Link{config: config, hurry: make(chan struct{}, 1), changed: make(chan struct{})}
}

// Status returns the status, and a channel that is closed when it changes.
func (l *Link) Status() (Status, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.status, l.changed
}

func (l *Link) update(change func(*Status)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.status)
	close(l.changed)
	l.changed = make(chan struct{})
}

// Session returns the connection. If there is none, it makes Run try at once, and waits for
// that attempt.
func (l *Link) Session(ctx context.Context) (*protocol.Session, error) {
	status, changed := l.Status()
	if status.Session != nil && !status.Session.Closed() {
		return status.Session, nil
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	for failed := false; !status.Ended && !failed && ctx.Err() == nil; {
		select {
		case l.hurry <- struct{}{}:
		default:
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
		if status, changed = l.Status(); status.Session != nil && !status.Session.Closed() {
			return status.Session, nil
		}
		failed = status.Err != nil && !errors.Is(status.Err, errLost)
	}
	why := cmp.Or(status.Err, errors.New("it is still connecting"))
	refusal := mesh.Errorf(cmp.Or(mesh.CodeOf(why), mesh.Unavailable), "the node is not in the mesh, and nothing ran: %v", why)
	if hints := fault.Hints(why); len(hints) > 0 {
		refusal.Hint = hints[0]
	}
	return nil, refusal
}

var errLost = errors.New("the connection to the control plane was lost")

// Run stays connected until ctx ends, and then returns nil. It returns an error
// when trying again cannot help: the configuration is wrong, the token is refused
// or the node is revoked.
func (l *Link) Run(ctx context.Context) (err error) {
	defer func() { l.update(func(s *Status) { s.Session, s.Err, s.Ended = nil, cmp.Or(err, ctx.Err()), true }) }()
	if err := l.prepare(); err != nil {
		return err
	}
	pauses, reported := backoff.New(minPause, maxPause), ""
	for {
		lasted, err := l.attempt(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if refusal, ok := errors.AsType[*mesh.Error](err); ok && refusal.Final() {
			if !l.hasFreshToken() {
				return refusal.Fault()
			}
			l.config.Log.Warn("enrolling afresh with the new token", "reason", err)
			if err := l.replaceIdentity(); err != nil {
				return err
			}
			continue
		}
		l.update(func(s *Status) { s.Session, s.Err = nil, err })
		if err.Error() != reported || lasted > 0 {
			reported = err.Error()
			l.config.Log.Warn("not connected; trying again", "error", err, "hints", fault.Hints(err))
		}
		if lasted > time.Second { // two nodes with one identity must not chase each other flat out
			pauses.Reset()
		}
		pause := pauses.Next()
		select {
		case <-time.After(pause - rand.N(pause/2)):
		case <-l.hurry:
		case <-ctx.Done():
			return nil
		}
	}
}

// prepare checks the configuration and chooses the identity to use.
func (l *Link) prepare() (err error) {
	if l.identity, err = folder(l.config.Dir).load(); err != nil {
		return err
	}
	if l.config.Token != "" {
		if l.token, err = mesh.ParseToken(l.config.Token); err != nil {
			return err
		}
	}
	switch {
	case l.token.Admin:
		return fault.Hint(fault.Inputf("an admin token cannot enrol a node"), "make a token with `agentbox mesh token create --role ROLE`")
	case l.identity.Seed == nil && l.config.Token == "":
		return fault.Hint(fault.Inputf("the node has no identity yet, and no token to enrol with"), "it needs a fresh token, from `agentbox mesh token create`")
	}
	if l.labels, err = mesh.ParseLabels(l.config.Labels); err != nil {
		return fault.Input(err)
	}
	if l.identity.ControlPlane, err = mesh.ParseAddress(cmp.Or(l.config.ControlPlane, l.identity.ControlPlane)); err != nil {
		return err
	}
	if l.hasFreshToken() && !l.identity.enrolled {
		return l.replaceIdentity()
	}
	l.updateStatusID()
	return nil
}

// hasFreshToken reports whether there is a token that the identity did not come from.
func (l *Link) hasFreshToken() bool {
	return l.token != mesh.Token{} && l.token.ID() != l.identity.TokenID
}

func (l *Link) replaceIdentity() (err error) {
	if l.identity, err = folder(l.config.Dir).create(l.identity.ControlPlane, l.token); err == nil {
		l.updateStatusID()
	}
	return err
}

func (l *Link) updateStatusID() {
	l.update(func(s *Status) { s.ID, s.ControlPlane = mesh.NodeID(l.identity.public()), l.identity.ControlPlane })
}
