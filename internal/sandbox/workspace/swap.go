package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// An applier carries out a journal on the user's tree.
type applier struct {
	user    *os.Root
	journal *journal
}

// stage puts the new files on the user's disk.
func (a applier) stage(ctx context.Context, tree *os.Root) error {
	j := a.journal
	for _, kind := range []string{"new", "old"} {
		if err := a.user.MkdirAll(j.Staging+"/"+kind, 0o700); err != nil {
			return err
		}
	}
	staged := []string{j.Staging + "/new", j.Staging, "."}
	for n, name := range j.names() {
		if j.Files[name] == "" {
			continue
		}
		slot := j.slot("new", n)
		if err := inFolder(tree, name, func(dir *os.Root, base string) error {
			v, err := copyEntry(dir, base, a.user, slot)
			if err == nil && v != j.Files[name] {
				err = errors.New("the sandbox is still changing it")
			}
			return errors.Join(err, context.Cause(ctx))
		}); err != nil {
			return fmt.Errorf("%s: %w", quote(name), err)
		}
		if j.Files[name][0] != link {
			if err := a.keepMode(name, slot); err != nil {
				return err
			}
			// Give it the current time, so that build tools see it as new.
			if err := a.user.Chtimes(slot, time.Now(), time.Now()); err != nil {
				return err
			}
			staged = append(staged, slot)
		}
		if err := a.chownToUser(a.user, slot); err != nil {
			return err
		}
	}
	return a.sync(staged)
}

// keepMode gives a new file the permissions of the one it replaces, except for the execute
// bits.
func (a applier) keepMode(name, slot string) error {
	old, err := a.user.Lstat(name)
	if err != nil || !old.Mode().IsRegular() {
		return nil
	}
	mode := old.Mode().Perm() &^ 0o111
	if a.journal.Files[name][0] == executable {
		mode |= 0o100 | mode&0o044>>2
	}
	return a.user.Chmod(slot, mode)
}

// chownToUser gives a file to the owner of the working tree, when running as root.
func (a applier) chownToUser(dir *os.Root, name string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	top, err := a.user.Stat(".")
	if err != nil {
		return err
	}
	owner := top.Sys().(*syscall.Stat_t)
	return dir.Lchown(name, int(owner.Uid), int(owner.Gid))
}

// swap moves the user's files away and then the new ones in. changes must be sorted by path.
func (a applier) swap(changes []Change) error {
	j := a.journal
	for n, change := range changes {
		if interrupt(); change.from == "" {
			continue
		}
		// Check the file after moving it, so that no edit can come in between.
		slot := j.slot("old", n)
		if err := a.user.Rename(change.Path, slot); err != nil {
			return err
		}
		if v, err := versionOf(a.user, slot); err != nil || v != change.from {
			return errors.Join(fmt.Errorf("%w: %s", errConflict, quote(change.Path)), err)
		}
		if change.to == "" {
			a.prune(change.Path)
		}
	}
	for n, change := range changes {
		if interrupt(); change.to != "" {
			if err := a.place(j.slot("new", n), change.Path); err != nil {
				return err
			}
		}
	}
	return a.syncFolders()
}

// place moves a file to name. It fails if name exists or a link is on the way to it.
func (a applier) place(slot, name string) error {
	dir, err := enter(a.user, path.Dir(name), a.chownToUser)
	if err != nil {
		return err
	}
	if dir != nil {
		defer dir.Close()
		if _, err := dir.Lstat(path.Base(name)); errors.Is(err, fs.ErrNotExist) {
			return a.user.Rename(slot, name)
		}
	}
	return fmt.Errorf("%w: something of yours is in the way of %s", errConflict, quote(name))
}

// prune removes the folders above name that are empty, as git would.
func (a applier) prune(name string) {
	for name = path.Dir(name); name != "."; name = path.Dir(name) {
		if info, err := a.user.Lstat(name); err != nil || !info.IsDir() || a.user.Remove(name) != nil {
			return
		}
	}
}

// undo reverses swap from wherever it got to. It may itself be cut short and
// run again. A file that the user has changed since stays as it is.
func (a applier) undo() error {
	j := a.journal
	exists := func(slot string) bool { _, err := a.user.Lstat(slot); return err == nil }
	for n, name := range j.names() {
		if slot := j.slot("new", n); j.Files[name] != "" && !exists(slot) {
			if v, _ := versionOf(a.user, name); v == j.Files[name] {
				if err := a.user.Rename(name, slot); err != nil {
					return err
				}
				a.prune(name)
			}
		}
	}
	for n, name := range j.names() {
		if slot := j.slot("old", n); exists(slot) {
			err := a.place(slot, name)
			if errors.Is(err, errConflict) {
				err = a.place(slot, path.Base(name)+".before"+j.Staging+"-"+strconv.Itoa(n))
			}
			if err != nil {
				return err
			}
		}
	}
	return a.syncFolders()
}

func (a applier) syncFolders() error {
	folders := map[string]bool{".": true}
	for name := range a.journal.Files {
		for name = path.Dir(name); !folders[name]; name = path.Dir(name) {
			folders[name] = true
		}
	}
	return a.sync(slices.DeleteFunc(slices.Collect(maps.Keys(folders)), func(name string) bool {
		info, err := a.user.Lstat(name)
		return err != nil || !info.IsDir()
	}))
}

func (a applier) sync(names []string) error {
	for _, name := range names {
		f, err := a.user.Open(name)
		if err != nil {
			return err
		}
		if err := errors.Join(f.Sync(), f.Close()); err != nil {
			return err
		}
	}
	return nil
}
