package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/network/gateway"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
	"github.com/agentbox/agentbox/internal/sys/removeall"
)

// An Order asks a store for a sandbox of this machine's user.
type Order struct {
	Spec
	// Name is WORKLOAD-FOLDER if empty.
	Name string
	// Provider is the default one if empty, or that of the sandbox that is reused.
	Provider string
	// Clone puts a private copy of its repository in the place of the first folder.
	Clone bool
	// FixedLease says that the user chose the request's Duration, which is then not renewed.
	FixedLease bool
	// Remove, for [Store.Run], deletes the sandbox when the session ends, unless
	// that would drop a clone's unapplied work. Force drops that too.
	Remove, Force bool
}

// Create makes a sandbox and leaves it running. If there is one of that name and
// kind, it adds the order's rules, variables, limits and lease to it.
func (s *Store) Create(ctx context.Context, order Order) (*Session, error) {
	return s.open(ctx, &opening{Order: order, visit: visit{stay: UntilStopped}})
}

// Run is Create for one command. The sandbox stops when nothing uses it any more.
// What the order grants, its variables and its lease last only for the session.
// Its denies and limits stay.
func (s *Store) Run(ctx context.Context, order Order) (*Session, error) {
	o := &opening{Order: order, visit: visit{stay: WhileUsed}, perRun: !order.Remove}
	return s.open(ctx, o)
}

// An opening is one call of Create or Run.
type opening struct {
	Order
	visit  visit
	perRun bool // the order's grants are the visit's, and not the sandbox's

	kits   *workload.Selection
	cloned string // the top of the working tree to clone
}

func (s *Store) open(ctx context.Context, o *opening) (_ *Session, err error) {
	o.Spec = o.personal(o.FixedLease)
	if err := o.check(s.Host); err != nil {
		return nil, err
	}
	if o.kits, err = workload.Select(ctx, s.Host, o.choice()); err != nil {
		return nil, err
	}
	defer o.kits.Close()
	name := cmp.Or(o.Name, defaultName(o.kits.Name(), o.Folders))
	if o.Remove && o.Name == "" {
		if !o.Clone {
			return s.startUnnamed(ctx, o)
		}
		name = name[:min(len(name), 56)] + "-" + strings.ToLower(rand.Text()[:6])
		s.removeAbandoned(ctx) // nobody will ask for those of earlier runs by name
	}
	k, err := s.Named(ctx, name)
	if err != nil {
		return nil, err
	}
	lock, err := k.lockNew(ctx)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	switch stored, err := k.load(); {
	case errors.Is(err, ErrNotFound):
		return k.create(ctx, o)
	case err != nil:
		return nil, err
	case stored.Temporary:
		return nil, fault.Hint(fault.Inputf("sandbox %s is removed when the run that made it ends", name), "choose another --name, or use `agentbox exec`")
	case o.Remove:
		return nil, fault.Hint(fault.Inputf("there is already a sandbox named %s", name), "choose another --name")
	default:
		return k.reuse(ctx, o, stored)
	}
}

func (o *opening) check(host Host) error {
	if o.Name != "" {
		if err := home.CheckName(o.Name); err != nil {
			return err
		}
	}
	if err := checkFolders(o.Folders); err != nil || !o.Clone {
		return err
	}
	if len(o.Folders) == 0 {
		return fault.Inputf("there is no folder to clone")
	}
	first := o.Folders[0]
	source, err := gitrepo.Find(first.Path)
	switch {
	case errors.Is(err, gitrepo.ErrNone) || err == nil && source.Top == "":
		return fault.Hint(fault.Inputf("clone %s: it is not in a git repository's working tree", first.Path),
			"run `git init` there, or leave out --clone")
	case err != nil:
		return err
	case first.ReadOnly:
		return fault.Inputf("a clone cannot be read-only: leave out :ro, since the original is never changed anyway")
	}
	o.cloned = source.Top
	_, err = workspace.ParseFolder(source.Top, host.Dirs)
	return err
}

// lasting returns what the order changes for good, and gives the rest to the visit.
func (o *opening) lasting() Change {
	n := o.Request.Network
	change := Change{
		Network: Lists(n), Env: o.Env, Limits: o.Request.Limits, Lease: o.Request.Duration, FixedLease: o.FixedLease,
	}
	if !o.perRun {
		return change
	}
	o.visit.extra, o.visit.env = change.Network, change.Env
	o.visit.extra.Deny, change.Network, change.Env = nil, gateway.Settings{Deny: n.Deny}, nil
	if o.FixedLease {
		o.visit.lease, change.Lease, change.FixedLease = change.Lease, 0, false
	}
	return change
}

// startUnnamed holds a sandbox that nobody else will want in this process, with
// no record and no supervisor.
func (s *Store) startUnnamed(ctx context.Context, o *opening) (_ *Session, err error) {
	pool, _, err := s.OpenPool(ctx, o.Provider)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, pool.Close())
		}
	}()
	plan, err := build(ctx, s.Host, pool, o.Spec, o.kits)
	if err != nil {
		return nil, err
	}
	instance, err := plan.Start(ctx, pool.Acquire)
	if err != nil {
		return nil, err
	}
	session := &Session{Lease: instance.Lease, Kits: instance.Kits, Renews: !o.FixedLease}
	session.onClose(pool.Close)
	return session, nil
}

