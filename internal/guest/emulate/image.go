//go:build linux

package emulate

import (
	"io/fs"
	"maps"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/account"
	"github.com/agentbox/agentbox/internal/wire"
)

// These are for the guest's own work on files, which passes through no filter.

func inspectName(name string) (f file, err error) {
	err = unix.Statx(unix.AT_FDCWD, name, unix.AT_SYMLINK_NOFOLLOW, statusFields, &f.Statx_t)
	return f, err
}

// Owner returns the owner of a file of the sandbox's image, by its absolute name. It does not follow a link.
func (e *Emulator) Owner(name string) (uid, gid int) {
	f, err := inspectName(name)
	if err != nil {
		return 0, 0
	}
	who, ok := e.owners.recall(&f)
	switch {
	case ok:
	case f.takesAttributes():
		who = attribute(name)
	default:
		who = inherited(filepath.Dir(name))
	}
	return int(who.uid), int(who.gid)
}

// Claim runs do, and gives a user the files and folders that it makes at, above and below an absolute name.
func (e *Emulator) Claim(user, name string, do func() error) error {
	if user == "" || user == wire.Agent || user == wire.Root {
		return do() // without reading the accounts
	}
	a, err := account.Lookup(user)
	if err != nil {
		return err
	}
	who := owner{uint32(a.UID), uint32(a.GID)}
	if who == root || a.IsAgent() {
		return do()
	}
	before := around(name)
	err = do()
	made := around(name)
	maps.DeleteFunc(made, func(name string, _ bool) bool { return before[name] })
	for name := range made {
		f, err := inspectName(name)
		if err == nil && (!e.owners.isOwn(&f) || unix.Lsetxattr(name, wire.OwnerAttribute, []byte(who.String()), 0) != nil) {
			e.owners.remember(&f, who)
		}
	}
	return err
}

// around returns the names that exist at, above and below one.
func around(name string) map[string]bool {
	names := map[string]bool{}
	for dir := filepath.Dir(name); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := inspectName(dir); err == nil {
			names[dir] = true
		}
	}
	_ = filepath.WalkDir(name, func(name string, _ fs.DirEntry, err error) error {
		if err == nil {
			names[name] = true
		}
		return nil
	})
	return names
}
