package control

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/admin"
	"github.com/agentbox/agentbox/internal/mesh/audit"
	"github.com/agentbox/agentbox/internal/mesh/protocol"
)

// An activeCall is a call that is being relayed.
type activeCall struct {
	caller *member
	call   protocol.Call
	target mesh.Target
	cut    context.CancelCauseFunc

	// Guarded by the directory's lock, and written only by the call's own goroutine.
	provider *member
	service  protocol.Service // as the provider offered it when the call began
	access   access           // the caller's, when the call began
}

func (f *activeCall) entry(event string) audit.Entry {
	e := f.access.entry(event, f.target)
	e.Method, e.Path = f.call.Method, f.call.Path
	if f.provider != nil {
		e.Provider = f.provider.ID
	}
	return e
}

// mayCall is the part of a call's decision that depends only on the caller.
func (s access) mayCall(t mesh.Target) *mesh.Error {
	switch {
	case s.revoked:
		return errRevoked()
	case !s.role.MayCall(t):
		return mesh.Errorf(mesh.Denied, "role %s may not call %s", s.Role, t)
	}
	return nil
}

// mayServe is the other part: whether this provider may serve that caller.
func (s access) mayServe(service protocol.Service, caller access, required mesh.Labels) *mesh.Error {
	name := service.Target()
	if s.revoked || !s.role.MayPublish(name) {
		return mesh.Errorf(mesh.Denied, "node %s may no longer publish %s", s.Node, name)
	}
	if missing := caller.Labels.Lacks(service.RequireLabels); missing != nil {
		return mesh.Errorf(mesh.Denied, "%s admits only callers with the label %s", name, missing)
	}
	if missing := s.Labels.Lacks(required); missing != nil {
		return mesh.Errorf(mesh.Denied, "no provider of %s has the label %s", name, missing)
	}
	return nil
}

// route decides whether f is allowed, and picks a provider at random from those not yet tried,
// preferring one that lists the tool. It returns how many others it could have picked. From
// then until finish is called, a change that forbids f cuts it.
func (d *directory) route(f *activeCall, tried []*member) (others int, refusal *mesh.Error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.calls, f)
	if f.caller.remote {
		f.caller.applyRole(d.policy)
	}
	f.provider, f.access = nil, f.caller.access
	if refusal := f.access.mayCall(f.target); refusal != nil {
		return 0, refusal
	}
	name := f.target.Service()
	refusal = mesh.Errorf(mesh.Unavailable, "no connected node provides %s", name)
	if f.call.Node != "" {
		refusal = mesh.Errorf(mesh.Unavailable, "node %.40q does not provide %s", f.call.Node, name)
	}
	var listing, rest []*member // rest do not list the tool, but their lists may be out of date
	for m := range d.providers[name] {
		if f.call.Node != "" && f.call.Node != m.ID || m.remote && f.caller.remote || slices.Contains(tried, m) || !m.access.role.MayPublish(f.target) {
			continue
		}
		service := m.services[name]
		if why := m.access.mayServe(service, f.access, f.call.RequiredLabels); why != nil {
			refusal = why
		} else if slices.ContainsFunc(service.Tools, func(t protocol.Tool) bool { return t.Name == f.target.Tool }) {
			listing = append(listing, m)
		} else {
			rest = append(rest, m)
		}
	}
	if len(listing) == 0 {
		listing = rest
	}
	if len(listing) == 0 {
		return 0, refusal
	}
	f.provider = listing[rand.N(len(listing))]
	f.service = f.provider.services[name]
	d.calls[f] = struct{}{}
	return len(listing) - 1, nil
}

func (d *directory) finish(f *activeCall) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.calls, f)
}

// cutForbidden decides every call in flight again, and cuts those that are not allowed.
func (d *directory) cutForbidden() (cuts []audit.Entry) {
	for f := range d.calls {
		why := f.caller.access.mayCall(f.target)
		if why == nil {
			why = f.provider.access.mayServe(f.service, f.caller.access, f.call.RequiredLabels)
		}
		if why != nil {
			f.cut(why)
			delete(d.calls, f)
			e := f.entry(audit.Cut)
			e.Decision, e.Reason = audit.Deny, why.Message
			cuts = append(cuts, e)
		}
	}
	return cuts
}

// each visits the services that may be published, in order of name and node.
func (d *directory) each(visit func(*member, protocol.Service)) {
	for _, name := range slices.Sorted(maps.Keys(d.providers)) {
		for _, m := range slices.SortedFunc(maps.Keys(d.providers[name]), func(a, b *member) int { return cmp.Compare(a.ID, b.ID) }) {
			if service := m.services[name]; m.access.role.MayPublish(service.Target()) {
				visit(m, service)
			}
		}
	}
}

// find returns the offers that match q, cut down to what caller may use.
func (d *directory) find(caller *member, q protocol.Query) ([]protocol.Offer, error) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if caller.access.revoked {
		return nil, errRevoked()
	}
	is := func(want, have string) bool { return want == "" || want == have }
	offers := []protocol.Offer{}
	d.each(func(m *member, service protocol.Service) {
		if !is(q.Type, service.Type) || !is(q.Name, service.Name) || !is(q.Node, m.ID) || q.Limit > 0 && len(offers) == q.Limit ||
			caller.access.mayCall(service.Target()) != nil || m.access.mayServe(service, caller.access, nil) != nil {
			return
		}
		tools := service.Tools
		service.Tools, service.RequireLabels = nil, nil
		for _, tool := range tools {
			if q.Tools && is(q.Tool, tool.Name) && caller.access.role.MayCall(mesh.Target{Type: service.Type, Name: service.Name, Tool: tool.Name}) {
				if !q.Schemas {
					tool.InputSchema, tool.OutputSchema = nil, nil
				}
				service.Tools = append(service.Tools, tool)
			}
		}
		if q.Tools && len(service.Tools) == 0 {
			return
		}
		if q.Offset--; q.Offset < 0 {
			offers = append(offers, protocol.Offer{Node: m.ID, Labels: m.access.Labels, Service: service})
		}
	})
	return offers, nil
}

// catalog returns every offer, for an admin.
func (d *directory) catalog() []admin.Service {
	d.mu.RLock()
	defer d.mu.RUnlock()
	all := []admin.Service{}
	d.each(func(m *member, s protocol.Service) {
		row := admin.Service{Service: s.Target().Service(), Type: s.Type, Name: s.Name, Node: m.ID, Description: s.Description, RequireLabels: s.RequireLabels}
		for _, tool := range s.Tools {
			row.Tools = append(row.Tools, tool.Name)
		}
		all = append(all, row)
	})
	return all
}
