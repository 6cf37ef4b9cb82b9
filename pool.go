package agentbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/image/imagestore"
	"github.com/agentbox/agentbox/internal/network/gateway"
	"github.com/agentbox/agentbox/internal/private"
	"github.com/agentbox/agentbox/internal/sys/redact"
)

// Config sets up a Pool. Only Provider is required.
type Config struct {
	Provider Provider
	// Home holds images, policy and leases, in the place of $AGENTBOX_HOME.
	Home string
	// Store keeps the leases, in the place of the folder under Home.
	Store Store
	Quota Quota
	// Defaults replace the built-in defaults of a request's Limits.
	Defaults Limits
	// Redact lists values to be blanked out of commands' output, of errors and
	// of what is stored.
	Redact []string

	// Progress is told of slow work, such as building an image.
	Progress func(Progress)
	// Warn is told, once each, of things that do not stop a lease, such as a
	// default limit that cannot be enforced.
	Warn func(error)
}

// Progress reports on one step of slow work. Steps may overlap, and so may the
// calls that report them.
type Progress struct {
	Step        string // such as "Downloading packages"
	Done, Total int64  // bytes or items; Total is 0 if unknown
	Finished    bool
}

// A Pool hands out leases from one provider. It is safe for concurrent use.
type Pool struct {
	poolPart
	config  Config
	dirs    home.Dirs
	images  imagestore.Store
	owner   string
	secrets redact.Secrets
	warned  sync.Map

	life  context.Context // ends with Close
	close context.CancelFunc
	busy  sync.WaitGroup // acquisitions, and leases until their sandbox has stopped

	mu       sync.Mutex
	released chan struct{} // closed and replaced when a lease has ended
	shelves  []warmShelf
	unended  []error // why sandboxes were still running at Close
}

var errPoolClosed = errors.New("the pool is closed")

// NewPool returns a pool, which the caller must close.
func NewPool(config Config) (*Pool, error) {
	if config.Provider == nil {
		return nil, errors.New("open pool: the config names no provider")
	}
	if imagestore.Open == nil {
		return nil, errors.New(`open pool: this program has no image builder: add import _ "github.com/agentbox/agentbox/imagebuilder" to the provider's package`)
	}
	if err := config.Defaults.Check(); err != nil {
		return nil, fault.Inputf("open pool: default %w", err)
	}
	dirs, err := home.At(config.Home)
	if err != nil {
		return nil, err
	}
	if config.Store == nil {
		config.Store = fileStore(filepath.Join(dirs.State, "leases"))
	}
	config.Defaults = config.Defaults.Or(Limits{Processes: defaultProcesses, Output: defaultOutput})
	p := &Pool{config: config, dirs: dirs, secrets: redact.New(config.Redact...), released: make(chan struct{})}
	p.poolPart = private.New(privatePool{p})
	p.images = imagestore.Open(dirs.Images, imageProgress(config.Progress))
	p.life, p.close = context.WithCancel(context.Background())
	if p.owner, err = config.Store.Owner(p.life); err != nil {
		return nil, fault.Hint(fmt.Errorf("open pool: %w", err), "set AGENTBOX_HOME to a folder that you can write to")
	}
	return p, nil
}

// Acquire reserves room in the quota, makes the sandbox and leases it. The
// context bounds only that; the lease then lasts until it is released or expires.
func (p *Pool) Acquire(ctx context.Context, request Request) (*Lease, error) {
	request, err := p.inherit(ctx, request)
	if err != nil {
		return nil, err
	}
	if request, err = request.complete(p.dirs); err != nil {
		return nil, p.secrets.Error(err)
	}
	if err := p.Check(request); err != nil {
		return nil, p.secrets.Error(err)
	}
	if request.Duration == 0 {
		request.Duration = min(defaultDuration, cmp.Or(p.config.Quota.Lease, defaultDuration))
	}
	if err := p.config.Quota.allows(request.Duration); err != nil {
		return nil, err
	}
	if lease := p.leaseSpare(ctx, request); lease != nil {
		return lease, nil
	}
	lease, err := p.provision(ctx, request, false)
	return lease, p.secrets.Error(err)
}

