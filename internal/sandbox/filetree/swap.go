package filetree

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
)

const stagingPrefix = ".agentbox-apply-"

// A Journal is stored before a change touches the user's tree, and cleared in the same write
// that records its result. New files are first copied to Staging/new/N, and the files that
// they replace are moved to Staging/old/N, so that each step is a rename that can be undone.
type Journal struct {
	Staging string `json:"staging"`
	// Staged is set from when all the new files are staged until all are in place.
	Staged bool     `json:"staged,omitempty"`
	Files  Versions `json:"files"` // the new versions; N is a name's index in sorted order
}

// NewJournal returns a journal of no files.
func NewJournal() *Journal {
	return &Journal{Staging: stagingPrefix + strings.ToLower(rand.Text()[:8]), Files: Versions{}}
}

// IsStaging reports whether base is the name of a journal's staging folder.
func IsStaging(base string) bool { return strings.HasPrefix(base, stagingPrefix) }

func (j *Journal) names() []string { return slices.Sorted(maps.Keys(j.Files)) }

func (j *Journal) slot(kind string, n int) string { return path.Join(j.Staging, kind, strconv.Itoa(n)) }

// ErrConflict means that a file is not as it was expected to be.
var ErrConflict = fault.Exit(fault.StatusNo, errors.New("you have changed the same files"))

// Interrupt is called before each step of a change. Tests replace it to simulate a crash.
var Interrupt = func() {}

// An Applier carries out a journal on the user's tree. Its caller stores the journal, calls
// Stage, stores it with Staged set, and calls Swap. After a failure or a crash it calls Undo if
// Staged is set. It always ends with RemoveStaging.
type Applier struct {
	User    *os.Root
	Journal *Journal
}

// A Source makes the new version of the file name, as slot below to, and returns that version.
type Source func(name string, to *os.Root, slot string) (Version, error)

// From returns the Source that copies the files of tree.
func From(tree *os.Root) Source {
	return func(name string, to *os.Root, slot string) (v Version, err error) {
		err = InFolder(tree, name, func(dir *os.Root, base string) error {
			v, err = CopyEntry(dir, base, to, slot)
			return err
		})
		return v, err
	}
}

// Stage puts the new files on the user's disk.
func (a Applier) Stage(ctx context.Context, source Source) error {
	j := a.Journal
	for _, kind := range []string{"new", "old"} {
		if err := a.User.MkdirAll(j.Staging+"/"+kind, 0o700); err != nil {
			return err
		}
	}
	staged := []string{j.Staging + "/new", j.Staging, "."}
	for n, name := range j.names() {
		if j.Files[name] == "" {
			continue
		}
		slot := j.slot("new", n)
		v, err := source(name, a.User, slot)
		if err == nil && v != j.Files[name] {
			err = errors.New("the sandbox is still changing it")
		}
		if err := errors.Join(err, context.Cause(ctx)); err != nil {
			return fmt.Errorf("%s: %w", Quote(name), err)
		}
		if j.Files[name][0] != Link {
			if err := a.keepMode(name, slot); err != nil {
				return err
			}
			// Give it the current time, so that build tools see it as new.
			if err := a.User.Chtimes(slot, time.Now(), time.Now()); err != nil {
				return err
			}
			staged = append(staged, slot)
		}
		if err := a.chownToUser(a.User, slot); err != nil {
			return err
		}
	}
	return a.sync(staged)
}

// keepMode gives a new file the permissions of the one it replaces, except for the execute
// bits.
func (a Applier) keepMode(name, slot string) error {
	old, err := a.User.Lstat(name)
	if err != nil || !old.Mode().IsRegular() {
		return nil
	}
	mode := old.Mode().Perm() &^ 0o111
	if a.Journal.Files[name][0] == Executable {
		mode |= 0o100 | mode&0o044>>2
	}
	return a.User.Chmod(slot, mode)
}

