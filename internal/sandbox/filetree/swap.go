package filetree

import (
	"cmp"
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

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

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

func (j *Journal) names() []string { return slices.Sorted(maps.Keys(j.Files)) }

func (j *Journal) slot(kind string, n int) string { return path.Join(j.Staging, kind, strconv.Itoa(n)) }

// NewFolder returns where the nth folder that is to be made waits.
func (j *Journal) NewFolder(n int) string { return path.Join(j.Staging, "new", "d"+strconv.Itoa(n)) }

// OldFolder returns where the nth folder that is removed is kept meanwhile.
func (j *Journal) OldFolder(n int) string { return path.Join(j.Staging, "old", "d"+strconv.Itoa(n)) }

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
	// Exact keeps the modes that the Source gives, and leaves empty folders. Otherwise, as in
	// git, a file keeps its old mode, and a folder goes with its last file.
	Exact bool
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

// Stage puts the new files on the user's disk, with that many empty folders.
func (a Applier) Stage(ctx context.Context, source Source, folders int) error {
	j := a.Journal
	if err := a.User.Mkdir(j.Staging, 0o700); err != nil {
		return err
	}
	for _, kind := range []string{"new", "old"} {
		if err := a.inFolder(j.Staging, func(dir *os.Root) error { return dir.Mkdir(kind, 0o700) }); err != nil {
			return err
		}
	}
	// A sandbox that can write to the tree could put links in the staging folder too. They
	// cannot lead out of it as long as it is the root.
	err := a.inFolder(j.Staging+"/new", func(dir *os.Root) error {
		for n := range folders {
			slot := path.Base(j.NewFolder(n))
			if err := dir.Mkdir(slot, 0o700); err != nil {
				return err
			}
			if err := a.chownToUser(dir, slot); err != nil {
				return err
			}
		}
		staged := []string{"."}
		for n, name := range j.names() {
			if j.Files[name] == "" {
				continue
			}
			if err := a.stageFile(source, name, dir, strconv.Itoa(n)); err != nil {
				return fmt.Errorf("%s: %w", Quote(name), err)
			}
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if j.Files[name][0] != Link {
				staged = append(staged, strconv.Itoa(n))
			}
		}
		return syncAll(dir, staged)
	})
	if err != nil {
		return err
	}
	return syncAll(a.User, []string{j.Staging, "."})
}

func (a Applier) stageFile(source Source, name string, dir *os.Root, slot string) error {
	v, err := source(name, dir, slot)
	if err != nil {
		return err
	} else if v != a.Journal.Files[name] {
		return errors.New("the sandbox is still changing it")
	}
	if v[0] != Link && !a.Exact {
		if err := a.keepMode(name, dir, slot); err != nil {
			return err
		}
		// Give it the current time, so that build tools see it as new.
		if err := dir.Chtimes(slot, time.Now(), time.Now()); err != nil {
			return err
		}
	}
	return a.chownToUser(dir, slot)
}

// keepMode gives a new file the permissions of the one it replaces, except for the execute
// bits.
func (a Applier) keepMode(name string, dir *os.Root, slot string) error {
	old, err := a.User.Lstat(name)
	if err != nil || !old.Mode().IsRegular() {
		return nil
	}
	mode := old.Mode().Perm() &^ 0o111
	if a.Journal.Files[name][0] == Executable {
		mode |= 0o100 | mode&0o044>>2
	}
	return dir.Chmod(slot, mode)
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

// Swap is MoveOut, MoveIn and Sync.
func (a Applier) Swap(from Versions) error {
	if err := a.MoveOut(from); err != nil {
		return err
	}
	if err := a.MoveIn(); err != nil {
		return err
	}
	return a.Sync()
}

// MoveOut moves the user's files to the staging folder. from has the versions that they must have.
func (a Applier) MoveOut(from Versions) error {
	j := a.Journal
	for n, name := range j.names() {
		if Interrupt(); from[name] == "" {
			continue
		}
		// Check the file after moving it, so that no edit can come in between.
		slot := j.slot("old", n)
		if err := a.Move(name, slot); err != nil {
			return err
		}
		if v, err := VersionOf(a.User, slot); err != nil || v != from[name] {
			return errors.Join(fmt.Errorf("%w: %s", ErrConflict, Quote(name)), err)
		}
		if j.Files[name] == "" {
			a.prune(name)
		}
	}
	return nil
}

// MoveIn moves the new files to their places.
func (a Applier) MoveIn() error {
	j := a.Journal
	for n, name := range j.names() {
		if Interrupt(); j.Files[name] != "" {
			if err := a.Move(j.slot("new", n), name); err != nil {
				return err
			}
		}
	}
	return nil
}

// Move renames a file or a folder, and makes the folders above its new name. It fails with
// ErrConflict if that name exists, or if a link is on the way to either.
func (a Applier) Move(from, to string) error {
	source, err := openFolder(a.User, path.Dir(from), nil)
	if source == nil {
		return cmp.Or(err, fmt.Errorf("%w: %s is gone", ErrConflict, Quote(from)))
	}
	defer source.Close()
	target, err := openFolder(a.User, path.Dir(to), a.chownToUser)
	if err != nil {
		return err
	}
	if target != nil {
		defer target.Close()
		if err := unix.Fstatat(int(target.Fd()), path.Base(to), new(unix.Stat_t), unix.AT_SYMLINK_NOFOLLOW); errors.Is(err, fs.ErrNotExist) {
			if err := unix.Renameat(int(source.Fd()), path.Base(from), int(target.Fd()), path.Base(to)); err != nil {
				return fmt.Errorf("move %s to %s: %w", Quote(from), Quote(to), err)
			}
			return nil
		}
	}
	return fmt.Errorf("%w: something of yours is in the way of %s", ErrConflict, Quote(to))
}

// openFolder is Enter for a caller that needs a descriptor.
func openFolder(root *os.Root, name string, made func(*os.Root, string) error) (*os.File, error) {
	dir, err := Enter(root, name, made)
	if dir == nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Open(".")
}

func (a Applier) inFolder(name string, do func(*os.Root) error) error {
	dir, err := Enter(a.User, name, nil)
	if dir == nil {
		return cmp.Or(err, fmt.Errorf("%s: %w", Quote(name), fs.ErrNotExist))
	}
	defer dir.Close()
	return do(dir)
}

// Exists reports whether there is something of that name, with no link on the way to it.
func (a Applier) Exists(name string) bool {
	return a.inFolder(path.Dir(name), func(dir *os.Root) error {
		_, err := dir.Lstat(path.Base(name))
		return err
	}) == nil
}

// prune removes the folders above name that are empty, as git would.
func (a Applier) prune(name string) {
	for name = path.Dir(name); name != "." && !a.Exact; name = path.Dir(name) {
		if info, err := a.User.Lstat(name); err != nil || !info.IsDir() || a.User.Remove(name) != nil {
			return
		}
	}
}

// Undo is TakeBack, PutBack and Sync. It reverses Swap from wherever that got to, and may
// itself be cut short and run again. A file that the user has changed since stays as it is.
func (a Applier) Undo() error {
	if err := a.TakeBack(); err != nil {
		return err
	}
	if err := a.PutBack(); err != nil {
		return err
	}
	return a.Sync()
}

// TakeBack reverses MoveIn.
func (a Applier) TakeBack() error {
	j := a.Journal
	for n, name := range j.names() {
		if slot := j.slot("new", n); j.Files[name] != "" && !a.Exists(slot) {
			if v, _ := VersionOf(a.User, name); v == j.Files[name] {
				if err := a.Move(name, slot); err != nil {
					return err
				}
				a.prune(name)
			}
		}
	}
	return nil
}

// PutBack reverses MoveOut.
func (a Applier) PutBack() error {
	j := a.Journal
	for n, name := range j.names() {
		if slot := j.slot("old", n); a.Exists(slot) {
			err := a.Move(slot, name)
			if errors.Is(err, ErrConflict) {
				err = a.Move(slot, path.Base(name)+".before"+j.Staging+"-"+strconv.Itoa(n))
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// RemoveStaging removes the staging folder, with the files that were replaced. It leaves
// anything else, which a sandbox may have moved there to have it deleted.
func (a Applier) RemoveStaging() error {
	staging := a.Journal.Staging
	for _, name := range []string{staging + "/new", staging + "/old", staging, "."} {
		err := a.inFolder(name, func(dir *os.Root) error {
			own := []string{staging}
			if name == staging {
				own = []string{"new", "old"}
			} else if name != "." {
				own = slotsIn(dir)
			}
			for _, base := range own {
				if err := dir.Remove(base); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
					return err
				}
			}
			return nil
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	// Sync, or a power cut could bring the folder back after the journal that names it is gone.
	return syncAll(a.User, []string{"."})
}

func slotsIn(dir *os.Root) (slots []string) {
	entries, _ := fs.ReadDir(dir.FS(), ".")
	for _, entry := range entries {
		if _, err := strconv.Atoi(strings.TrimPrefix(entry.Name(), "d")); err == nil {
			slots = append(slots, entry.Name())
		}
	}
	return slots
}

// Sync puts on the disk the folders above the journal's files, and above others.
func (a Applier) Sync(others ...string) error {
	folders := map[string]bool{".": true}
	for _, name := range slices.AppendSeq(others, maps.Keys(a.Journal.Files)) {
		for name = path.Dir(name); !folders[name]; name = path.Dir(name) {
			folders[name] = true
		}
	}
	return syncAll(a.User, slices.DeleteFunc(slices.Collect(maps.Keys(folders)), func(name string) bool {
		info, err := a.User.Lstat(name)
		return err != nil || !info.IsDir()
	}))
}

// syncAll syncs many files at once, so that they share the disk's flushes.
func syncAll(root *os.Root, names []string) error {
	var group errgroup.Group
	group.SetLimit(64)
	for _, name := range names {
		group.Go(func() error {
			f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
			if err != nil {
				return err
			}
			return errors.Join(f.Sync(), f.Close())
		})
	}
	return group.Wait()
}
