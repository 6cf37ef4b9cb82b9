package conformance

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/sys/backoff"
)

// waitTimeout is how long a check waits for what should happen at once.
const waitTimeout = 20 * time.Second

const homeSuffix = ".home"

// A trial holds what one check makes, and disposes of it afterwards. It is for
// one goroutine.
type trial struct {
	*site
	provider *spy
	home     string // of its pools, unless their config names another

	pool     Pool // that acquire uses
	cleanups []func()
	err      error // why a fixture could not be made
}

// cleanup has f called at the trial's end, before those that were added earlier.
func (t *trial) cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

func (t *trial) close() {
	for _, f := range slices.Backward(t.cleanups) {
		f()
	}
}

// must leaves the check unproven if err is not nil, whatever it goes on to find.
func (t *trial) must(err error) { t.err = cmp.Or(t.err, err) }

// folder returns a new folder on the host.
func (t *trial) folder() string { return t.mkdir("") }

// newHome returns an empty home that shares the user's images.
func (t *trial) newHome() string {
	dir := t.mkdir(homeSuffix)
	t.must(os.Symlink(t.images, filepath.Join(dir, "images")))
	return dir
}

func (t *trial) mkdir(suffix string) string {
	dir := filepath.Join(t.dir, rand.Text()[:8]+suffix)
	t.must(os.Mkdir(dir, 0o755))
	return dir
}

// open returns a pool of the subject's provider, which is closed for the caller.
func (t *trial) open(_ context.Context, config agentbox.Config) (Pool, error) {
	config.Provider, config.Home = t.provider, cmp.Or(config.Home, t.home)
	pool, err := t.subject.open(config)
	if err != nil {
		return nil, err
	}
	t.cleanup(func() { _ = pool.Close() })
	return pool, nil
}

// configure sets up the pool that acquire uses.
func (t *trial) configure(ctx context.Context, config agentbox.Config) (err error) {
	t.pool, err = t.open(ctx, config)
	return err
}

// acquire returns a lease, which is released for the caller.
func (t *trial) acquire(ctx context.Context, request agentbox.Request) (*agentbox.Lease, error) {
	if t.pool == nil {
		if err := t.configure(ctx, agentbox.Config{}); err != nil {
			return nil, err
		}
	}
	return t.pool.Acquire(ctx, t.request(request))
}

// request gives r the image that the proofs use, and Docker if the subject asks for it.
func (t *trial) request(r agentbox.Request) agentbox.Request {
	r.Image, r.Docker = t.image, t.subject.Docker
	return r
}

// gone returns a violation if the provider or the pool still knows of a sandbox.
func (t *trial) gone(ctx context.Context, id, after string) error {
	listed, err := t.provider.lists(ctx, id)
	if err != nil {
		return err
	} else if listed {
		return violated("the provider still has the sandbox after %s", after)
	}
	leases, err := t.pool.Leases(ctx)
	if slices.ContainsFunc(leases, func(l agentbox.LeaseInfo) bool { return l.ID == id }) {
		return violated("the lease is still on record after %s", after)
	}
	return err
}

// sh runs a script, which stops at its first failure, and returns its output
// without the blanks around it.
func sh(ctx context.Context, r *agentbox.Runner, script string, args ...string) (string, error) {
	out, err := r.Output(ctx, append([]string{"sh", "-ec", script, "probe"}, args...)...)
	return strings.TrimSpace(string(out)), err
}

// users returns a lease's Runner once for each user.
func users(lease *agentbox.Lease) map[agentbox.User]*agentbox.Runner {
	r := lease.Runner()
	return map[agentbox.User]*agentbox.Runner{agentbox.Agent: r, agentbox.Root: r.At(".", agentbox.Root)}
}

// control wraps the reason why an attempt failed even where it was permitted.
func control(err error) error { return fmt.Errorf("the control did not work: %w", err) }

func canary() string { return "canary" + rand.Text() }

// await reports whether done is closed within waitTimeout.
func await(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-time.After(waitTimeout):
	case <-ctx.Done():
	}
	return false
}

// eventually repeats try until it returns nil or waitTimeout is spent. It is for
// what a provider gives no event for.
func eventually(ctx context.Context, try func() error) error {
	began := time.Now()
	pauses := backoff.New(5*time.Millisecond, time.Second)
	for {
		if err := try(); err == nil || time.Since(began) > waitTimeout || pauses.Wait(ctx) != nil {
			return err
		}
	}
}
