package control

import (
	"context"
	"time"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/admin"
	"github.com/agentbox/agentbox/internal/mesh/protocol"
)

// opWatch asks another replica for the presence of its nodes, now and as it changes.
const opWatch protocol.Op = "watch"

// A replica sends an empty presence every peerHeartbeat. One that is silent for peerTimeout is
// disconnected.
const (
	peerHeartbeat = 500 * time.Millisecond
	peerTimeout   = 5 * time.Second
)

// A presence is what one replica tells another about a node. The zero value is a heartbeat.
type presence struct {
	Node     string             `json:"node,omitempty"`
	Online   bool               `json:"online,omitempty"`
	Role     string             `json:"role,omitempty"`
	Labels   mesh.Labels        `json:"labels,omitempty"`
	Services []protocol.Service `json:"services,omitempty"`
}

// A watcher is another replica that receives presences. However far it falls behind, it holds
// at most one id for each node.
type watcher struct {
	pending map[string]struct{} // guarded by the directory's lock
	wake    chan struct{}
}

func (s *Server) servePeer(ctx context.Context, request protocol.Request, stream *protocol.Stream) error {
	switch {
	case request.Op == opWatch:
		return s.directory.watch(ctx, stream)
	case request.Op == protocol.OpCall && request.Caller != nil:
		return s.forward(ctx, request, stream)
	}
	return mesh.Errorf(mesh.Invalid, "this replica has no operation %.40q", request.Op)
}

// forward relays another replica's call to a provider that is connected here. The other
// replica audits it. Both check it against the policy, so that either can cut it if the other
// is stuck.
func (s *Server) forward(ctx context.Context, request protocol.Request, down *protocol.Stream) error {
	target, err := checkCall(request.Call)
	if err == nil {
		err = s.refresh(ctx)
	}
	if err != nil {
		return err
	}
	ctx, cut := context.WithCancelCause(ctx)
	defer cut(nil)
	defer protocol.CutWhenDone(ctx, down)()
	caller := newRemote(request.Caller.Node, request.Caller.Role, request.Caller.Labels)
	caller.access.Credential = request.Caller.Credential
	f := &activeCall{caller: caller, call: request.Call, target: target, cut: cut}
	defer s.directory.finish(f)
	if _, refusal := s.directory.route(f, nil); refusal != nil {
		return refusal
	}
	up, err := f.provider.session.Open(ctx, request)
	if err != nil {
		return err
	}
	defer protocol.Cut(up, nil)
	defer protocol.CutWhenDone(ctx, up)()
	splice(ctx, f, down, up)
	return nil
}

// newRemote returns a member that is connected to another replica.
func newRemote(id, role string, labels mesh.Labels) *member {
	m := &member{node: node{Node: admin.Node{ID: id, Role: role, Labels: labels}}, remote: true}
	m.access.Caller = protocol.Caller{Node: id, Role: role}
	return m
}

// changed queues an update about a node for the other replicas.
func (d *directory) changed(id string) {
	for w := range d.watchers {
		w.pending[id] = struct{}{}
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
}

// watch sends another replica the presence of the nodes here, until ctx or the stream ends.
func (d *directory) watch(ctx context.Context, stream *protocol.Stream) error {
	w := &watcher{pending: map[string]struct{}{}, wake: make(chan struct{}, 1)}
	d.mu.Lock()
	d.watchers[w] = struct{}{}
	for id := range d.members {
		w.pending[id] = struct{}{}
	}
	d.mu.Unlock()
	defer func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.watchers, w)
	}()
	for tick := time.Tick(peerHeartbeat); ; {
		for _, p := range append(d.takePending(w), presence{}) {
			if err := protocol.Send(stream, p); err != nil {
				return err
			}
		}
		select {
		case <-w.wake:
		case <-tick:
		case <-ctx.Done():
			return nil
		}
	}
}

func (d *directory) takePending(w *watcher) (takePending []presence) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for id := range w.pending {
		p := presence{Node: id}
		if m := d.members[id]; m != nil {
			p.Online, p.Role, p.Labels = true, m.Role, m.Labels
			for _, service := range m.services {
				p.Services = append(p.Services, service)
			}
		}
		takePending = append(takePending, p)
	}
	clear(w.pending)
	return takePending
}

// mirror records what the replica at the other end of peer says about a node.
func (d *directory) mirror(peer *protocol.Session, p presence) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.mirrors[peer] == nil {
		d.mirrors[peer] = map[string]*member{}
	}
	m := d.mirrors[peer][p.Node]
	if m == nil {
		m = newRemote(p.Node, p.Role, p.Labels)
		m.session = peer
		m.applyRole(d.policy)
	}
	d.setServices(m, p.Services)
	if d.mirrors[peer][p.Node] = m; !p.Online {
		delete(d.mirrors[peer], p.Node)
	}
}

// dropMirror forgets the nodes of a replica.
func (d *directory) dropMirror(peer *protocol.Session) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, m := range d.mirrors[peer] {
		d.setServices(m, nil)
	}
	delete(d.mirrors, peer)
}

// remotes yields the members that are connected to other replicas: those that
// are mirrored here, and those whose calls pass through.
func (d *directory) remotes(yield func(*member) bool) {
	for _, members := range d.mirrors {
		for _, m := range members {
			if !yield(m) {
				return
			}
		}
	}
	for f := range d.calls {
		if f.caller.remote && !yield(f.caller) {
			return
		}
	}
}
