package sandbox

import (
	"context"
	"errors"
	"slices"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/checkpoint"
	"github.com/agentbox/agentbox/internal/sandbox/hide"
)

// FolderCheckpoints returns the store of the checkpoints of live folders.
func (s *Store) FolderCheckpoints() *checkpoint.Store {
	store := checkpoint.In(s.Host.Dirs)
	store.WithPool = func(ctx context.Context, use func(*agentbox.Pool) error) error { return s.withPool(ctx, "", use) }
	return store
}

// Cloning returns the sandbox with that name if it has a clone. It returns nil for "", and for one
// that has, or had, only live folders.
func (s *Store) Cloning(ctx context.Context, name string) (*Kept, error) {
	if name == "" {
		return nil, nil
	}
	k, err := s.Named(ctx, name)
	if err != nil {
		return nil, err
	}
	clones, err := k.Clones()
	if len(clones) > 0 {
		return k, nil
	}
	if sessions, _ := s.FolderCheckpoints().History(checkpoint.Scope{Sandbox: name}); len(sessions) > 0 && errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	return nil, err
}

// Diff returns what the last session in scope that changed a live folder did to it.
func (s *Store) Diff(ctx context.Context, scope checkpoint.Scope) (*checkpoint.Diff, error) {
	s.Recover(ctx)
	d, err := s.FolderCheckpoints().Diff(ctx, scope)
	if errors.Is(err, checkpoint.ErrNone) && scope.Sandbox != "" {
		err = fault.Hint(fault.Inputf("%w of a live folder of sandbox %s", checkpoint.ErrNone, scope.Sandbox), "diff shows live folders and clones, and not a sandbox's own files")
	}
	return d, err
}

// DiffLive is [Store.Diff] for a sandbox that has clones. It returns nil if no session has changed a live
// folder, or if it has none: the sessions are then those of an earlier sandbox of that name.
func (k *Kept) DiffLive(ctx context.Context) (*checkpoint.Diff, error) {
	r, err := k.load()
	if err != nil || len(r.writableLiveFolders()) == 0 {
		return nil, err
	}
	d, err := k.store.Diff(ctx, checkpoint.Scope{Sandbox: k.Name})
	if errors.Is(err, checkpoint.ErrNone) {
		return nil, nil
	} else if err != nil || d.Checkpoint == nil {
		return nil, err
	}
	return d, nil
}

func (r *record) writableLiveFolders() (paths []string) {
	for _, folder := range r.Folders {
		if folder.Clone == "" && !folder.ReadOnly {
			paths = append(paths, folder.Path)
		}
	}
	return paths
}

// markFolders adds the sandbox's writable live folders to a checkpoint of its own files.
func (k *Kept) markFolders(ctx context.Context, r *record, c Checkpoint) error {
	notes, err := k.store.FolderCheckpoints().Mark(ctx, k.Name, c.ID, c.Label, r.writableLiveFolders(), hide.Rules{Include: r.Include, Hide: r.Hide, Always: r.Kits.Hidden})
	for _, note := range notes {
		k.store.notef("%s", note)
	}
	return err
}

// A HistoryEntry is a checkpoint of live folders, of a sandbox's own files, or of both.
type HistoryEntry struct {
	checkpoint.Checkpoint
	// OwnFiles says that it has the sandbox's own files and its clones. Reason is then why
	// agentbox took it, unless the user asked for it.
	OwnFiles bool   `json:"own_files,omitempty"`
	Reason   string `json:"reason,omitempty"`
}

// History lists the checkpoints in scope, the oldest first. Those of a sandbox's live folders outlast it.
func (s *Store) History(ctx context.Context, scope checkpoint.Scope) ([]HistoryEntry, error) {
	s.Recover(ctx)
	ofFolders, err := s.FolderCheckpoints().History(scope)
	if err != nil {
		return nil, err
	}
	all := []HistoryEntry{}
	for _, c := range ofFolders {
		all = append(all, HistoryEntry{Checkpoint: c})
	}
	if scope.Sandbox == "" {
		return all, nil
	}
	k, err := s.Named(ctx, scope.Sandbox)
	if err != nil || !k.Exists() && len(all) > 0 {
		return all, err
	}
	own, err := k.Checkpoints(ctx)
	for _, c := range own {
		i := slices.IndexFunc(all, func(e HistoryEntry) bool { return e.ID == c.ID })
		if i < 0 {
			i = len(all)
			all = append(all, HistoryEntry{Checkpoint: checkpoint.Checkpoint{ID: c.ID, Time: c.Time, Kind: "mark", Label: c.Label, Sandbox: k.Name, Folders: []string{}}})
		}
		all[i].OwnFiles, all[i].Reason = true, c.Reason
	}
	slices.SortStableFunc(all, func(a, b HistoryEntry) int { return a.Time.Compare(b.Time) })
	return all, err
}
