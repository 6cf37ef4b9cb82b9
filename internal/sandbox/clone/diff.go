package clone

import (
	"io"

	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
)

// Diff writes, in git's format, what Apply would do to the user's tree. For a file with a
// conflict it writes the sandbox's own change.
func (c *Clone) Diff(w io.Writer, r Review) error {
	for _, change := range r.Changes {
		before, after, err := c.sides(change, r.files[change.Path])
		if err != nil {
			return err
		}
		if _, err := w.Write(filetree.Patch(change.Path, before, after)); err != nil {
			return err
		}
	}
	return nil
}

func (c *Clone) sides(change workspace.Change, f *file) (before, after filetree.Side, err error) {
	// Without the text that both started from, the user's file is the nearest to it.
	if before = f.base; !change.Conflict || before.Large {
		if before, err = loadAs(c.Top(), change.Path, f.users); err != nil {
			return before, after, err
		}
	}
	if f.merged != nil {
		return before, *f.merged, nil
	}
	after, err = loadAs(c.path("tree"), change.Path, f.agents)
	return before, after, err
}
