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

// revokedSessionLife is how long a revoked node keeps its session, in which everything is
// refused. Whatever it tries in that time is audited under its id.
const revokedSessionLife = time.Minute

// The directory is the live state of the mesh. A call is decided and registered under the same
// lock that a change holds while it cuts calls, so no call can escape a change.
type directory struct {
	mu        sync.RWMutex
	policy    roles.Policy
	members   map[string]*member
	providers map[string]map[*member]struct{} // by type://name
	calls     map[*activeCall]struct{}
	mirrors   map[*protocol.Session]map[string]*member // the members of each other replica
	watchers  map[*watcher]struct{}
}

// A member is a connected node.
type member struct {
	node
	remote     bool // it is connected to another replica, and session is the one to that replica
	session    *protocol.Session
	auditLimit *rate.Limiter // limits the audit entries that it can cause without being allowed anything
	announcing sync.Mutex

	// Guarded by the directory's lock.
	access   access
	services map[string]protocol.Service // by type://name
	expiry   *time.Timer                 // ends the session
}

// An access is a member's identity and rights under the current policy.
type access struct {
	protocol.Caller // with only the labels that its role still permits
	role            roles.Role
	revoked         bool
}

func (s access) entry(event string, t mesh.Target) audit.Entry {
	return audit.Entry{Event: event, Decision: audit.Allow, Node: s.Node, Role: s.Role, Labels: s.Labels, Service: t.Service(), Tool: t.Tool}
}

func (m *member) applyRole(p roles.Policy) {
	m.access.role, _ = p.Role(m.Role)
	m.access.Labels = m.access.role.Attest(m.Labels)
}

func newDirectory() *directory {
	return &directory{
		members: map[string]*member{}, providers: map[string]map[*member]struct{}{}, calls: map[*activeCall]struct{}{},
		mirrors: map[*protocol.Session]map[string]*member{}, watchers: map[*watcher]struct{}{},
	}
}

func (d *directory) currentPolicy() roles.Policy {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.policy
}

func (d *directory) access(m *member) access {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return m.access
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

// join adds a node, replacing any earlier session of the same node.
func (d *directory) join(n node, credential protocol.Credential, session *protocol.Session) *member {
	m := &member{node: n, session: session, auditLimit: rate.NewLimiter(100, 1000), expiry: time.AfterFunc(credential.Life, session.Close)}
	m.access.Caller = protocol.Caller{Node: n.ID, Role: n.Role, Credential: credential.JWT}
	d.mu.Lock()
	defer d.mu.Unlock()
	if old := d.members[n.ID]; old != nil {
		d.expel(old, 0) // it will get no more policy changes, so it must lose its rights
	}
	m.applyRole(d.policy)
	d.members[n.ID] = m
	d.changed(n.ID)
	return m
}

// renew extends m's session to the life of a new credential.
func (d *directory) renew(m *member, credential protocol.Credential) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if m.access.revoked {
		return errRevoked()
	}
	if d.members[m.ID] == m {
		m.access.Credential = credential.JWT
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

// expel takes away m's rights and services, and closes its session once after has passed.
func (d *directory) expel(m *member, after time.Duration) {
	if d.members[m.ID] == m {
		delete(d.members, m.ID)
		d.changed(m.ID)
	}
	d.setServices(m, nil)
	m.applyRole(roles.Policy{})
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

// apply puts p in force. It returns audit entries for the calls that it cut.
func (d *directory) apply(p roles.Policy) []audit.Entry {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.policy = p
	for _, m := range d.members {
		m.applyRole(p)
	}
	for m := range d.remotes {
		m.applyRole(p)
	}
	return d.cutForbidden()
}

// revoke expels a node and notifies it. It returns audit entries for the calls that it cut.
func (d *directory) revoke(id string) []audit.Entry {
	d.mu.Lock()
	defer d.mu.Unlock()
	for m := range d.remotes {
		if m.ID == id {
			m.access.revoked = true
			d.setServices(m, nil)
		}
	}
	m := d.members[id]
	if m == nil {
		return d.cutForbidden()
	}
	labels := m.access.Labels
	d.expel(m, revokedSessionLife)
	m.access.revoked, m.access.Labels = true, labels // expel cleared the labels, which the audit log needs
	go func() {                                      // ends with the session at the latest
		if stream, err := m.session.Open(context.Background(), protocol.Request{Op: protocol.OpRevoked}); err == nil {
			stream.Close()
		}
	}()
	return d.cutForbidden()
}
