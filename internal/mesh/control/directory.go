package control

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/audit"
	"github.com/agentbox/agentbox/internal/mesh/protocol"
	"github.com/agentbox/agentbox/internal/mesh/roles"
)

// linger is how long a revoked node keeps a session in which everything is
// refused. What it tries in that time is audited by name.
const linger = time.Minute

// The directory is the live state of the mesh. Decisions are made, and calls are
// entered, under the same lock that a change takes to cut them, so no call can slip
// between the two.
type directory struct {
	mu        sync.RWMutex
	policy    roles.Policy
	members   map[string]*member
	providers map[string]map[*member]struct{} // by type://name
	flights   map[*flight]struct{}
	mirrors   map[*protocol.Session]map[string]*member // the members of each other replica
	watchers  map[*watcher]struct{}
}

// A member is a connected node.
type member struct {
	node
	remote     bool // it is connected to another replica, to which session leads
	session    *protocol.Session
	pace       *rate.Limiter // of the audit entries that it can cause without any grant
	announcing sync.Mutex

	// Guarded by the directory's lock.
	standing standing
	services map[string]protocol.Service // by type://name
	expiry   *time.Timer                 // ends the session
}

// A standing is what a member is under the current policy.
type standing struct {
	protocol.Caller // with only the labels that its role still permits
	role            roles.Role
	revoked         bool
}

func (s standing) entry(event string, t mesh.Target) audit.Entry {
	return audit.Entry{Event: event, Decision: audit.Allow, Node: s.Node, Role: s.Role, Labels: s.Labels, Service: t.Service(), Tool: t.Tool}
}

func (m *member) judge(p roles.Policy) {
	m.standing.role, _ = p.Role(m.Role)
	m.standing.Labels = m.standing.role.Attest(m.Labels)
}

func newDirectory() *directory {
	return &directory{
		members: map[string]*member{}, providers: map[string]map[*member]struct{}{}, flights: map[*flight]struct{}{},
		mirrors: map[*protocol.Session]map[string]*member{}, watchers: map[*watcher]struct{}{},
	}
}

func (d *directory) currentPolicy() roles.Policy {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.policy
}

func (d *directory) standing(m *member) standing {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return m.standing
}

func (d *directory) online(id string) bool {
	d.mu.RLock()
	defer d.mu.RUnlock()
	for _, members := range d.mirrors {
		if members[id] != nil {
			return true
		}
	}
	return d.members[id] != nil
}

func (d *directory) offers(m *member, service string) bool {
	d.mu.RLock()
	defer d.mu.RUnlock()
	_, ok := m.services[service]
	return ok
}

// join enters a node, in the place of any earlier session of its own.
func (d *directory) join(n node, credential protocol.Credential, session *protocol.Session) *member {
	m := &member{node: n, session: session, pace: rate.NewLimiter(100, 1000), expiry: time.AfterFunc(credential.Life, session.Close)}
	m.standing.Caller = protocol.Caller{Node: n.ID, Role: n.Role, Credential: credential.JWT}
	d.mu.Lock()
	defer d.mu.Unlock()
	if old := d.members[n.ID]; old != nil {
		d.expel(old, 0) // changes no longer reach it, so it must not go on deciding
	}
	m.judge(d.policy)
	d.members[n.ID] = m
	d.changed(n.ID)
	return m
}

// renew extends m's session to the life of a new credential.
func (d *directory) renew(m *member, credential protocol.Credential) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if m.standing.revoked {
		return errRevoked()
	}
	if d.members[m.ID] == m {
		m.standing.Credential = credential.JWT
		m.expiry.Reset(credential.Life)
	}
	return nil
}

func (d *directory) leave(m *member) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.expel(m, 0)
	m.expiry.Stop()
}

// expel takes everything from m, and ends its session after a while.
func (d *directory) expel(m *member, after time.Duration) {
	if d.members[m.ID] == m {
		delete(d.members, m.ID)
		d.changed(m.ID)
	}
	d.setServices(m, nil)
	m.judge(roles.Policy{})
	m.expiry.Reset(after)
}

func (d *directory) publish(m *member, services []protocol.Service) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.members[m.ID] == m {
		d.setServices(m, services)
		d.changed(m.ID)
	}
}

func (d *directory) setServices(m *member, services []protocol.Service) {
	for name := range m.services {
		if delete(d.providers[name], m); len(d.providers[name]) == 0 {
			delete(d.providers, name)
		}
	}
	m.services = make(map[string]protocol.Service, len(services))
	for _, service := range services {
		name := service.Target().Service()
		m.services[name] = service
		if d.providers[name] == nil {
			d.providers[name] = map[*member]struct{}{}
		}
		d.providers[name][m] = struct{}{}
	}
}

// apply puts p in force. It returns the record of the calls that it cut.
func (d *directory) apply(p roles.Policy) []audit.Entry {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.policy = p
	for _, m := range d.members {
		m.judge(p)
	}
	for m := range d.remotes {
		m.judge(p)
	}
	return d.cutForbidden()
}

// revoke expels a node, and tells it. It returns the record of the calls that it cut.
func (d *directory) revoke(id string) []audit.Entry {
	d.mu.Lock()
	defer d.mu.Unlock()
	for m := range d.remotes {
		if m.ID == id {
			m.standing.revoked = true
			d.setServices(m, nil)
		}
	}
	m := d.members[id]
	if m == nil {
		return d.cutForbidden()
	}
	labels := m.standing.Labels
	d.expel(m, linger)
	m.standing.revoked, m.standing.Labels = true, labels // for the log
	go func() {                                          // ends with the session at the latest
		if stream, err := m.session.Open(context.Background(), protocol.Request{Op: protocol.OpRevoked}); err == nil {
			stream.Close()
		}
	}()
	return d.cutForbidden()
}
