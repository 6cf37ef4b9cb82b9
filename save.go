package agentbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/agentbox/agentbox/internal/backend/idrange"
	"github.com/agentbox/agentbox/internal/backend/snapshot"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
)

// The bounds of one sandbox's checkpoints.
const (
	maxLabel                   = 200 // bytes
	maxUnlabelled, maxLabelled = 50, 100
	checkpointBytes            = 20 << 30
	keptAge, leaseAge          = 30 * 24 * time.Hour, 7 * 24 * time.Hour
)

// A checkpoint's ID starts like its sandbox's, so that finding it takes few reads.
const checkpointIDLength, checkpointIDPrefix = 12, 4

// take adds a checkpoint. The lease is nil unless this process has it. Without one,
// a checkpoint that comes before a restore is stored in the same step that restores.
func (h *history) take(ctx context.Context, still stillness, c Checkpoint, lease *ownedLease) (Checkpoint, error) {
	if len(c.Label) > maxLabel || !utf8.ValidString(c.Label) || strings.ContainsFunc(c.Label, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return Checkpoint{}, fault.Inputf("label %.40q: want printable text of at most %d bytes", c.Label, maxLabel)
	}
	if c.Label != "" && h.count(true) >= maxLabelled {
		return Checkpoint{}, noRoom(fmt.Sprintf("a sandbox may have %d checkpoints with a label", maxLabelled))
	}
	if lease != nil {
		if err := h.noteOrigin(lease); err != nil {
			return Checkpoint{}, err
		}
	}
	restored, _ := h.find(c.BeforeRestore)
	files, err := h.saveFiles(ctx, still, lease)
	if err != nil {
		return Checkpoint{}, err
	}
	c.ID, c.Label = h.id[:checkpointIDPrefix]+newID()[:checkpointIDLength-checkpointIDPrefix], h.pool.secrets.String(c.Label)
	c.Time, c.Size, c.Lease = time.Now().UTC(), files.Size, h.id
	if h.Keep == "" {
		c.Expires = c.Time.Add(leaseAge)
	} else if c.Label == "" {
		c.Expires = c.Time.Add(keptAge)
	}
	h.Checkpoints, h.Base = append(h.Checkpoints, storedCheckpoint{c, files}), &files
	if restored.ID != "" && lease == nil {
		h.Base, h.Pending = &restored.Files, true
	}
	if err := h.makeRoom(storedCheckpoint{c, files}); err != nil {
		return Checkpoint{}, err
	}
	return c, h.store(ctx)
}

func (h *history) count(labelled bool) (n int) {
	for _, c := range h.Checkpoints {
		if (c.Label != "") == labelled && !c.expired() {
			n++
		}
	}
	return n
}

// makeRoom drops the checkpoints that must go for the newest. A restore is never
// refused: it may exceed the bound by the two checkpoints that it is between.
func (h *history) makeRoom(newest storedCheckpoint) error {
	bound := cmp.Or(2*h.Disk, max(checkpointBytes, 4*newest.Size)) + newest.Files.Below
	h.drop(storedCheckpoint.expired)
	for h.count(false) > maxUnlabelled || h.bytes() > bound {
		oldest := slices.IndexFunc(h.Checkpoints, func(c storedCheckpoint) bool {
			return c.Label == "" && c.ID != newest.ID && c.ID != newest.BeforeRestore
		})
		if oldest >= 0 {
			h.Checkpoints = slices.Delete(h.Checkpoints, oldest, oldest+1)
		} else if len(h.Checkpoints) == 1 || newest.BeforeRestore != "" {
			break
		} else {
			return noRoom(fmt.Sprintf("the sandbox's checkpoints may take %d MiB, and would take %d MiB", bound>>20, (h.bytes()+1<<20-1)>>20))
		}
	}
	return nil
}

func noRoom(why string) error {
	return fault.Hint(fmt.Errorf("%w: %s", ErrQuota, why), "remove a checkpoint that has a label")
}

// noteOrigin records what a lease was started with, and keeps its image from being pruned.
func (h *history) noteOrigin(lease *ownedLease) error {
	info := lease.lease.Info()
	h.Keep, h.Disk = info.Keep, info.Limits.Disk
	if h.Origin == nil || !slices.Equal(h.Origin.Image.Layers, lease.image.Layers) {
		if !h.stored() { // or else a crash would leave what nothing names
			if err := h.write(); err != nil {
				return err
			}
		}
		if err := h.pool.images.Keep(originImage(h.id), storedLayers(lease.image.Layers)); err != nil {
			return err
		}
	}
	h.Origin = &origin{Image: lease.image, Dir: info.Dir, Repository: info.Repository, Mode: info.Mode}
	return nil
}

// saveFiles returns a copy of the sandbox's files as they are now.
func (h *history) saveFiles(ctx context.Context, still stillness, lease *ownedLease) (files savedFiles, err error) {
	if h.Pending {
		return *h.Base, nil
	}
	if !h.stored() { // or else a crash would leave what nothing names
		if err := h.write(); err != nil {
			return files, err
		}
	}
	p, previous := h.pool, *cmp.Or(h.Base, &savedFiles{})
	dir := p.checkoutDir(h.id)
	files.Name = newID()
	if h.Keep == "" {
		files.Commit, files.Overlaid = lease.lease.Info().Commit, lease.overlaid
	} else if files.Commit, files.Overlaid, err = keptCheckout(dir); err != nil {
		return files, err
	}
	err = still(ctx, func() (err error) {
		files.Saved, err = p.Capabilities().Checkpoints.Save(ctx, h.id, files.Name, previous.Name)
		if errors.Is(err, fs.ErrNotExist) && !h.exists(ctx) {
			return fault.Input(refusal{"there is no such sandbox", fs.ErrNotExist})
		} else if err != nil || files.Commit == "" {
			return err
		}
		tree, err := os.Open(filepath.Join(dir, "tree"))
		if err != nil {
			return err
		}
		defer tree.Close()
		helper, _ := home.Program("agentbox-guest") // without it, a file that cannot be read is an error
		checkout, err := p.checkoutSnapshots(h.id).Take(ctx, files.Name, previous.Name, snapshot.Source{Dir: tree, Helper: idrange.Helper{Program: helper}})
		parts := checkout.Parts()
		maps.Copy(parts, files.Parts)
		if files.Parts = parts; files.Overlaid {
			files.Below = checkout.Size
		} else {
			files.Size += checkout.Size
		}
		return err
	})
	return files, err
}

// exists reports whether the provider may have the sandbox.
func (h *history) exists(ctx context.Context) bool {
	all, err := h.pool.config.Provider.List(ctx, h.pool.owner)
	return err != nil || slices.ContainsFunc(all, func(s Listing) bool { return s.ID == h.id })
}

// copyTo makes files the pending ones of another sandbox, whose claim the caller has.
func (h *history) copyTo(ctx context.Context, files savedFiles, id, keep string) error {
	p := h.pool
	give := func(to *history) error {
		if to.Keep = keep; !to.stored() {
			if err := to.write(); err != nil {
				return err
			}
		}
		if id != h.id {
			if err := p.Capabilities().Checkpoints.Copy(ctx, h.id, files.Name, id); err != nil {
				return err
			}
			if files.Commit != "" {
				if err := p.checkoutSnapshots(h.id).Copy(files.Name, p.checkoutSnapshots(id)); err != nil {
					return err
				}
			}
		}
		to.Base, to.Pending = &files, true
		return to.write()
	}
	if id == h.id {
		return give(h)
	}
	return p.withHistory(ctx, id, give)
}
