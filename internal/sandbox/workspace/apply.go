package workspace

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
)

const stagingPrefix = ".agentbox-apply-"

// A journal is stored before an apply touches the user's tree, and cleared in the same write
// that records its result. New files are first copied to Staging/new/N, and the files that
// they replace are moved to Staging/old/N, so that each step is a rename that can be undone.
type journal struct {
	Staging string `json:"staging"`
	// Staged is set from when all the new files are staged until all are in place.
	Staged bool     `json:"staged,omitempty"`
	Files  versions `json:"files"` // the new versions; N is a name's index in sorted order
}

func (j *journal) names() []string { return slices.Sorted(maps.Keys(j.Files)) }

func (j *journal) slot(kind string, n int) string { return path.Join(j.Staging, kind, strconv.Itoa(n)) }

// errConflict means that the user and the sandbox have changed the same file.
var errConflict = fault.Exit(fault.StatusNo, errors.New("you have changed the same files"))

// interrupt is called before each step. Tests replace it to simulate a crash.
var interrupt = func() {}

// Apply makes the reviewed changes in the user's tree: all of them, or none.
func (c *Clone) Apply(ctx context.Context, r Review) error {
	j := &journal{Staging: stagingPrefix + strings.ToLower(rand.Text()[:8]), Files: versions{}}
	var conflicts []string
	for _, change := range r.Changes {
		if j.Files[change.Path] = change.to; change.Conflict {
			conflicts = append(conflicts, quote(change.Path))
		}
	}
	if len(conflicts) > 0 {
		return fmt.Errorf("nothing was applied: %w: %s", errConflict, strings.Join(conflicts[:min(len(conflicts), 20)], ", "))
	}
	c.state.Applying = j
	err := withRoot(c.Top(), func(user *os.Root) error {
		a := applier{user: user, journal: j}
		for _, step := range []func() error{
			func() error {
				if err := c.syncTree(); err != nil {
					return err
				}
				return c.save()
			},
			func() error { return withRoot(c.path("tree"), func(tree *os.Root) error { return a.stage(ctx, tree) }) },
			func() error { j.Staged = true; return c.save() },
			func() error { return a.swap(r.Changes) },
			func() error { return c.commit(r) },
		} {
			interrupt()
			if err := step(); err != nil {
				return err
			}
		}
		return nil
	})
	if interrupt(); err != nil {
		err = fmt.Errorf("nothing was applied: %w", err)
	}
	return errors.Join(err, c.cleanUpApply())
}

// commit records that the user has the reviewed work. From then on there is nothing to undo.
func (c *Clone) commit(r Review) error {
	next := *c
	next.state.Applying = &journal{Staging: c.state.Applying.Staging}
	next.state.Base, next.state.Taken = maps.Clone(c.state.Base), append(c.state.Taken, r.head...)
	maps.Copy(next.state.Base, r.agreed)
	maps.Copy(next.state.Base, c.state.Applying.Files)
	maps.DeleteFunc(next.state.Base, func(_ string, v version) bool { return v == "" })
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
	err := withRoot(c.Top(), func(user *os.Root) error {
		if j.Staged {
			if err := (applier{user, j}).undo(); err != nil {
				return err
			}
			j.Staged = false
			if err := c.save(); err != nil {
				return err
			}
		}
		if err := user.RemoveAll(j.Staging); err != nil {
			return err
		}
		// Sync, or a power cut could bring the folder back after the journal that names it is
		// gone.
		return applier{user, j}.sync([]string{"."})
	})
	if err != nil && kindOf(c.Top()) == fs.ModeDir {
		return fmt.Errorf("undo an unfinished apply, whose files are in %s: %w", path.Join(c.Top(), j.Staging), err)
	}
	c.state.Applying = nil
	return c.save()
}
