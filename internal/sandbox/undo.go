package sandbox

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sandbox/checkpoint"
)

// An UndoPlan is what an undo will do: to live folders, to a sandbox's own files, or to a removal.
type UndoPlan struct {
	*checkpoint.Plan
	// OwnFiles is the checkpoint that the sandbox's own files and its clones go back to.
	OwnFiles *Checkpoint `json:"own_files,omitempty"`
	// Removed is the sandbox that is brought back.
	Removed *Removed `json:"removed,omitempty"`

	// Sandbox is the one that was named, or whose own files are restored.
	Sandbox string `json:"-"`
}

// Empty reports whether there is nothing to do.
func (p *UndoPlan) Empty() bool { return p.Plan.Empty() && p.OwnFiles == nil && p.Removed == nil }

// Knows reports whether name is that of a sandbox, or of one that something is left of.
func (s *Store) Knows(name string) bool {
	if home.CheckName(name) != nil {
		return false
	}
	if _, err := s.Removed(name); err == nil || (&Kept{name, s}).Exists() {
		return true
	}
	sessions, _ := s.FolderCheckpoints().History(checkpoint.Scope{Sandbox: name})
	return len(sessions) > 0
}

// PlanUndo works out what an undo would do, and changes nothing.
func (s *Store) PlanUndo(ctx context.Context, r checkpoint.Request) (*UndoPlan, error) {
	s.Recover(ctx) // or a killed sandbox's last commits would arrive after the undo
	p := &UndoPlan{Plan: checkpoint.NoPlan(), Sandbox: r.Scope.Sandbox}
	var k *Kept
	if p.Sandbox != "" {
		var err error
		if k, err = s.Named(ctx, p.Sandbox); err != nil {
			return nil, err
		}
		if removed, err := s.Removed(p.Sandbox); err == nil && !k.Exists() && r.To == "" && len(r.Paths) == 0 {
			p.Removed = &removed
			return p, nil
		}
		if r.To == "" && len(r.Paths) == 0 && k.Exists() {
			if r.To, err = s.lastRestore(ctx, r.Scope); err != nil {
				return nil, err
			}
		}
		if p.OwnFiles, err = k.ownCheckpoint(ctx, r.To); err != nil {
			return nil, err
		} else if p.OwnFiles != nil {
			r.To = p.OwnFiles.ID
		}
	}
	plan, err := s.FolderCheckpoints().Plan(ctx, r)
	switch none := errors.Is(err, checkpoint.ErrNone); {
	case none && p.OwnFiles != nil && len(r.Paths) > 0:
		return nil, fault.Hint(fault.Inputf("checkpoint %s has no live folder, and a sandbox's own files are restored whole", r.To), "leave out the paths")
	case none && p.OwnFiles != nil:
		return p, nil
	case none && k != nil && k.Exists() && r.To == "":
		return nil, fault.Hint(fault.Inputf("sandbox %s has had no session on a live folder", k.Name),
			"to restore its own files or its clones, give --to with a checkpoint from `agentbox history "+k.Name+"`")
	case err != nil:
		return nil, err
	}
	if p.Plan = plan; len(r.Paths) > 0 {
		p.OwnFiles = nil
	} else if c := plan.Checkpoint; r.To == "" && c != nil && c.Sandbox != "" && c.Undo {
		// An undo that restored the own files too is taken back whole.
		if p.OwnFiles, err = (&Kept{c.Sandbox, s}).ownCheckpoint(ctx, c.ID); p.OwnFiles != nil {
			p.Sandbox = c.Sandbox
		}
	}
	return p, err
}

// lastRestore returns the checkpoint that takes back a restore of a sandbox's own files, if no
// session has followed that. Without live folders sessions leave no trace, so it then returns "".
func (s *Store) lastRestore(ctx context.Context, scope checkpoint.Scope) (id string, _ error) {
	all, err := s.History(ctx, scope)
	if err != nil || !slices.ContainsFunc(all, func(e HistoryEntry) bool { return len(e.Folders) > 0 }) {
		return "", err
	}
	if last := all[len(all)-1]; strings.HasPrefix(last.Reason, beforeRestoring) {
		return last.ID, nil
	}
	return "", nil
}

// ownCheckpoint returns the checkpoint of the sandbox's own files with that ID, or the newest
// with that label, or nil.
func (k *Kept) ownCheckpoint(ctx context.Context, idOrLabel string) (*Checkpoint, error) {
	if idOrLabel == "" || !k.Exists() {
		return nil, nil
	}
	all, err := k.Checkpoints(ctx)
	slices.Reverse(all)
	i := slices.IndexFunc(all, func(c Checkpoint) bool { return c.ID == idOrLabel })
	if i < 0 {
		i = slices.IndexFunc(all, func(c Checkpoint) bool { return c.Label == idOrLabel })
	}
	if i < 0 {
		return nil, err
	}
	return &all[i], nil
}

// Undone says what an undo came to.
type Undone struct {
	// Redo is the checkpoint that undoes it.
	Redo string `json:"redo,omitempty"`
	// Restarted says that the sandbox's processes were ended.
	Restarted bool `json:"restarted,omitempty"`
}

// Undo carries out a plan. The sandbox's own files go first, since a command that is using them
// stops that. The folders are a second step, which is also whole or not at all.
func (s *Store) Undo(ctx context.Context, p *UndoPlan) (done Undone, err error) {
	if p.Removed != nil {
		_, err := s.Unremove(ctx, p.Sandbox)
		return done, err
	}
	if p.OwnFiles != nil {
		restored, err := (&Kept{p.Sandbox, s}).Restore(ctx, p.OwnFiles.ID)
		if err != nil {
			return done, err
		}
		done = Undone{restored.Before.ID, restored.Restarted}
	}
	if p.Plan.Empty() {
		return done, nil
	}
	before, err := s.FolderCheckpoints().Undo(ctx, p.Plan, done.Redo)
	if err != nil && p.OwnFiles != nil {
		s.notef("The own files of %s are restored, but not its live folders.", p.Sandbox)
	}
	done.Redo = before.ID
	return done, err
}
