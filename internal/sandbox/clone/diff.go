package clone

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
)

// Diff writes, in git's format, what applying changes would do to the user's tree.
func (c *Clone) Diff(w io.Writer, changes []workspace.Change) error {
	return filetree.WithRoot(c.Top(), func(user *os.Root) error {
		return filetree.WithRoot(c.path("tree"), func(tree *os.Root) error {
			for _, change := range changes {
				before, err := filetree.Load(user, change.Path)
				after, err2 := filetree.Load(tree, change.Path)
				if err := errors.Join(err, err2); err != nil {
					return fmt.Errorf("compare %q: %w", change.Path, err)
				}
				if _, err := w.Write(filetree.Patch(change.Path, before, after)); err != nil {
					return err
				}
			}
			return nil
		})
	})
}
