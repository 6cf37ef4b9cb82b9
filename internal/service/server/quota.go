package server

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/service/server/replica"
)

// An admission is what the ledger must know of a new lease besides its LeaseInfo.
// It is a value of the context, the only thing that Acquire passes on to a Store.
type admission struct {
	token    *Token
	metadata map[string]string
	limits   agentbox.Limits
	network  agentbox.Network // for a replica that takes the lease over
	admitted Record           // set by admit
}

type admissionKey struct{}

// admit completes a new lease's row, and holds it to the bounds that the pool
// does not know of: memory, and its token's share.
func (s *Server) admit(ctx context.Context, lease *row, others []row) error {
	if lease.Auxiliary {
		return nil
	}
	pending, ok := ctx.Value(admissionKey{}).(*admission)
	if !ok {
		pending = &admission{token: Own()} // a step of a build, or a task's replay
	}
	lease.Token, lease.Metadata, lease.Network = pending.token.Name, pending.metadata, pending.network
	lease.Reserved = pending.limits.Or(s.config.Defaults.pool()).Memory
	pending.admitted = lease.Record

	var all, own, here Size
	var count int
	for _, r := range append(others, *lease) {
		all += Size(r.Reserved)
		if r.Token == lease.Token {
			own, count = own+Size(r.Reserved), count+1
		}
		if r.Replica == lease.Replica && (r.Provider == "local" || r.Provider == "docker") {
			here += Size(r.Reserved)
		}
	}
	full := func(whose string, most Size) error {
		return fmt.Errorf("%w: %s leases may reserve %v of memory in all, and this one asks for %v", agentbox.ErrQuota, whose, most, Size(lease.Reserved))
	}
	switch token, quota := pending.token, s.config.Quota; {
	case token.Leases > 0 && count > token.Leases:
		return fmt.Errorf("%w: the most leases at once of the token %s is %d", agentbox.ErrQuota, token.Name, token.Leases)
	case token.Memory > 0 && own > token.Memory:
		return full("this token's", token.Memory)
	case quota.Memory > 0 && all > quota.Memory:
		return full("the server's", quota.Memory)
	case quota.Memory == 0 && machineMemory() > 0 && here > machineMemory():
		return full("this machine's", machineMemory())
	}
	return nil
}

// machineMemory is 0 where it is not known.
var machineMemory = sync.OnceValue(func() Size {
	var kilobytes int64
	text, _ := os.ReadFile("/proc/meminfo")
	_, _ = fmt.Sscanf(string(text), "MemTotal: %d", &kilobytes)
	return Size(kilobytes << 10)
})

// A fenced provider touches no sandbox unless its replica is sure to be alive.
// It also starts only so many at once, so that a burst slows no running one.
type fenced struct {
	agentbox.Provider
	replica  *replica.Replica
	starting chan struct{}
}

func (f fenced) Create(ctx context.Context, spec agentbox.Spec) (sandbox agentbox.Sandbox, err error) {
	err = inTurn(ctx, f.starting, func() (err error) { sandbox, err = f.Provider.Create(ctx, spec); return err })
	return sandbox, err
}

func (f fenced) Connect(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	if err := f.replica.Fence(ctx); err != nil {
		return nil, err
	}
	return f.Provider.Connect(ctx, id)
}

func (f fenced) Stop(ctx context.Context, id string) error {
	if err := f.replica.Fence(ctx); err != nil {
		return err
	}
	return f.Provider.Stop(ctx, id)
}

func (f fenced) Destroy(ctx context.Context, id string) error {
	if err := f.replica.Fence(ctx); err != nil {
		return err
	}
	return f.Provider.Destroy(ctx, id)
}

// inTurn calls do once there is a free slot.
func inTurn(ctx context.Context, slots chan struct{}, do func() error) error {
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
		return do()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
