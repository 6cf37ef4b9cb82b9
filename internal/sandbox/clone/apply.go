package clone

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/sandbox/filetree"
)

// maxApplies is how many are remembered, to tell whether the user has reverted them.
const maxApplies = 20

// CheckConflicts returns an error that names the files in which the user's changes and the sandbox's cannot be merged.
func (r Review) CheckConflicts() error {
	var conflicts []string
	for _, change := range r.Changes {
		if change.Conflict {
			conflicts = append(conflicts, change.Path)
		}
	}
	if len(conflicts) > 0 {
		return fmt.Errorf("%w: %s", filetree.ErrConflict, NameSome(conflicts))
	}
	return nil
}

// NameSome lists the first names, for a message.
func NameSome(names []string) string {
	const most = 20
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, filetree.Quote(name))
	}
	if len(names) > most {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(quoted, ", ")
}

// Apply makes the reviewed changes in the user's tree: all of them, or none.
func (c *Clone) Apply(ctx context.Context, r Review) error {
	if err := r.CheckConflicts(); err != nil {
		return err
	}
	next := c.state
	next.Base, next.Start, next.Branched = copied(next.Base), copied(next.Start), copied(next.Branched)
	next.Taken = union(next.Taken, []string{r.head})
	done, taken := applied{Base: filetree.Versions{}, From: filetree.Versions{}, To: filetree.Versions{}}, filetree.Versions{}
	for name, f := range r.files {
		next.setBase(name, f.agents, c.state.start(name))
		delete(next.Branched, name)
		if taken[name] = f.agents; f.result() != f.users {
			done.Base[name], done.From[name], done.To[name] = f.base.Version, f.users, f.result()
		}
	}
	if len(done.To) > 0 {
		done.Tips = c.usersTips()
		next.Applies = append(slices.Clone(next.Applies[max(0, len(next.Applies)+1-maxApplies):]), done)
	}
	if err := c.keepFiles(taken); err != nil {
		return err
	}
	return filetree.WithRoot(c.path("tree"), func(tree *os.Root) error {
		return c.change(ctx, false, done.From, done.To, func(name string, to *os.Root, slot string) (filetree.Version, error) {
			if merged := r.files[name].merged; merged != nil {
				return writeSide(to, slot, *merged)
			}
			return filetree.From(tree)(name, to, slot)
		}, next)
	})
}
