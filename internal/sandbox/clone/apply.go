package clone

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"strings"

	"github.com/agentbox/agentbox/internal/sandbox/filetree"
)

// Apply makes the reviewed changes in the user's tree: all of them, or none.
func (c *Clone) Apply(ctx context.Context, r Review) error {
	j, from := filetree.NewJournal(), filetree.Versions{}
	var conflicts []string
	for _, change := range r.Changes {
		if from[change.Path], j.Files[change.Path] = r.from[change.Path], r.to[change.Path]; change.Conflict {
			conflicts = append(conflicts, filetree.Quote(change.Path))
		}
	}
	if len(conflicts) > 0 {
		return fmt.Errorf("nothing was applied: %w: %s", filetree.ErrConflict, strings.Join(conflicts[:min(len(conflicts), 20)], ", "))
	}
	c.state.Applying = j
	err := filetree.WithRoot(c.Top(), func(user *os.Root) error {
		a := filetree.Applier{User: user, Journal: j}
		for _, step := range []func() error{
			func() error {
				if err := c.syncTree(); err != nil {
					return err
				}
				return c.save()
			},
			func() error {
				return filetree.WithRoot(c.path("tree"), func(tree *os.Root) error { return a.Stage(ctx, filetree.From(tree), 0) })
			},
			func() error { j.Staged = true; return c.save() },
			func() error { return a.Swap(from) },
			func() error { return c.commit(r) },
		} {
			filetree.Interrupt()
			if err := step(); err != nil {
				return err
			}
		}
		return nil
	})
	if filetree.Interrupt(); err != nil {
		err = fmt.Errorf("nothing was applied: %w", err)
	}
	return errors.Join(err, c.cleanUpApply())
}

// commit records that the user has the reviewed work. From then on there is nothing to undo.
func (c *Clone) commit(r Review) error {
	next := *c
	next.state.Applying = &filetree.Journal{Staging: c.state.Applying.Staging}
	next.state.Base, next.state.Taken = maps.Clone(c.state.Base), append(c.state.Taken, r.head...)
	maps.Copy(next.state.Base, r.agreed)
	maps.Copy(next.state.Base, c.state.Applying.Files)
	maps.DeleteFunc(next.state.Base, func(_ string, v filetree.Version) bool { return v == "" })
	if err := next.save(); err != nil {
		return err
	}
	*c = next
	return nil
}

// cleanUpApply undoes an apply that was not committed, removes its staging folder, and clears
// the journal.
func (c *Clone) cleanUpApply() error {
	j := c.state.Applying
	err := filetree.WithRoot(c.Top(), func(user *os.Root) error {
		a := filetree.Applier{User: user, Journal: j}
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
	if top, gone := os.Lstat(c.Top()); err != nil && gone == nil && top.IsDir() {
		return fmt.Errorf("undo an unfinished apply, whose files are in %s: %w", path.Join(c.Top(), j.Staging), err)
	}
	c.state.Applying = nil
	return c.save()
}
