//go:build linux

package emulate

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/wire"
)

// maxRemembered bounds the owners that are kept in memory. One more displaces any of them.
const maxRemembered = 65536

type owner struct{ uid, gid uint32 }

var (
	root  = owner{}
	agent = owner{wire.AgentID, wire.AgentID}
)

func (o owner) String() string { return fmt.Sprintf("%d:%d", o.uid, o.gid) }

// parseOwner reads the value of [wire.OwnerAttribute], which the workload can set to anything.
// One that is not UID:GID means root.
func parseOwner(text string) owner {
	user, group, _ := strings.Cut(text, ":")
	uid, uidErr := strconv.ParseUint(user, 10, 32)
	gid, gidErr := strconv.ParseUint(group, 10, 32)
	if uidErr != nil || gidErr != nil || uint32(uid) == unchanged || uint32(gid) == unchanged {
		return root
	}
	return owner{uint32(uid), uint32(gid)}
}

// A file is a descriptor, which may be O_PATH, and its status.
type file struct {
	fd int
	unix.Statx_t
}

const statusFields = unix.STATX_BASIC_STATS | unix.STATX_BTIME | unix.STATX_MNT_ID

func inspect(fd int) (f file, err error) {
	f.fd = fd
	err = unix.Statx(fd, "", unix.AT_EMPTY_PATH, statusFields, &f.Statx_t)
	return f, err
}

// link names the file from the guest's procfs, which is a handler's working folder.
func (f *file) link() string { return "self/fd/" + strconv.Itoa(f.fd) }

func (f *file) isDir() bool { return f.Mode&unix.S_IFMT == unix.S_IFDIR }

func (f *file) takesAttributes() bool { return f.isDir() || f.Mode&unix.S_IFMT == unix.S_IFREG }

// An inode tells a file from all others, and from a later one with its number.
type inode struct {
	major, minor uint32
	number       uint64
	born         unix.StatxTimestamp
}

func (f *file) inode() inode { return inode{f.Dev_major, f.Dev_minor, f.Ino, f.Btime} }

// owners stores who owns each file. That is an attribute where a file is the sandbox's own and can
// have one. Otherwise it is remembered until the sandbox stops.
type owners struct {
	proc       int
	image, shm uint64 // the ids of the sandbox's own mounts

	mu         sync.Mutex
	remembered map[inode]owner
}

func (o *owners) isOwn(f *file) bool { return f.Mnt_id == o.image || f.Mnt_id == o.shm }

func (o *owners) recall(f *file) (who owner, ok bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	who, ok = o.remembered[f.inode()]
	return who, ok
}

func (o *owners) remember(f *file, who owner) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, known := o.remembered[f.inode()]; !known && len(o.remembered) >= maxRemembered {
		for other := range o.remembered {
			delete(o.remembered, other)
			break
		}
	}
	o.remembered[f.inode()] = who
}

func (o *owners) get(f *file) owner {
	who, ok := o.recall(f)
	switch {
	case ok || !o.isOwn(f):
		return who
	case f.takesAttributes():
		return attribute(f.link())
	}
	dir, err := unix.Openat2(unix.AT_FDCWD, filepath.Dir(o.name(f)), &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return root
	}
	defer unix.Close(dir)
	return inherited((&file{fd: dir}).link())
}

// inherited is the owner of the links, sockets and FIFOs in a folder, unless another is remembered.
func inherited(dir string) owner {
	if who := attribute(dir); who.uid != 0 {
		return who
	}
	return root
}

func attribute(name string) owner {
	var value [len("4294967294:4294967294")]byte
	n, err := unix.Getxattr(name, wire.OwnerAttribute, value[:])
	if err != nil {
		return root
	}
	return parseOwner(string(value[:n]))
}

// name returns a file's path from the sandbox's root, or "".
func (o *owners) name(f *file) string {
	var name [unix.PathMax]byte
	n, _ := unix.Readlinkat(o.proc, f.link(), name[:])
	return string(name[:max(n, 0)])
}

func (o *owners) set(f *file, who owner) error {
	switch {
	case !o.isOwn(f):
		// In the user's folders the agent's files are root's, or root's git would refuse them.
		if who == agent {
			who = root
		}
		if who == o.get(f) {
			return nil
		}
	case f.takesAttributes():
		var err error
		if who == root {
			err = unix.Removexattr(f.link(), wire.OwnerAttribute)
		} else {
			err = unix.Setxattr(f.link(), wire.OwnerAttribute, []byte(who.String()), 0)
		}
		if !errors.Is(err, unix.EOPNOTSUPP) { // as from tmpfs before Linux 6.6
			return err
		}
		fallthrough
	default:
		// This copies the file up from its layer, which makes it another inode.
		if err := unix.Fchownat(f.fd, "", -1, -1, unix.AT_EMPTY_PATH); err != nil {
			return err
		}
		copied, err := inspect(f.fd)
		if err != nil {
			return err
		}
		f = &copied
	}
	o.remember(f, who)
	return nil
}
