//go:build linux

package emulate

import (
	"cmp"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/seccomp"
)

const (
	temporary = unix.O_TMPFILE &^ unix.O_DIRECTORY
	// maxInMemory is how many files a tmpfs may have before the guest makes no more in it.
	// Their inodes are memory that the workload's limit does not count.
	maxInMemory = 65536
)

// A maker makes a file in a folder, never through a link, and returns a descriptor of it.
type maker func(dir int, name string) (fd int, err error)

// create makes a file for a user other than root, since nothing says when the kernel has made
// one. If it returns false, nothing was made, and the call is left to the kernel.
func (e *Emulator) create(c *seccomp.Call, p path, split func(string) (dir, name string), makeFile maker) (fd int, made bool) {
	id := e.processes.identity(c.PID)
	if id.owner() == root {
		return -1, false
	}
	name, err := c.String(p.argument)
	if err != nil || name == "" {
		return -1, false
	}
	parent, name := split(name)
	dir, err := c.Open(p.dir, cmp.Or(parent, "."), 0)
	if err != nil {
		return -1, false
	}
	defer unix.Close(dir)
	mask, err := strconv.ParseUint(field(e.proc, strconv.Itoa(c.PID)+"/status", "\nUmask:"), 8, 32)
	if err != nil || e.isCrowded(dir) || !c.Waiting() {
		return -1, false
	}
	unix.Umask(int(mask)) // this thread's alone
	if fd, err = makeFile(dir, name); err != nil {
		return -1, false
	}
	if f, err := inspect(fd); err == nil && e.owners.get(&f) != id.owner() {
		_ = e.owners.set(&f, id.owner()) // on a full disk the file stays root's
	}
	return fd, true
}

func (e *Emulator) isCrowded(dir int) bool {
	var disk unix.Statfs_t
	if unix.Fstatfs(dir, &disk) != nil {
		return true
	}
	inMemory := disk.Type == unix.TMPFS_MAGIC || disk.Type == unix.OVERLAYFS_SUPER_MAGIC && e.inMemory
	return inMemory && disk.Files-disk.Ffree >= maxInMemory
}

// splitLast splits a name before its last part, to which any slashes at the end belong.
func splitLast(name string) (dir, last string) {
	i := strings.LastIndexByte(strings.TrimRight(name, "/"), '/') + 1
	if strings.HasPrefix(name[i:], "/") { // the root, which must not be looked up from the guest's
		return name, "."
	}
	return name[:i], name[i:]
}

// permissions leaves out the setuid and setgid bits.
func permissions(mode uint64) uint32 { return uint32(mode) & 0o1777 }

func (e *Emulator) open(c *seccomp.Call, p path, openFlags, mode uint64) seccomp.Reply {
	flags, split := int(uint32(openFlags)), splitLast
	switch {
	case flags&unix.O_PATH != 0:
		return proceed
	case flags&temporary != 0:
		split = func(name string) (string, string) { return name, "." }
	default:
		flags |= unix.O_EXCL // so that the guest opens nothing that exists
	}
	fd, made := e.create(c, p, split, func(dir int, name string) (int, error) {
		return unix.Openat(dir, name, flags|unix.O_CLOEXEC, permissions(mode))
	})
	if !made {
		return proceed
	}
	defer unix.Close(fd)
	theirs, err := c.Give(fd, flags&unix.O_CLOEXEC != 0)
	return seccomp.Reply{Value: int64(theirs), Err: err}
}

// createNode is create for the calls that return no descriptor.
func (e *Emulator) createNode(c *seccomp.Call, p path, makeNode func(dir int, name string) error) seccomp.Reply {
	done := false
	fd, opened := e.create(c, p, splitLast, func(dir int, name string) (int, error) {
		if err := makeNode(dir, name); err != nil {
			return -1, err
		}
		done = true
		return unix.Openat2(dir, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	})
	if opened {
		unix.Close(fd)
	}
	return seccomp.Reply{Continue: !done}
}

func (e *Emulator) mkdir(c *seccomp.Call, p path, mode uint64) seccomp.Reply {
	return e.createNode(c, p, func(dir int, name string) error { return unix.Mkdirat(dir, name, permissions(mode)) })
}

func (e *Emulator) mknod(c *seccomp.Call, p path, mode uint64) seccomp.Reply {
	kind := uint32(mode) & unix.S_IFMT
	if kind == unix.S_IFCHR || kind == unix.S_IFBLK {
		return proceed
	}
	return e.createNode(c, p, func(dir int, name string) error { return unix.Mknodat(dir, name, kind|permissions(mode), 0) })
}

func (e *Emulator) symlink(c *seccomp.Call, p path) seccomp.Reply {
	return e.createNode(c, p, func(dir int, name string) error {
		target, err := c.String(0)
		if err != nil {
			return err
		}
		return unix.Symlinkat(target, dir, name)
	})
}
