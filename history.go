package agentbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/backend/snapshot"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/filelock"
)

const historyFormat = 1

var errDamagedHistory = errors.New("it is damaged")

// A history is the record of one sandbox's checkpoints. Storing it is the one step
// by which a checkpoint, a restore or a fork happens. What it does not name is deleted.
type history struct {
	pool *Pool
	id   string // the sandbox's

	Version  int    `json:"version"`
	Owner    string `json:"owner"`
	Provider string `json:"provider"`
	Keep     string `json:"keep,omitempty"`
	Disk     int64  `json:"disk,omitempty"` // the limit of its latest start

	Checkpoints []storedCheckpoint `json:"checkpoints,omitempty"` // oldest first
	// Base is the copy that the sandbox's files were last the same as. The next one shares content with it.
	Base *savedFiles `json:"base,omitempty"`
	// Pending means that Base is the sandbox's files, and has yet to be written out.
	Pending bool `json:"pending,omitempty"`
	// Origin is what the sandbox was started with. Only a Lease knows it.
	Origin *origin `json:"origin,omitempty"`
}

type storedCheckpoint struct {
	Checkpoint
	Files savedFiles `json:"files"`
}

func (c storedCheckpoint) expired() bool { return !c.Expires.IsZero() && time.Now().After(c.Expires) }

// savedFiles is a copy of a sandbox's files. The provider has one part of it, and
// the pool the checkout, under the same name.
type savedFiles struct {
	Name string `json:"name"`
	Saved
	// Commit is that of the checkout, or empty if there is none.
	Commit   string `json:"commit,omitempty"`
	Overlaid bool   `json:"overlaid,omitempty"` // see overlaidMarker
	// Below is the size of an overlaid checkout. The sandbox did not write it, so it is no part of Size.
	Below int64 `json:"below,omitempty"`
}

// An origin is the part of a request on which a sandbox's files depend.
type origin struct {
	Image      Image  `json:"image"` // pinned
	Dir        string `json:"dir"`
	Repository string `json:"repository,omitempty"`
	Mode       Mode   `json:"mode"`
}

func (p *Pool) historyDir() string           { return filepath.Join(p.dirs.State, "saved") }
func (p *Pool) historyPath(id string) string { return filepath.Join(p.historyDir(), id+".json") }
func (p *Pool) historyLock(id string) string { return filepath.Join(p.historyDir(), id+".lock") }

func (p *Pool) checkoutSnapshots(id string) snapshot.Store {
	return snapshot.Store(filepath.Join(p.historyDir(), id+".checkout"))
}

// originImage is the name under which the image store keeps a history's layers.
func originImage(id string) string { return id + " checkpoints" }

func (p *Pool) historyIDs() (ids []string, err error) {
	files, err := os.ReadDir(p.historyDir())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, file := range files {
		if id, ok := strings.CutSuffix(file.Name(), ".json"); ok && validID(id) {
			ids = append(ids, id)
		}
	}
	return ids, err
}

func (p *Pool) emptyHistory(id string) *history {
	return &history{pool: p, id: id, Owner: p.owner, Provider: p.config.Provider.Name()}
}

// readHistory returns an empty history, of version 0, if none is stored.
func (p *Pool) readHistory(id string) (*history, error) {
	h := p.emptyHistory(id)
	data, err := os.ReadFile(p.historyPath(id))
	if errors.Is(err, fs.ErrNotExist) {
		return h, nil
	} else if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, h); err != nil {
		return nil, fault.Hint(fmt.Errorf("read %s: %w: %w", p.historyPath(id), errDamagedHistory, err), "delete that file, which gives up the sandbox's checkpoints")
	}
	if h.Version != historyFormat {
		return nil, fault.Hint(fmt.Errorf("read %s: its format is %d, and this program reads %d", p.historyPath(id), h.Version, historyFormat), "upgrade agentbox")
	}
	return h, nil
}

func (h *history) stored() bool { return h.Version != 0 }

// empty reports whether the history need not be stored.
func (h *history) empty() bool {
	return len(h.Checkpoints) == 0 && h.Base == nil && (h.Disk == 0 || h.Keep == "")
}

func (h *history) ours() bool {
	return h.Owner == h.pool.owner && h.Provider == h.pool.config.Provider.Name()
}

// lockHistory waits for the sole right to change a history and the copies that it names.
func (p *Pool) lockHistory(ctx context.Context, id string) (unlock func(), err error) {
	if err := os.MkdirAll(p.historyDir(), 0o700); err != nil {
		return nil, err
	}
	lock, err := filelock.Lock(ctx, p.historyLock(id))
	if err != nil {
		return nil, err
	}
	return func() {
		os.Remove(lock.Name())
		lock.Close()
	}, nil
}

