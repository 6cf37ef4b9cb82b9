package agentbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
)

// inherit gives a request what it leaves out of the one that its checkpoint comes from.
func (p *Pool) inherit(ctx context.Context, r Request) (Request, error) {
	if r.From == "" {
		return r, nil
	}
	err := p.withCheckpoint(ctx, r.From, func(h *history, _ storedCheckpoint) error {
		if r.Resume && h.Keep != "" {
			return fault.Inputf("resume: the checkpoint is of the kept sandbox %s, so restore that", h.Keep)
		}
		if h.Origin == nil {
			return nil
		}
		if reflect.ValueOf(r.Image).IsZero() {
			r.Image = h.Origin.Image
		}
		r.Dir, r.Repository = cmp.Or(r.Dir, h.Origin.Dir), cmp.Or(r.Repository, h.Origin.Repository)
		if r.Repository == h.Origin.Repository {
			r.Mode = cmp.Or(r.Mode, h.Origin.Mode)
		}
		return nil
	})
	return r, p.checkpointError("start from a checkpoint", err)
}

// leaseID returns the ID of a request's lease.
func (p *Pool) leaseID(ctx context.Context, r Request) (id string, err error) {
	switch {
	case r.Keep != "":
		return keptID(p.owner, r.Keep), nil
	case !r.Resume:
		return newID(), nil
	}
	err = p.withCheckpoint(ctx, r.From, func(h *history, _ storedCheckpoint) error {
		id = h.id
		return nil
	})
	return id, err
}

// pendingFiles returns the copy that a sandbox is to start from, if any, having written
// out its checkout. The caller has the sandbox's claim, and calls started once it runs.
func (p *Pool) pendingFiles(ctx context.Context, id string, r Request) (*savedFiles, error) {
	disk := r.Limits.Or(p.config.Defaults).Disk
	if !p.Capabilities().DiskLimit {
		disk = 0
	}
	if r.From != "" {
		err := p.withCheckpoint(ctx, r.From, func(h *history, c storedCheckpoint) error {
			switch {
			case disk > 0 && c.Size > disk:
				return fault.Inputf("its files take %d MiB, which is over the limit of %d MiB on the disk", (c.Size+1<<20-1)>>20, disk>>20)
			case r.Commit != "" && r.Commit != c.Files.Commit:
				return fault.Inputf("commit %q: the checkpoint decides the checkout", r.Commit)
			case (r.Repository != "") != (c.Files.Commit != ""):
				return fault.Inputf("the request must name a repository if the checkpoint has a checkout, and only then")
			}
			return h.copyTo(ctx, c.Files, id, "")
		})
		if err != nil {
			return nil, fmt.Errorf("start from a checkpoint: %w", err)
		}
	} else if r.Keep == "" || p.Capabilities().Checkpoints == nil {
		return nil, nil
	}
	h, err := p.readHistory(id)
	if err != nil || !h.ours() {
		return nil, err
	}
	if r.Keep != "" && h.Disk != disk {
		err = p.withHistory(ctx, id, func(h *history) error {
			h.Keep, h.Disk = r.Keep, disk
			return h.store(ctx)
		})
	}
	if err != nil || !h.Pending {
		return nil, err
	}
	if err := p.restoreCheckout(ctx, id, *h.Base, r.Keep != ""); err != nil {
		return nil, fmt.Errorf("write out the checkpoint's checkout: %w", err)
	}
	return h.Base, nil
}

// started records that a sandbox's pending files have been written out. Until then no
// command has run, so a crash only has them written out again.
func (p *Pool) started(ctx context.Context, id string) error {
	return p.withHistory(ctx, id, func(h *history) error {
		h.Pending = false
		return h.write()
	})
}

func (p *Pool) restoreCheckout(ctx context.Context, id string, files savedFiles, durable bool) error {
	if err := p.removeCheckout(id); err != nil || files.Commit == "" {
		return err
	}
	dir := p.checkoutDir(id)
	if err := p.checkoutSnapshots(id).Restore(ctx, files.Name, filepath.Join(dir, "tree"), durable); err != nil {
		return err
	}
	if files.Overlaid {
		if err := atomicfile.Write(filepath.Join(dir, overlaidMarker), nil, 0o600); err != nil {
			return err
		}
	}
	if err := atomicfile.Write(filepath.Join(dir, "commit"), []byte(files.Commit), 0o600); err != nil {
		return err
	}
	return atomicfile.SyncDir(filepath.Dir(dir))
}

// keptCheckout describes the checkout of a kept sandbox. The commit is empty if it has none.
func keptCheckout(dir string) (commit string, overlaid bool, err error) {
	text, err := os.ReadFile(filepath.Join(dir, "commit"))
	if errors.Is(err, fs.ErrNotExist) {
		return "", false, nil
	}
	_, noMarker := os.Stat(filepath.Join(dir, overlaidMarker))
	return string(text), noMarker == nil, err
}
