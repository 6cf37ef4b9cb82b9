package agentbox

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/network/gateway"
	"github.com/agentbox/agentbox/internal/wire"
)

// answerTimeout is the longest that a guest or a provider may take over
// something that needs no work to speak of.
const answerTimeout = time.Minute

// An ownedLease is the pool's side of a lease: the record, the sandbox and the
// network, from their making to their end.
type ownedLease struct {
	pool    *Pool
	lease   *Lease
	claim   Claim
	network *gateway.Gateway
	linger  time.Duration

	// What a checkpoint must know of the start.
	image    Image
	overlaid bool // the checkout is a copy-on-write mount

	deadline *deadline
	attempt  chan error    // yields the result of an attempt to stop the sandbox
	retry    chan struct{} // asks for the next attempt now
	stopped  chan struct{}
}

func (p *Pool) provision(ctx context.Context, request Request, auxiliary bool) (*Lease, error) {
	return p.startAndWatch(ctx,
		func(ctx context.Context) (*ownedLease, error) { return p.admit(ctx, &request, auxiliary) },
		func(t *ownedLease, ctx context.Context) error { return t.start(ctx, request) })
}

// startAndWatch starts a sandbox, and the goroutine that ends it at its deadline.
func (p *Pool) startAndWatch(ctx context.Context, admit func(context.Context) (*ownedLease, error), start func(*ownedLease, context.Context) error) (*Lease, error) {
	t, err := p.startLease(ctx, admit, start)
	if err != nil {
		return nil, err
	}
	go t.run()
	return t.lease, nil
}