// chownToUser gives a file to the owner of the working tree, when running as root.
func (a Applier) chownToUser(dir *os.Root, name string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	top, err := a.User.Stat(".")
	if err != nil {
		return err
	}
	owner := top.Sys().(*syscall.Stat_t)
	return dir.Lchown(name, int(owner.Uid), int(owner.Gid))
}

// Swap moves the user's files away and then the new ones in. from has the versions that the
// user's must have.
func (a Applier) Swap(from Versions) error {
	j := a.Journal
	for n, name := range j.names() {
		if Interrupt(); from[name] == "" {
			continue
		}
		// Check the file after moving it, so that no edit can come in between.
		slot := j.slot("old", n)
		if err := a.User.Rename(name, slot); err != nil {
			return err
		}
		if v, err := VersionOf(a.User, slot); err != nil || v != from[name] {
			return errors.Join(fmt.Errorf("%w: %s", ErrConflict, Quote(name)), err)
		}
		if j.Files[name] == "" {
			a.prune(name)
		}
	}
	for n, name := range j.names() {
		if Interrupt(); j.Files[name] != "" {
			if err := a.place(j.slot("new", n), name); err != nil {
				return err
			}
		}
	}
	return a.syncFolders()
}

// place moves a file to name. It fails if name exists or a link is on the way to it.
func (a Applier) place(slot, name string) error {
	dir, err := Enter(a.User, path.Dir(name), a.chownToUser)
	if err != nil {
		return err
	}
	if dir != nil {
		defer dir.Close()
		if _, err := dir.Lstat(path.Base(name)); errors.Is(err, fs.ErrNotExist) {
			return a.User.Rename(slot, name)
		}
	}
	return fmt.Errorf("%w: something of yours is in the way of %s", ErrConflict, Quote(name))
}

// prune removes the folders above name that are empty, as git would.
func (a Applier) prune(name string) {
	for name = path.Dir(name); name != "."; name = path.Dir(name) {
		if info, err := a.User.Lstat(name); err != nil || !info.IsDir() || a.User.Remove(name) != nil {
			return
		}
	}
}

// Undo reverses Swap from wherever it got to. It may itself be cut short and
// run again. A file that the user has changed since stays as it is.
func (a Applier) Undo() error {
	j := a.Journal
	exists := func(slot string) bool { _, err := a.User.Lstat(slot); return err == nil }
	for n, name := range j.names() {
		if slot := j.slot("new", n); j.Files[name] != "" && !exists(slot) {
			if v, _ := VersionOf(a.User, name); v == j.Files[name] {
				if err := a.User.Rename(name, slot); err != nil {
					return err
				}
				a.prune(name)
			}
		}
	}
	for n, name := range j.names() {
		if slot := j.slot("old", n); exists(slot) {
			err := a.place(slot, name)
			if errors.Is(err, ErrConflict) {
				err = a.place(slot, path.Base(name)+".before"+j.Staging+"-"+strconv.Itoa(n))
			}
			if err != nil {
				return err
			}
		}
	}
	return a.syncFolders()
}

// RemoveStaging removes the staging folder, with the files that were replaced.
func (a Applier) RemoveStaging() error {
	if err := a.User.RemoveAll(a.Journal.Staging); err != nil {
		return err
	}
	// Sync, or a power cut could bring the folder back after the journal that names it is gone.
	return a.sync([]string{"."})
}

func (a Applier) syncFolders() error {
	folders := map[string]bool{".": true}
	for name := range a.Journal.Files {
		for name = path.Dir(name); !folders[name]; name = path.Dir(name) {
			folders[name] = true
		}
	}
	return a.sync(slices.DeleteFunc(slices.Collect(maps.Keys(folders)), func(name string) bool {
		info, err := a.User.Lstat(name)
		return err != nil || !info.IsDir()
	}))
}

func (a Applier) sync(names []string) error {
	for _, name := range names {
		f, err := a.User.Open(name)
		if err != nil {
			return err
		}
		if err := errors.Join(f.Sync(), f.Close()); err != nil {
			return err
		}
	}
	return nil
}