// borrow lends work a sandbox that is outside the quota, to prepare another's
// image or checkout. The request's mounts are taken as they are.
func (p *Pool) borrow(ctx context.Context, request Request, work func(*Runner) error) error {
	request.Mode, request.Dir, request.Duration = Fix, cmp.Or(request.Dir, DefaultDir), defaultDuration
	lease, err := p.provision(ctx, request, true)
	if err != nil {
		return err
	}
	// The hold lets the work outlast a sleep of the machine, and its timeout still ends work that hangs.
	holding, letGo := context.WithTimeout(ctx, defaultDuration)
	defer letGo()
	if err = lease.Hold(holding); err == nil {
		err = work(lease.Runner())
	}
	return errors.Join(err, lease.Release(context.WithoutCancel(ctx)))
}

// Leases lists the leases of all the pools that share this one's store, oldest first.
func (p *Pool) Leases(ctx context.Context) ([]LeaseInfo, error) {
	leases, err := p.config.Store.List(ctx)
	slices.SortFunc(leases, func(a, b LeaseInfo) int { return a.Created.Compare(b.Created) })
	return leases, err
}

// Keeps reports whether the pool's provider has a kept sandbox of that name, running or not.
func (p *Pool) Keeps(ctx context.Context, name string) (bool, error) {
	id := keptID(p.owner, name)
	if h, err := p.readHistory(id); err != nil || h.ours() && h.Pending {
		return err == nil, err
	}
	sandboxes, err := p.config.Provider.List(ctx, p.owner)
	return slices.ContainsFunc(sandboxes, func(s Listing) bool { return s.ID == id }), p.secrets.Error(err)
}

// Remove deletes the files and checkpoints of a kept sandbox, if there are any. It returns
// [ErrInUse] while the sandbox is leased.
func (p *Pool) Remove(ctx context.Context, name string) error {
	id := keptID(p.owner, name)
	claim, err := p.claim(ctx, id)
	if err == nil {
		defer claim.Close()
		gateway.Forget(p.dirs, name)
		err = p.dispose(ctx, claim, id, false)
	}
	if err != nil {
		return fmt.Errorf("remove %s: %w", name, err)
	}
	return nil
}

// Close releases the pool's leases and waits for their sandboxes to stop. Any
// that would not are named in the error and left to a later [Pool.Sweep].
func (p *Pool) Close() error {
	p.mu.Lock()
	p.close()
	p.mu.Unlock()
	p.busy.Wait()
	p.images.Close()
	return errors.Join(p.unended...)
}

// enter counts the caller as busy, unless the pool is closed.
func (p *Pool) enter() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life.Err() != nil {
		return errPoolClosed
	}
	p.busy.Add(1)
	return nil
}

// leave undoes enter and wakes those who wait for room. The error, if any, says
// why a sandbox was left running.
func (p *Pool) leave(unended error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if unended != nil {
		p.unended = append(p.unended, unended)
	}
	close(p.released)
	p.released = make(chan struct{})
	p.busy.Done()
}

func (p *Pool) nextRelease() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.released
}

func (p *Pool) warn(err error) {
	key := err.Error()
	if missing, ok := errors.AsType[*fault.NotAppliedError](err); ok {
		key = fmt.Sprint(missing.Limits) // its reason may name the sandbox
	}
	if _, seen := p.warned.LoadOrStore(key, true); !seen && p.config.Warn != nil {
		p.config.Warn(p.secrets.Error(err))
	}
}

// warnNotApplied gives one warning for all the default limits that are missing,
// and returns their names.
func (p *Pool) warnNotApplied(reasons map[string]error) []string {
	names := slices.Sorted(maps.Keys(reasons))
	if len(names) > 0 {
		p.warn(&fault.NotAppliedError{Limits: names, Reason: reasons[names[0]]})
	}
	return names
}