// startLease calls admit to record the lease and start to reach its guest. The caller
// must then run it. If start fails, the sandbox is disposed of.
func (p *Pool) startLease(ctx context.Context, admit func(context.Context) (*ownedLease, error), start func(*ownedLease, context.Context) error) (*ownedLease, error) {
	if err := p.enter(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(p.life, func() { cancel(errPoolClosed) })()

	t, err := admit(ctx)
	if err != nil {
		p.leave(nil)
		return nil, err
	}
	if err := start(t, ctx); err != nil {
		t.lease.end(err)
		go t.run()
		_ = t.release(context.WithoutCancel(ctx)) // run keeps trying if this fails
		return nil, err
	}
	return t, nil
}

// admit prepares the request's image, which may take minutes that should not
// be the lease's, and then stores the lease's record.
func (p *Pool) admit(ctx context.Context, request *Request, auxiliary bool) (_ *ownedLease, err error) {
	if repository, err := canonicalRepository(request.Repository); err == nil {
		request.Repository = repository
	} else if request.From == "" { // a checkpoint has its checkout, and needs no source
		return nil, err
	}
	if request.Image, err = p.Prepare(ctx, request.Image); err != nil {
		return nil, err
	}
	if request.Docker {
		if err := p.addDocker(ctx, &request.Image); err != nil {
			return nil, err
		}
	}
	info := LeaseInfo{
		Provider: p.config.Provider.Name(), State: Provisioning,
		Task: p.secrets.String(request.Task), Repository: request.Repository, Commit: request.Commit,
		Mode: request.Mode, Dir: request.Dir, Keep: request.Keep, Auxiliary: auxiliary,
	}
	if info.ID, err = p.leaseID(ctx, *request); err != nil {
		return nil, err
	}
	claim, err := p.claim(ctx, info.ID)
	if err != nil {
		return nil, err
	}
	if err := p.reserve(ctx, claim, &info, request.Duration, request.Wait); err != nil {
		claim.Close()
		return nil, err
	}
	return p.newOwnedLease(claim, info), nil
}

func (p *Pool) newOwnedLease(claim Claim, info LeaseInfo) *ownedLease {
	t := &ownedLease{
		pool: p, claim: claim, linger: info.Linger, deadline: newDeadline(info),
		attempt: make(chan error), retry: make(chan struct{}), stopped: make(chan struct{}),
	}
	t.lease = newLease(info, t, p.secrets)
	return t
}

// start makes the sandbox and its network. The gateway comes first: it refuses
// a request sooner, and makes its certificates while the sandbox boots.
func (t *ownedLease) start(ctx context.Context, request Request) (err error) {
	ctx, cancel := context.WithDeadlineCause(ctx, t.lease.Info().Deadline, ErrExpired)
	defer cancel()
	if t.network, err = t.pool.openGateway(request.Network, t.lease.Info(), request.Docker); err != nil {
		return err
	}
	if err := t.boot(ctx, request); err != nil {
		return err
	}
	if err := t.network.Attach(ctx, t.lease.session.Load); err != nil {
		return err
	}
	return t.claim.Save(ctx, t.lease.Info(), nil)
}

// boot makes the sandbox and greets its guest.
func (t *ownedLease) boot(ctx context.Context, request Request) error {
	p, info := t.pool, t.lease.Info()
	pending, err := p.pendingFiles(ctx, info.ID, request)
	if err != nil {
		return err
	}
	mounts, err := p.checkout(ctx, request, &info)
	if err != nil {
		return err
	}
	t.image, t.overlaid = request.Image, len(mounts) > 0 && mounts[0].Access == CopyOnWrite
	mounts = append(mounts, request.Mounts...)
	slices.SortStableFunc(mounts, func(a, b Mount) int { return strings.Count(a.Target, "/") - strings.Count(b.Target, "/") })
	if request.Keep != "" {
		if err := p.images.Keep(info.ID, storedLayers(request.Image.Layers)); err != nil {
			return err
		}
	}
	spec := Spec{
		ID: info.ID, Owner: p.owner, Hostname: hostname(request.Keep),
		Layers: request.Image.Layers, Env: request.Image.Env, Mounts: mounts,
		Limits: request.Limits, Defaults: p.config.Defaults, Deadline: info.Deadline, Keep: request.Keep != "", Docker: request.Docker,
	}
	if pending != nil {
		spec.Restore = pending.Name
	}
	sandbox, err := p.config.Provider.Create(ctx, spec)
	if err != nil {
		return fmt.Errorf("create sandbox: %w", err)
	}
	t.linger, t.lease.givesBack = sandbox.Linger, sandbox.GivesBack
	if err := t.greet(ctx, wire.Client(sandbox.Stream)); err != nil {
		return fmt.Errorf("start sandbox: %w", err)
	}
	if pending != nil {
		if err := p.started(ctx, info.ID); err != nil {
			return err
		}
	}

	wanted := request.Limits.Or(p.config.Defaults)
	info.State, info.Limits, info.NotApplied = Active, sandbox.Limits, p.warnNotApplied(sandbox.NotApplied)
	info.Limits.Command, info.Limits.Output, info.Linger = wanted.Command, wanted.Output, t.linger
	t.lease.update(info)
	return nil
}

// connect gives a network to a sandbox that is running already, at the end of session.
func (t *ownedLease) connect(ctx context.Context, network Network, session *wire.Session) (err error) {
	if t.network, err = t.pool.openGateway(network, t.lease.Info(), false); err != nil {
		session.Close()
		return err
	}
	if err := t.greet(ctx, session); err != nil {
		return err
	}
	return t.network.Attach(ctx, t.lease.session.Load)
}

// greet makes session the lease's stream.
func (t *ownedLease) greet(ctx context.Context, session *wire.Session) error {
	t.lease.session.Store(session)
	if t.network != nil { // a spare has none yet
		go session.Serve(t.network.Handlers()) // until the session is closed
	}
	ctx, cancel := context.WithTimeoutCause(ctx, answerTimeout, fmt.Errorf("the guest did not answer in %v", answerTimeout))
	defer cancel()
	info := t.lease.Info()
	hello := wire.Hello{Version: wire.Version, Renew: t.guestTime(), Linger: t.linger, Dir: info.Dir}
	return session.Do(ctx, wire.OpHello, hello, nil)
}
