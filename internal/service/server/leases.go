package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
	"github.com/agentbox/agentbox/internal/service/server/api"
)

const maxMetadata = 64 << 10

type (
	// An Order is a request for a lease.
	Order = api.Order
	// A Record describes a lease, on whichever replica.
	Record = api.Record
)

// A Lease is one that this replica holds. Renew and release it as any other.
type Lease struct {
	*agentbox.Lease
	admitted Record
	notes    *notes
	command  *api.Command       // for the answer to its order
	order    *Order             // nil unless it was taken with one
	kits     *workload.Bundle   // nil without any
	files    sandbox.SavedFiles // what it started with
	changing sync.Mutex         // its network
}

// Record describes the lease as it stands.
func (l *Lease) Record() Record {
	record := l.admitted
	record.LeaseInfo, record.Notes = l.Info(), l.notes.list()
	return record
}

// Pool returns the pool of a provider, or of the first for "". It is for building
// images: a lease that is taken from it directly cannot be found or listed.
func (s *Server) Pool(provider string) (*agentbox.Pool, error) {
	if pool := s.pools[provider]; pool != nil {
		return pool, nil
	}
	return nil, fault.Inputf("the server has no provider %.40q: it has %q", provider, s.config.Providers)
}

// Terms are what differs between the leases of one plan.
type Terms struct {
	Token    *Token
	Provider string // the server's first if empty
	Metadata map[string]string
	// Adjust, unless it is nil, changes the plan's request or refuses it.
	Adjust func(*agentbox.Request) error

	notes   *notes
	command *api.Command
	order   *Order
	from    *start
	// networkFromArgs keeps the lease's network out of the database.
	networkFromArgs bool
}

// Start boots a plan as a lease, which can be found once it is set up. The
// server's limits and the token's quota hold, but the plan is trusted: pass
// whatever a caller has chosen of it through [Token.Permit] first.
func (s *Server) Start(ctx context.Context, plan *sandbox.Plan, terms Terms) (*Lease, error) {
	pool, err := s.Pool(terms.Provider)
	if err != nil {
		return nil, err
	}
	if len(encode(terms.Metadata)) > maxMetadata {
		return nil, fault.Inputf("metadata: it is over the limit of %v", Size(maxMetadata))
	}
	pending, began := &admission{token: terms.Token, metadata: terms.Metadata}, time.Now()
	instance, err := plan.Start(ctx, func(ctx context.Context, request agentbox.Request) (*agentbox.Lease, error) {
		if err := s.applyTerms(&request, terms); err != nil {
			return nil, err
		}
		pending.limits, pending.network = request.Limits, request.Network
		if terms.networkFromArgs || terms.Token.Name == Own().Name { // the server's own leases are never taken over
			pending.network = agentbox.Network{Mode: agentbox.NetworkNone}
		}
		lease, err := pool.Acquire(context.WithValue(ctx, admissionKey{}, pending), request)
		if err != nil || terms.from == nil {
			return lease, err
		}
		if err := terms.from.Files.ForgetOrigin(ctx, lease, request.Mounts); err != nil {
			return nil, errors.Join(err, lease.Release(context.WithoutCancel(ctx)))
		}
		return lease, nil
	})
	if err != nil {
		s.metrics.leasesRefused.WithLabelValues(api.Describe(err).Code).Inc()
		return nil, err
	}
	s.metrics.leaseStart.Observe(time.Since(began).Seconds())
	lease := &Lease{Lease: instance.Lease, admitted: pending.admitted, notes: terms.notes, command: terms.command, order: terms.order, kits: instance.Kits}
	if terms.from != nil {
		lease.files = terms.from.Files
	}
	s.hold(lease)
	return lease, nil
}

// applyTerms holds a request to the server's limits and to the token's ceiling.
func (s *Server) applyTerms(request *agentbox.Request, terms Terms) error {
	if terms.Adjust != nil {
		if err := terms.Adjust(request); err != nil {
			return err
		}
	}
	if terms.from != nil {
		terms.from.apply(request)
	}
	if err := terms.Token.permitDocker(request.Docker); err != nil { // a kit may have asked for it
		return err
	}
	if err := s.config.Limits.allow(request.Limits); err != nil {
		return fmt.Errorf("%w: %w", api.ErrForbidden, err)
	}
	request.Limits = request.Limits.Or(s.Limits())
	if !terms.Token.Can(Host) {
		request.Network.Ceiling = terms.Token.Allow
	}
	request.Network.OnDecision = s.observer(terms.Token.Name, request.Network.OnDecision)
	return nil
}

