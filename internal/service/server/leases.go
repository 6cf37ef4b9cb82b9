package server

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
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
}

// Record describes the lease as it stands.
func (l *Lease) Record() Record {
	record := l.admitted
	record.LeaseInfo = l.Info()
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

// Create takes a lease for a token, if [Token.Permit] has nothing against it.
func (s *Server) Create(ctx context.Context, token *Token, order Order) (lease *Lease, err error) {
	pool, err := s.Pool(order.Provider)
	if err = cmp.Or(token.Permit(order.Request), err); err != nil {
		return nil, err
	}
	if image := order.Image; len(image.Packages) > 0 || image.Base != "" && image.Base != agentbox.Scratch {
		if err := inTurn(ctx, s.building, func() (err error) { order.Image, err = pool.Prepare(ctx, image); return err }); err != nil {
			return nil, err
		}
	}
	if !order.Wait {
		return s.CreateTrusted(ctx, token, order)
	}
	err = within(s.waiting, func() (err error) { lease, err = s.CreateTrusted(ctx, token, order); return err })
	return lease, err
}

// CreateTrusted is Create for an order that the operator's settings have shaped.
// The server's limits and the token's quota still hold.
func (s *Server) CreateTrusted(ctx context.Context, token *Token, order Order) (*Lease, error) {
	pool, err := s.Pool(order.Provider)
	switch {
	case err != nil:
		return nil, err
	case order.Keep != "":
		return nil, fault.Inputf("keep: a server keeps no sandbox beyond its lease")
	case len(encode(order.Metadata)) > maxMetadata:
		return nil, fault.Inputf("metadata: it is over the limit of %v", Size(maxMetadata))
	}
	if err := s.config.Limits.allow(order.Limits); err != nil {
		return nil, fmt.Errorf("%w: %w", api.ErrForbidden, err)
	}
	// What the operator has bounded is enforced or refused, unlike a default.
	bounded := s.config.Limits.pool()
	order.Limits = order.Limits.Or(only(s.config.Defaults.pool(), bounded)).Or(bounded)
	if !token.Can(Host) {
		order.Network.Ceiling = token.Allow
	}
	order.Network.OnDecision = s.observer(token.Name, order.Network.OnDecision)

	who, began := &tenant{token: token, order: order}, time.Now()
	acquired, err := pool.Acquire(context.WithValue(ctx, tenantKey{}, who), order.Request)
	if err != nil {
		s.metrics.leasesRefused.WithLabelValues(api.Describe(err).Code).Inc()
		return nil, err
	}
	s.metrics.leaseStart.Observe(time.Since(began).Seconds())
	return s.hold(acquired, who.row.Record), nil
}

// only returns those of the limits that are also set in mask.
func only(l, mask agentbox.Limits) agentbox.Limits {
	return agentbox.Limits{
		CPUs: min(l.CPUs, mask.CPUs), Memory: min(l.Memory, mask.Memory), Disk: min(l.Disk, mask.Disk),
		Processes: min(l.Processes, mask.Processes), Command: min(l.Command, mask.Command), Output: min(l.Output, mask.Output),
	}
}

// hold makes a lease findable until it ends.
func (s *Server) hold(acquired *agentbox.Lease, admitted Record) *Lease {
	lease := &Lease{acquired, admitted}
	s.held.Store(lease.ID(), lease)
	s.Log.Info("lease started", "lease", lease.ID(), "token", admitted.Token, "provider", admitted.Provider)
	go func() {
		<-lease.Done()
		s.held.Delete(lease.ID())
		s.Log.Info("lease ended", "lease", lease.ID(), "why", lease.Err())
		s.metrics.leasesEnded.WithLabelValues(api.Describe(lease.Err()).Code).Inc()
	}()
	return lease
}

// Find returns a lease that the token may see, or [api.ErrNoLease]. If another
// replica holds it, the error is one for [Server.Relay].
func (s *Server) Find(ctx context.Context, token *Token, id string) (*Lease, error) {
	missing := fmt.Errorf("lease %.40q: %w", id, api.ErrNoLease)
	if held, ok := s.held.Load(id); ok {
		if lease := held.(*Lease); token.sees(lease.admitted.Token) && lease.Err() == nil {
			return lease, nil
		}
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
		return nil, &elsewhere{url}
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
