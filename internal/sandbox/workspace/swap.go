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

// An application is a journal at work on the user's tree.
type application struct {
	user    *os.Root
	journal *journal
}

// stage puts the new files on the user's disk.
func (a application) stage(ctx context.Context, tree *os.Root) error {
	j := a.journal
	if err := errors.Join(a.user.MkdirAll(j.Staging+"/new", 0o700), a.user.MkdirAll(j.Staging+"/old", 0o700)); err != nil {
		return err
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
			// Build tools must see it as new.
			if err := errors.Join(a.keepMode(name, slot), a.user.Chtimes(slot, time.Now(), time.Now())); err != nil {
				return err
			}
			staged = append(staged, slot)
		}
		if err := a.own(a.user, slot); err != nil {
			return err
		}
	}
	return a.sync(staged)
}

// keepMode gives a new file the permissions of the one it replaces, but for who may run it.
func (a application) keepMode(name, slot string) error {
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

// own gives what root makes to the owner of the working tree.
func (a application) own(dir *os.Root, name string) error {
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

// swap moves the user's files away and then the new ones in. Changes are in order.
func (a application) swap(changes []Change) error {
	j := a.journal
	for n, change := range changes {
		if interrupt(); change.from == "" {
			continue
		}
		// It is checked after the move, so that no edit can slip in between.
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

// place moves a file to a name that is free, and behind no link.
func (a application) place(slot, name string) error {
	dir, err := enter(a.user, path.Dir(name), a.own)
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
func (a application) prune(name string) {
	for name = path.Dir(name); name != "."; name = path.Dir(name) {
		if info, err := a.user.Lstat(name); err != nil || !info.IsDir() || a.user.Remove(name) != nil {
			return
		}
	}
}

// undo reverses swap from wherever it got to. It may itself be cut short and
// run again. A file that the user has changed since stays as it is.
func (a application) undo() error {
	j := a.journal
	waits := func(slot string) bool { _, err := a.user.Lstat(slot); return err == nil }
	for n, name := range j.names() {
		if slot := j.slot("new", n); j.Files[name] != "" && !waits(slot) {
			if v, _ := versionOf(a.user, name); v == j.Files[name] {
				if err := a.user.Rename(name, slot); err != nil {
					return err
				}
				a.prune(name)
			}
		}
	}
	for n, name := range j.names() {
		if slot := j.slot("old", n); waits(slot) {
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

func (a application) syncFolders() error {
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

func (a application) sync(names []string) error {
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
