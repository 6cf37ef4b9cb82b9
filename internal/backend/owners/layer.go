package owners

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/backend/idrange"
	"github.com/agentbox/agentbox/internal/wire"
)

// maxLeftToGuest bounds the folders of one layer that each new sandbox has to copy up.
const maxLeftToGuest = 200

// Apply gives the files of an unpacked layer the owners that their [wire.OwnerAttribute] names.
//
// A user who is not root could not delete another's folder with anything in it. If there are
// only a few of those, they keep their attribute for the guest to apply, and are returned.
func Apply(ctx context.Context, h idrange.Helper, dir string) (left []string, err error) {
	r, err := job{Apply: dir}.run(ctx, h)
	return r.Folders, err
}

type recorded struct {
	name     string
	uid, gid int // as the sandbox has them
}

func applyRecorded(dir string, inHelper bool) (left []string, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	var all []recorded
	filled := map[string]bool{}
	// Nothing else writes to the folder, and the walk follows no link.
	err = filepath.WalkDir(dir, func(full string, _ fs.DirEntry, err error) error {
		if err != nil || full == dir {
			return err
		}
		name := full[len(dir)+1:]
		filled[path.Dir(name)] = true
		var value [32]byte
		if n, err := unix.Lgetxattr(full, wire.OwnerAttribute, value[:]); err == nil {
			file := recorded{name: name}
			if _, err := fmt.Sscanf(string(value[:n]), "%d:%d", &file.uid, &file.gid); err != nil {
				return fmt.Errorf("read the owner of %q: %w", name, err)
			}
			all = append(all, file)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	closes := func(file recorded) bool {
		return inHelper && filled[file.name] && file.uid != 0 && file.uid != wire.AgentID
	}
	for _, file := range all {
		if closes(file) {
			left = append(left, file.name)
		}
	}
	if len(left) > maxLeftToGuest {
		left = nil
	}
	for _, file := range all {
		if left != nil && closes(file) {
			continue
		}
		if err := root.Lchown(file.name, lent(file.uid), lent(file.gid)); err != nil {
			return nil, err
		}
		// A file with several names has lost it under the first.
		if err := unix.Lremovexattr(filepath.Join(dir, file.name), wire.OwnerAttribute); err != nil && !errors.Is(err, unix.ENODATA) {
			return nil, fmt.Errorf("apply the owner of %q: %w", file.name, err)
		}
	}
	return left, nil
}

// lent returns the id for one of a sandbox's. For root and the agent it is -1, which chown leaves as it is.
func lent(id int) int {
	if id == wire.AgentID {
		return -1
	}
	return idrange.Lent().UIDs.Host(id)
}
