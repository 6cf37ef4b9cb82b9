package clone

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"

	"github.com/agentbox/agentbox/internal/sandbox/filetree"
)

// changedTree returns the tree that the journal is about.
func (c *Clone) changedTree() string {
	if c.state.Syncing {
		return c.path("tree")
	}
	return c.Top()
}

// change takes the user's files, or with syncing the clone's, from one set of versions to another,
// and makes next the state. It does all of that or none, even across a crash.
func (c *Clone) change(ctx context.Context, syncing bool, from, to filetree.Versions, source filetree.Source, next state) error {
	j := filetree.NewJournal()
	j.Files, c.state.Applying, c.state.Syncing = to, j, syncing
	err := filetree.WithRoot(c.changedTree(), func(root *os.Root) error {
		a := filetree.Applier{User: root, Journal: j}
		for _, step := range []func() error{
			func() error {
				if err := c.syncTree(); err != nil {
					return err
				}
				return c.save()
			},
			func() error { return a.Stage(ctx, source, 0) },
			func() error { j.Staged = true; return c.save() },
			func() error { return a.Swap(from) },
			func() error { return c.commit(next) },
		} {
			filetree.Interrupt()
			if err := step(); err != nil {
				return err
			}
		}
		return nil
	})
	filetree.Interrupt()
	return errors.Join(err, c.cleanUp())
}

// commit stores the state that follows a change. From then on there is nothing to undo.
func (c *Clone) commit(next state) error {
	next.Applying, next.Syncing = &filetree.Journal{Staging: c.state.Applying.Staging}, c.state.Syncing
	if err := (&Clone{dir: c.dir, state: next}).save(); err != nil {
		return err
	}
	c.state = next
	c.dropUnusedContents()
	return nil
}

// cleanUp undoes a change that was not committed, removes its staging folder, and clears
// the journal.
func (c *Clone) cleanUp() error {
	j, dir := c.state.Applying, c.changedTree()
	err := filetree.WithRoot(dir, func(root *os.Root) error {
		a := filetree.Applier{User: root, Journal: j}
		if j.Staged {
			if err := a.Undo(); err != nil {
				return err
			}
			j.Staged = false
			if err := c.save(); err != nil {
				return err
			}
		}
		return a.RemoveStaging()
	})
	if err != nil && isFolder(dir) {
		return fmt.Errorf("undo an unfinished change, whose files are in %s: %w", path.Join(dir, j.Staging), err)
	}
	c.state.Applying, c.state.Syncing = nil, false
	return c.save()
}

func isFolder(name string) bool {
	info, err := os.Lstat(name)
	return err == nil && info.IsDir()
}