// create makes the sandbox and boots it, or leaves nothing of it. The caller holds the life lock.
func (k *Kept) create(ctx context.Context, o *opening) (_ *Session, err error) {
	if k.everBooted() {
		return nil, fault.Hint(fault.Inputf("sandbox %s has lost its record, but may still have files", k.Name), "remove it: agentbox rm "+k.Name)
	}
	var owned []string // the provider, once the name is known to be free there
	defer func() {
		if err != nil {
			err = errors.Join(err, k.erase(context.WithoutCancel(ctx), owned))
		}
	}()
	creator, err := k.lock(ctx, creatorLock)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil || !o.Remove {
			os.Remove(creator.Name())
			creator.Close()
		}
	}()
	pool, provider, err := k.store.OpenPool(ctx, o.Provider)
	if err != nil {
		return nil, err
	}
	defer pool.Close()
	r, err := k.firstRecord(ctx, pool, o)
	if err != nil {
		return nil, err
	}
	r.Provider, owned = provider, []string{provider}
	if err := k.save(r); err != nil {
		return nil, err
	}
	u := &update{Kept: k, visit: &o.visit, keep: !o.Remove}
	session, err := u.run(ctx)
	if err == nil && o.Remove {
		remove := func() error { return k.removeTemporary(context.WithoutCancel(ctx), creator, o.Force) }
		session.closers = slices.Insert(session.closers, 0, remove) // to be called last
	}
	return session, err
}

// firstRecord builds and clones what a new sandbox needs.
func (k *Kept) firstRecord(ctx context.Context, pool *agentbox.Pool, o *opening) (*record, error) {
	kept := o.Spec
	kept.Request.Keep = k.Name
	if err := checkCapabilities(pool, kept); err != nil {
		return nil, err
	}
	if taken, err := pool.Keeps(ctx, k.Name); err != nil {
		return nil, err
	} else if taken {
		return nil, fault.Hint(fault.Inputf("the name %s belongs to a sandbox that a program keeps through the Go package", k.Name),
			"choose another --name, or have that program call Pool.Remove")
	}
	change := o.lasting()
	if err := k.store.checkSecrets(slices.Concat(change.Network.Secrets, o.visit.extra.Secrets)); err != nil {
		return nil, err
	}
	r := &record{Created: time.Now().UTC(), Request: o.Request, Folders: o.Folders, Cloned: o.cloned, Temporary: true}
	r.Request.Keep, r.Request.Duration, r.FixedLease, r.Env = k.Name, change.Lease, change.FixedLease, change.Env
	r.setNetwork(change.Network)
	var err error
	if r.Kits, err = o.kits.Build(ctx, pool, o.Request); err != nil || r.Cloned == "" {
		return r, err
	}
	defer k.store.Host.Step("Cloning " + r.Cloned)()
	if err := removeall.Tree(k.path(cloneDir)); err != nil { // one that a crash left unfinished
		return nil, err
	}
	return r, workspace.NewClone(ctx, pool, r.Folders[0].Path, k.path(cloneDir), r.Kits.Hidden)
}

// reuse joins a kept sandbox that is of the kind ordered. The caller holds the life lock.
func (k *Kept) reuse(ctx context.Context, o *opening, stored *record) (*Session, error) {
	if difference := o.mismatch(stored); difference != "" {
		return nil, fault.Hint(fault.Inputf("sandbox %s cannot be reused: %s", k.Name, difference),
			fmt.Sprintf("give this one another --name, change that one with `agentbox set %[1]s`, or remove it with `agentbox rm %[1]s`", k.Name))
	}
	if stored.Cloned != "" {
		k.store.notef("Sandbox %s has the clone of %s, without your later changes. For a new one, give another --name.",
			k.Name, stored.Created.Local().Format("2006-01-02 15:04"))
	}
	u := &update{Kept: k, change: o.lasting(), visit: &o.visit, selection: o.kits}
	session, err := u.run(ctx)
	if err != nil || !o.perRun {
		return session, err
	}
	if len(without(u.change.Network.Deny, stored.Request.Network.Deny)) > 0 {
		k.store.notef("Sandbox %[1]s keeps this run's --deny rules, until `agentbox policy rm --sandbox %[1]s RULE`.", k.Name)
	}
	if u.next.Request.Limits != stored.Request.Limits {
		k.store.notef("Sandbox %[1]s keeps this run's limits, until `agentbox set %[1]s` changes them.", k.Name)
	}
	return session, nil
}

// mismatch says how a stored sandbox is not the one ordered, or returns "".
func (o *opening) mismatch(stored *record) string {
	packages := o.Request.Image.Packages
	switch missing := slices.IndexFunc(packages, func(name string) bool { return !slices.Contains(stored.packages(), name) }); {
	case !stored.hasFolders(o.Folders):
		return fmt.Sprintf("its folders are %v, not %v", stored.Folders, o.Folders)
	case stored.Cloned != "" && o.cloned == "":
		return "it was made with --clone"
	case stored.Cloned != o.cloned:
		return "it was made without --clone"
	case o.Provider != "" && o.Provider != "auto" && o.Provider != stored.Provider:
		return fmt.Sprintf("its provider is %s, not %s", stored.Provider, o.Provider)
	case o.Request.Image.Desktop && !stored.Request.Image.Desktop:
		return "it was made without --desktop"
	case missing >= 0:
		return "it was made without the package " + packages[missing]
	}
	return o.kits.Differs(stored.Kits, stored.SetKits...)
}

// hasFolders reports whether the sandbox has the folders wanted and no others. A
// folder that was added to it later need not be named, and one that was made
// read-only later may be named as writable.
func (r *record) hasFolders(wanted []workspace.Folder) bool {
	var has []workspace.Folder
	for _, folder := range r.Folders {
		i := slices.IndexFunc(wanted, func(w workspace.Folder) bool { return w.Path == folder.Path })
		switch later := slices.Contains(r.SetFolders, folder.Path); {
		case later && i < 0:
		case later && folder.ReadOnly:
			has = append(has, wanted[i])
		default:
			has = append(has, folder)
		}
	}
	return slices.Equal(has, wanted)
}