// Limits returns those that a lease must ask for unless it names its own. What
// the operator has bounded is thereby enforced or refused, unlike a default.
func (s *Server) Limits() agentbox.Limits {
	bounded := s.config.Limits.pool()
	return only(s.config.Defaults.pool(), bounded).Or(bounded)
}

// SetNetwork replaces a lease's network, also for a replica that takes it over.
func (s *Server) SetNetwork(ctx context.Context, lease *Lease, network agentbox.Network) error {
	lease.changing.Lock()
	defer lease.changing.Unlock()
	if err := lease.SetNetwork(ctx, network); err != nil {
		return err
	}
	return s.ledger.saveNetwork(context.WithoutCancel(ctx), lease.ID(), network)
}

// only returns those of the limits that are also set in mask.
func only(l, mask agentbox.Limits) agentbox.Limits {
	return agentbox.Limits{
		CPUs: min(l.CPUs, mask.CPUs), Memory: min(l.Memory, mask.Memory), Disk: min(l.Disk, mask.Disk),
		Processes: min(l.Processes, mask.Processes), Command: min(l.Command, mask.Command), Output: min(l.Output, mask.Output),
	}
}

// hold makes a lease findable until it ends.
func (s *Server) hold(lease *Lease) {
	s.held.Store(lease.ID(), lease)
	s.Log.Info("lease started", "lease", lease.ID(), "token", lease.admitted.Token, "provider", lease.admitted.Provider)
	go func() {
		<-lease.Done()
		s.held.CompareAndDelete(lease.ID(), lease) // a restore may have taken its place
		s.Log.Info("lease ended", "lease", lease.ID(), "why", lease.Err())
		s.metrics.leasesEnded.WithLabelValues(api.Describe(lease.Err()).Code).Inc()
	}()
}

// Find returns a lease that the token may see, or [api.ErrNoLease]. If another
// replica holds it, the error is one for [Server.Relay].
func (s *Server) Find(ctx context.Context, token *Token, id string) (*Lease, error) {
	missing := fmt.Errorf("lease %.40q: %w", id, api.ErrNoLease)
	held, ok := s.held.Load(id)
	if lease, _ := held.(*Lease); ok && token.sees(lease.admitted.Token) && lease.Err() == nil {
		return lease, nil
	} else if owner, restoring := s.restoring.Load(id); restoring && token.sees(owner.(string)) {
		return nil, errRestoring
	} else if ok {
		return nil, missing
	}
	if home.CheckName(id) != nil {
		return nil, missing
	}
	rows, err := selectRows(ctx, s.DB, `WHERE id = $1`, id)
	if err != nil {
		return nil, err
	} else if len(rows) == 0 || !token.sees(rows[0].Token) || rows[0].State != agentbox.Active {
		return nil, missing
	} else if rows[0].Replica == s.Replica.ID {
		if _, ok := s.adopting.Load(id); ok {
			return nil, fmt.Errorf("%w: the lease is being taken over", api.ErrBusy)
		}
		return nil, missing
	}
	switch url, err := s.Replica.Locate(ctx, rows[0].Replica); {
	case err != nil:
		return nil, err
	case url != "":
		return nil, &heldElsewhereError{url}
	case rows[0].adoptable():
		return nil, fmt.Errorf("%w: the lease is being taken over", api.ErrBusy)
	}
	return nil, missing
}

// List returns the leases of all replicas that the token may see, oldest first.
func (s *Server) List(ctx context.Context, token *Token) ([]Record, error) {
	rows, err := selectRows(ctx, s.DB, "")
	records := []Record{}
	for _, r := range rows {
		if token.sees(r.Token) && !r.Auxiliary {
			records = append(records, r.Record)
		}
	}
	slices.SortFunc(records, func(a, b Record) int { return a.Created.Compare(b.Created) })
	return records, err
}
