package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/network/gateway"
	"github.com/agentbox/agentbox/internal/private"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
)

// A ForkOrder asks for a copy of a kept sandbox.
type ForkOrder struct {
	Name string
	// From is the ID or label of a checkpoint, or "" for the files as they are.
	From string
	// Args has values for the kits' args, such as a token with which the fork joins a mesh.
	Args workload.Choice
}

// Fork makes a sandbox with k's settings, and with copies of its own files and its clones,
// and leaves it running. If that fails, it leaves nothing.
func (k *Kept) Fork(ctx context.Context, order ForkOrder) (_ *Session, err error) {
	fork, err := k.store.Named(ctx, order.Name)
	if err != nil {
		return nil, err
	}
	if _, err := k.load(); err != nil {
		return nil, err
	}
	taken := fault.Hint(fault.Inputf("there is already a sandbox named %s", fork.Name), "choose another name")
	if fork.Exists() { // before any lock, or two forks could wait for each other
		return nil, taken
	}
	lock, err := fork.lockNew(ctx)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if fork.everBooted() {
		return nil, taken
	}
	var owned []string // the provider, once the name is known to be free there
	defer func() {
		if err != nil {
			err = errors.Join(err, fork.erase(context.WithoutCancel(ctx), owned))
		}
	}()
	creator, err := fork.lock(ctx, creatorLock)
	if err != nil {
		return nil, err
	}
	defer creator.Close()
	if err := k.withFiles(ctx, func(pool *agentbox.Pool, r *record) error {
		if err := checkNameIsFree(ctx, pool, fork.Name); err != nil {
			return err
		}
		owned = []string{r.Provider}
		return k.copyTo(ctx, pool, r, fork, order.From)
	}); err != nil {
		return nil, err
	}
	u := &update{Kept: fork, change: Change{Kits: order.Args}, visit: &visit{stay: UntilStopped}, keep: true}
	session, err := u.run(ctx)
	if err == nil {
		os.Remove(creator.Name())
	}
	return session, err
}

// copyTo gives fork its record and its files, from the sandbox that r describes.
func (k *Kept) copyTo(ctx context.Context, pool *agentbox.Pool, r *record, fork *Kept, from string) (err error) {
	next := r.forked(fork.Name, private.Of(pool).KeptID(k.Name))
	var c Checkpoint
	if from != "" {
		if c, err = k.findCheckpoint(ctx, pool, from); err != nil {
			return err
		}
		c.state.applyTo(next)
	}
	if err := fork.save(next); err != nil {
		return err
	}
	defer k.store.Host.Step("Copying " + k.Name)()
	if err := pool.Fork(ctx, k.Name, c.ID, fork.Name); err != nil {
		return err
	}
	if err := k.copyClones(ctx, pool, r.cloneNames(), c, fork); err != nil {
		return fmt.Errorf("fork %s: %w", k.Name, err)
	}
	return nil
}

// copyClones gives fork the named clones as the checkpoint has them, or else as they are.
func (k *Kept) copyClones(ctx context.Context, pool *agentbox.Pool, names []string, c Checkpoint, fork *Kept) error {
	var current []string
	for _, name := range names {
		if saved, ok := c.state.Clones[name]; !ok {
			current = append(current, name)
		} else if err := k.writeClone(ctx, name, saved, filepath.Join(k.checkpointDir(c.ID), name), fork.path(name)); err != nil {
			return err
		}
	}
	if len(current) == 0 {
		return nil
	}
	release, err := k.openClones(ctx, current)
	if err != nil {
		return err
	}
	defer release()
	defer k.tidyCheckpoints(ctx, pool)
	saved, _, err := k.saveClones(ctx, current)
	if err != nil {
		return err
	}
	for _, name := range current {
		if err := k.writeClone(ctx, name, saved[name], filepath.Join(k.path(name), historyDir), fork.path(name)); err != nil {
			return err
		}
	}
	return nil
}

// forked returns the first record of a fork. The sandbox of r has leases with that ID.
func (r *record) forked(name, id string) *record {
	next := *r
	next.Origin, next.Temporary, next.Created = &origin{ID: id, Created: r.Created}, true, time.Now().UTC()
	next.Request.Keep, next.Kits, next.Request.Network.Ports = name, r.Kits.Forked(), nil
	for _, text := range r.Request.Network.Ports {
		port, _ := gateway.ParsePort(text) // it was checked when it was added
		if port.Host.Port() != 0 {
			port.Host = netip.AddrPortFrom(port.Host.Addr(), 0)
			text = port.String()
		}
		if !slices.Contains(next.Request.Network.Ports, text) {
			next.Request.Network.Ports = append(next.Request.Network.Ports, text)
		}
	}
	return &next
}