// withHistory calls use under the history's lock.
func (p *Pool) withHistory(ctx context.Context, id string, use func(*history) error) error {
	if _, err := p.checkpointer(); err != nil {
		return err
	}
	unlock, err := p.lockHistory(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	h, err := p.readHistory(id)
	if err != nil {
		return err
	} else if !h.ours() {
		return fault.Inputf("the sandbox's checkpoints are on the %s provider", h.Provider)
	}
	if err = use(h); err != nil {
		if last, readErr := p.readHistory(id); readErr == nil {
			last.prune(ctx)
		}
	}
	return err
}

// withCheckpoint is withHistory for whichever sandbox has a checkpoint.
func (p *Pool) withCheckpoint(ctx context.Context, id string, use func(*history, storedCheckpoint) error) error {
	if _, err := p.checkpointer(); err != nil {
		return err
	}
	sandboxes, err := p.historyIDs()
	if err != nil {
		return err
	}
	for _, sandbox := range sandboxes {
		if len(id) != checkpointIDLength || !strings.HasPrefix(sandbox, id[:checkpointIDPrefix]) {
			continue
		}
		if h, err := p.readHistory(sandbox); err != nil {
			return err
		} else if _, err := h.find(id); err != nil || !h.ours() {
			continue
		}
		return p.withHistory(ctx, sandbox, func(h *history) error {
			c, err := h.find(id)
			if err != nil {
				return err
			}
			return use(h, c)
		})
	}
	return noCheckpoint(id)
}

func (h *history) find(id string) (storedCheckpoint, error) {
	for _, c := range h.Checkpoints {
		if c.ID == id && !c.expired() {
			return c, nil
		}
	}
	return storedCheckpoint{}, noCheckpoint(id)
}

func noCheckpoint(id string) error {
	return fault.Input(refusal{fmt.Sprintf("there is no checkpoint %.40q", id), fs.ErrNotExist})
}

// drop removes checkpoints. Their files do not stay behind as the Base, unless they are pending.
func (h *history) drop(unwanted func(storedCheckpoint) bool) {
	h.Checkpoints = slices.DeleteFunc(h.Checkpoints, func(c storedCheckpoint) bool {
		if unwanted(c) && h.Base != nil && h.Base.Name == c.Files.Name && !h.Pending {
			h.Base = nil
		}
		return unwanted(c)
	})
	if last := len(h.Checkpoints) - 1; h.Base == nil && last >= 0 {
		h.Base = new(h.Checkpoints[last].Files)
	}
}

// copies returns all that the history names, each once.
func (h *history) copies() (all []savedFiles) {
	for _, c := range h.Checkpoints {
		all = append(all, c.Files)
	}
	if h.Base != nil {
		all = append(all, *h.Base)
	}
	slices.SortFunc(all, func(a, b savedFiles) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(all, func(a, b savedFiles) bool { return a.Name == b.Name })
}

// bytes is what the copies take together.
func (h *history) bytes() (total int64) {
	seen := map[string]bool{}
	for _, files := range h.copies() {
		for name, size := range files.Parts {
			if !seen[name] {
				seen[name], total = true, total+size
			}
		}
	}
	return total
}

// write stores the history, and returns once it is on the disk.
func (h *history) write() error {
	h.Version = historyFormat
	data, err := json.Marshal(h)
	if err != nil {
		return err
	}
	return atomicfile.Write(h.pool.historyPath(h.id), data, 0o600)
}

// store is write, and then deletes the copies that are not needed any more.
func (h *history) store(ctx context.Context) error {
	if err := h.write(); err != nil {
		return err
	}
	h.prune(ctx)
	return nil
}

// prune only warns of a failure, since the next change tries again.
func (h *history) prune(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), answerTimeout)
	defer cancel()
	if err := h.deleteUnused(ctx); err != nil {
		h.pool.warn(fmt.Errorf("delete old checkpoints: %w", err))
	}
}

// deleteUnused deletes the copies that a stored history does not name, and the history too if it says nothing.
func (h *history) deleteUnused(ctx context.Context) error {
	var names, checkouts []string
	for _, files := range h.copies() {
		if names = append(names, files.Name); files.Commit != "" {
			checkouts = append(checkouts, files.Name)
		}
	}
	p := h.pool
	if err := p.Capabilities().Checkpoints.Prune(ctx, h.id, names); err != nil {
		return err
	}
	if err := p.checkoutSnapshots(h.id).Prune(checkouts); err != nil || !h.empty() || !h.stored() {
		return err
	}
	if err := p.images.Forget(originImage(h.id)); err != nil {
		return err
	}
	return atomicfile.Remove(p.historyPath(h.id))
}

// changeHistory stores what change makes of a history, if there is one and it is this pool's.
func (p *Pool) changeHistory(ctx context.Context, id string, change func(*history)) error {
	if h, err := p.readHistory(id); err != nil || !h.stored() || !h.ours() || p.Capabilities().Checkpoints == nil {
		return err
	}
	return p.withHistory(ctx, id, func(h *history) error {
		change(h)
		if err := h.write(); err != nil {
			return err
		}
		return h.deleteUnused(ctx)
	})
}

// forgetFiles is for a sandbox that has been destroyed. The checkpoints of one that was not kept stay until they expire.
func (p *Pool) forgetFiles(ctx context.Context, id string) error {
	if _, err := p.readHistory(id); errors.Is(err, errDamagedHistory) {
		if err := p.emptyHistory(id).write(); err != nil {
			return err
		}
	}
	return p.changeHistory(ctx, id, func(h *history) {
		if h.Base, h.Pending, h.Disk = nil, false, 0; h.Keep != "" {
			h.Checkpoints = nil
		}
	})
}

// expireCheckpoints deletes those whose time has come, and what an interrupted first checkpoint or fork left.
func (p *Pool) expireCheckpoints(ctx context.Context) error {
	ids, err := p.historyIDs()
	errs := []error{err}
	for _, id := range ids {
		h, err := p.readHistory(id)
		if err == nil && (h.empty() || slices.ContainsFunc(h.Checkpoints, storedCheckpoint.expired)) {
			err = p.changeHistory(ctx, id, func(h *history) { h.drop(storedCheckpoint.expired) })
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
