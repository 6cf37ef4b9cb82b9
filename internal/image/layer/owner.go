package layer

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/wire"
)

const (
	maxID    = 65535
	nobodyID = 65534 // stands for the ids that a sandbox does not have
)

// otherOwner returns an entry's owner as UID:GID, or "" if both are root's or the agent's.
func otherOwner(header *tar.Header) string {
	ids, other := [2]int{header.Uid, header.Gid}, false
	for i, id := range ids {
		if id < 0 || id > maxID {
			ids[i] = nobodyID
		}
		other = other || id != 0 && id != wire.AgentID
	}
	if !other {
		return ""
	}
	return fmt.Sprintf("%d:%d", ids[0], ids[1])
}

// HasOtherOwners reports whether the layer at path has a file or a folder that is neither root's nor the agent's.
func HasOtherOwners(path string) (found bool, err error) {
	err = walk([]string{path}, func(_ position, header *tar.Header, _ io.Reader) error {
		found = found || (header.Typeflag == tar.TypeReg || header.Typeflag == tar.TypeDir) && otherOwner(header) != ""
		return nil
	})
	return found, err
}

func (u *unpacker) recordOwner(file *os.File, header *tar.Header) error {
	owner := otherOwner(header)
	if u.recorded == nil || owner == "" {
		return nil
	}
	*u.recorded++
	err := unix.Fsetxattr(int(file.Fd()), wire.OwnerAttribute, []byte(owner), 0)
	if errors.Is(err, unix.ENOTSUP) {
		return nil // on such a file system all is root's
	}
	return os.NewSyscallError("record the owner", err)
}

// recordFolderOwner also takes back what an earlier entry for the same folder recorded.
func (u *unpacker) recordFolderOwner(parent *os.Root, base string, header *tar.Header) error {
	name, other := path.Join(u.parentName, base), otherOwner(header) != ""
	if u.recorded == nil || !other && !u.hasOwner[name] {
		return nil
	}
	dir, err := parent.Open(base)
	if err != nil {
		return err
	}
	defer dir.Close()
	if u.hasOwner[name] = other; !other {
		_ = unix.Fremovexattr(int(dir.Fd()), wire.OwnerAttribute) // it has none if it was replaced since
	}
	return u.recordOwner(dir, header)
}
