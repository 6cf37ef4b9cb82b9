package checkpoint

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/agentbox/agentbox/internal/sandbox/workspace"
)

// A difference is a path, from the top of its folder, whose entries differ in two states.
type difference struct {
	path          string
	before, after entry
	// unknown marks what is in a folder that has become unreadable. It may well be there still.
	unknown bool
}

// compare returns the differences, each folder before what is in it. Nothing is known of what
// is inside a folder that a state does not cover, but if the first state has it, what it has
// there is listed as gone.
func (o *objects) compare(before, after state) (found []difference, err error) {
	var walk func(string, entry, entry, bool) error
	walk = func(name string, a, b entry, unknown bool) error {
		if !a.same(b) {
			found = append(found, difference{name, a, b, unknown})
		}
		if a.kind == b.kind && a.sum == b.sum || a.uncovered() || b.kind == skipped {
			return nil
		}
		left, err := o.children(a)
		if err != nil {
			return err
		}
		right, err := o.children(b)
		if err != nil {
			return err
		}
		unknown = unknown || b.kind == unreadable
		for len(left)+len(right) > 0 {
			var a, b entry
			inLeft := len(right) == 0 || len(left) > 0 && left[0].name <= right[0].name
			inRight := len(left) == 0 || len(right) > 0 && right[0].name <= left[0].name
			base := ""
			if inLeft {
				a, base, left = left[0], left[0].name, left[1:]
			}
			if inRight {
				b, base, right = right[0], right[0].name, right[1:]
			}
			if a != b {
				if err := walk(path.Join(name, base), a, b, unknown); err != nil {
					return err
				}
			}
		}
		return nil
	}
	return found, walk(".", before.top(), after.top(), false)
}

// change describes d to the user, unless it is about what is skipped or unknown, or is a folder that
// only comes or goes with what is in it.
func (d difference) change() (c workspace.Change, listed bool) {
	c = workspace.Change{Path: d.path, Status: "modified"}
	a, b := d.before, d.after
	isFile := func(e entry) bool { return e.kind != absent && e.kind != folder }
	switch {
	case d.unknown, a.kind == skipped || b.kind == skipped, a.kind == special && b.kind == absent, a.kind == absent && b.kind == special:
		return c, false
	case isFile(a) && isFile(b):
	case a.kind == folder && b.uncovered(), a.uncovered() && b.kind == folder, a.kind == folder && b.kind == folder:
		c.Path += "/"
		return c, true
	case isFile(a):
		c.Status = "deleted"
		return c, true
	case isFile(b):
		c.Status = "added"
	default:
		if c.Path, c.Status = c.Path+"/", "added"; a.kind == folder {
			c.Status = "deleted"
		}
		return c, a.sum == hash{} && b.sum == hash{}
	}
	c.RunBy = workspace.RunBy(d.path)
	return c, true
}

// shownPath returns how to name a path of one of a session's folders: from the first of them.
func shownPath(folders []loggedFolder, i int, name string) string {
	if i == 0 {
		return name
	}
	way, _ := filepath.Rel(string(folders[0].Path), string(folders[i].Path))
	return way + "/" + name
}

// A comparison is what differs between two checkpoints of a session's folders.
type comparison struct {
	differences [][]difference // by folder
	changes     []workspace.Change
	refs        []RefChange
	notes       []string
}

// A RefChange is a move of HEAD or of a branch.
type RefChange struct {
	Repository string `json:"repository"`
	Ref        string `json:"ref"`
	// From and To are commits, or "ref: NAME", or empty if there is no such ref.
	From string `json:"from"`
	To   string `json:"to"`
}

func (c comparison) count() int { return len(c.changes) + len(c.refs) }

func (stores folderStores) compare(folders []loggedFolder, before, after []state) (c comparison, err error) {
	c.differences = make([][]difference, len(folders))
	var uncovered, hidden, closed []string
	for i, f := range stores {
		if before[i] == after[i] {
			continue
		}
		if err := f.openPacks(f.names); err != nil {
			return c, err
		}
		if c.differences[i], err = f.compare(before[i], after[i]); err != nil {
			return c, err
		}
		for _, d := range c.differences[i] {
			change, listed := d.change()
			if change.Path = shownPath(folders, i, change.Path); !listed {
				if d.after.kind == skipped && d.before.kind != absent {
					hidden = append(hidden, change.Path)
				}
				continue
			}
			if c.changes = append(c.changes, change); d.before.uncovered() && d.before.kind != special {
				uncovered = append(uncovered, change.Path)
			} else if d.before.kind == folder && d.after.kind == unreadable {
				closed = append(closed, change.Path)
			}
		}
		for _, repo := range folders[i].Repos {
			a, err := f.repoState(before[i], repo.repo())
			if err != nil {
				return c, err
			}
			b, err := f.repoState(after[i], repo.repo())
			if err != nil {
				return c, err
			}
			for _, name := range movedRefs(a.refs, b.refs) {
				if moved := (RefChange{string(repo.Top), name, a.refs[name], b.refs[name]}); !slices.Contains(c.refs, moved) {
					c.refs = append(c.refs, moved)
				}
			}
		}
	}
	if len(uncovered) > 0 {
		c.notes = append(c.notes, fmt.Sprintf("These were not in the checkpoint, so their changes cannot be undone: %s.", nameSome(uncovered, len(uncovered))))
	}
	if len(closed) > 0 {
		c.notes = append(c.notes, fmt.Sprintf("You may not read these, so the changes in them are not shown: %s.", nameSome(closed, len(closed))))
	}
	if len(hidden) > 0 {
		c.notes = append(c.notes, fmt.Sprintf("These have become hidden or generated, so their changes are neither shown nor undone: %s.", nameSome(hidden, len(hidden))))
	}
	return c, nil
}
