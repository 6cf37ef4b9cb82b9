package hide

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/agentbox/agentbox/internal/sys/diskusage"
	"github.com/agentbox/agentbox/internal/sys/fspath"
	"github.com/agentbox/agentbox/internal/sys/removeall"
)

// The limits of what is kept: of one stand-in, and then of all. Tests lower them.
var (
	maxKeptFiles = 10_000
	maxKeptBytes = 256 << 20
	maxKeptTotal = int64(2 << 30)
)

const (
	keptFor   = 30 * 24 * time.Hour
	maxHashed = 1 << 20 // a larger file is told from its former self by its size and time
	maxDepth  = 64
)

var errTooMuch = errors.New("it holds more than can be copied")

// A content has a digest for each file and link in a stand-in. A stand-in that is a file has the name ".", unless it is empty.
// The names are quoted, since JSON would alter one that is not UTF-8.
type content map[string]string

// overflow is the entry of a content that is not complete.
const overflow = "more"

// Written returns a note for each stand-in that the sandbox has written to since the last call,
// and copies what it wrote to a folder in keepIn. Old copies there are deleted.
func (s *StandIns) Written(keepIn string) (notes []string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entries, err := os.ReadDir(s.files)
	if err != nil {
		return nil, fmt.Errorf("look for writes to hidden files: %w", err)
	}
	var failures []error
	var fresh []string
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".new") {
			continue
		}
		note, id, err := s.keep(entry.Name(), keepIn)
		if err != nil {
			failures = append(failures, fmt.Errorf("keep what the sandbox wrote to %s: %w", filepath.Join(s.files, entry.Name()), err))
		} else if note != "" {
			notes, fresh = append(notes, note), append(fresh, id)
		}
	}
	slices.Sort(notes)
	if err := prune(keepIn, fresh); !isGone(err) {
		failures = append(failures, err)
	}
	return notes, errors.Join(failures...)
}

// keep copies out one stand-in if it has something new, and returns the note and the copy's name.
func (s *StandIns) keep(name, keepIn string) (note, id string, _ error) {
	now, err := s.read(name)
	if err != nil || len(now) == 0 {
		return "", "", err
	}
	r, err := s.load(name)
	if err != nil {
		return "", "", err
	}
	news := slices.DeleteFunc(now.without(r.Told), func(file string) bool { return now[strconv.Quote(file)] == r.Start[strconv.Quote(file)] })
	if len(news) == 0 && now[overflow] == r.Told[overflow] {
		return "", "", nil
	}
	kept := filepath.Join(keepIn, r.ID)
	whole, err := s.copyOut(name, now.without(r.Start), kept, filepath.Base(r.Path))
	if err != nil {
		return "", "", err
	}
	r.Told = now
	if err := s.store(name, r); err != nil {
		return "", "", err
	}
	what, hint := printableName(r.Path), " To give it yours, use --include GLOB."
	if len(news) > 0 && news[0] != "." {
		what = firstFew(news) + " in " + what
	}
	state := "hidden"
	if r.Copy {
		state, hint = "protected", ""
	}
	note = fmt.Sprintf("The sandbox wrote to %s, which is %s. Its version is kept at %s; yours is unchanged",
		what, state, printableName(filepath.Join(kept, filepath.Base(r.Path))))
	if !whole || now[overflow] != "" {
		note += fmt.Sprintf(". Only %d files or %d MiB are kept, and the rest is in %s until the sandbox is removed",
			maxKeptFiles, maxKeptBytes>>20, filepath.Join(s.files, name))
	}
	return note + "." + hint, r.ID, nil
}

// without returns the sorted names of the files that are not the same in other.
func (c content) without(other content) (files []string) {
	for _, quoted := range slices.Sorted(maps.Keys(c)) {
		if file, err := strconv.Unquote(quoted); err == nil && c[quoted] != other[quoted] {
			files = append(files, file)
		}
	}
	return files
}

// open returns the folder through which a stand-in's files are reached, and the stand-in's name in that.
func (s *StandIns) open(name string) (_ *os.Root, top string, err error) {
	dir, top := s.files, name
	if place := filepath.Join(s.files, name); fspath.Kind(place).IsDir() {
		if info, err := os.Lstat(place); err == nil && info.Mode()&0o500 != 0o500 {
			_ = os.Chmod(place, info.Mode().Perm()|0o500)
		}
		dir, top = place, "."
	}
	root, err := os.OpenRoot(dir)
	return root, top, err
}

// read returns what a stand-in holds.
func (s *StandIns) read(name string) (content, error) {
	if info, err := os.Lstat(filepath.Join(s.files, name)); err != nil || !info.IsDir() && info.Size() == 0 {
		return nil, err
	}
	root, top, err := s.open(name)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	now := content{}
	err = walk(root, top, func(file string, info fs.FileInfo) (err error) {
		key := file
		if file == top {
			key = "."
		}
		if want := fs.FileMode(0o400); os.Geteuid() != 0 && info.Mode().Type() != fs.ModeSymlink {
			if info.IsDir() {
				want = 0o500
			}
			if info.Mode()&want != want { // taking its own rights away does not keep a write from being seen
				_ = root.Chmod(file, info.Mode().Perm()|want)
			}
		}
		if !info.IsDir() {
			now[strconv.Quote(key)], err = digest(root, file, info)
		}
		return err
	})
	if errors.Is(err, errTooMuch) {
		now[overflow], err = "yes", nil
	}
	maps.DeleteFunc(now, func(_, digest string) bool { return digest == "" })
	return now, err
}

func digest(root *os.Root, name string, info fs.FileInfo) (string, error) {
	if info.Mode().Type() == fs.ModeSymlink {
		target, err := root.Readlink(name)
		return "link " + shortHash(target), err
	}
	if info.Size() > maxHashed {
		return fmt.Sprint(info.Size(), " ", info.ModTime().UnixNano()), nil
	}
	f, err := openRegular(root, name)
	if err != nil {
		return "", err
	}
	defer f.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, io.LimitReader(f, maxHashed))
	return fmt.Sprintf("%.16x", sum.Sum(nil)), err
}

// walk visits the folders, regular files and links at and below top, a folder before what it holds.
// It passes over what goes meanwhile, and returns errTooMuch if it has left something out.
func walk(root *os.Root, top string, visit func(name string, info fs.FileInfo) error) error {
	var tooMuch error
	queue := []string{top}
	for i := 0; i < len(queue); i++ {
		name := queue[i]
		info, err := root.Lstat(name)
		if err == nil && info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) == 0 {
			err = visit(name, info)
		}
		var names []string
		if err == nil && info.IsDir() {
			names, err = someNamesIn(root, name, maxKeptFiles+1)
		}
		if err != nil && !isGone(err) {
			return err
		}
		if room := maxKeptFiles + 1 - len(queue); len(names) > room {
			names, tooMuch = names[:room], errTooMuch
		}
		if len(names) > 0 && strings.Count(name, "/") >= maxDepth {
			names, tooMuch = nil, errTooMuch
		}
		for _, below := range names {
			queue = append(queue, path.Join(name, below))
		}
	}
	return tooMuch
}

func someNamesIn(root *os.Root, dir string, most int) ([]string, error) {
	f, err := root.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(most)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	slices.Sort(names)
	return names, err
}

// openRegular does not wait for a pipe that has taken a file's place.
func openRegular(root *os.Root, name string) (*os.File, error) {
	f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		f.Close()
		return nil, fs.ErrNotExist
	}
	return f, nil
}

// copyOut replaces the folder kept with one that has those files of a stand-in under base.
// It reports whether all of them fitted.
func (s *StandIns) copyOut(name string, files []string, kept, base string) (whole bool, _ error) {
	from, top, err := s.open(name)
	if err != nil {
		return false, err
	}
	defer from.Close()
	draft := kept + ".new"
	if err := removeall.Tree(draft); err != nil {
		return false, err
	}
	if err := os.MkdirAll(draft, 0o700); err != nil {
		return false, err
	}
	to, err := os.OpenRoot(draft)
	if err != nil {
		return false, err
	}
	defer to.Close()
	whole = true
	budget := int64(maxKeptBytes)
	for _, file := range files {
		if err := to.MkdirAll(path.Dir(path.Join(base, file)), 0o700); err != nil {
			return false, err
		}
		if err := copyFile(from, path.Join(top, file), to, path.Join(base, file), 0o600, &budget); errors.Is(err, errTooMuch) {
			whole = false
		} else if err != nil && !isGone(err) {
			return false, err
		}
	}
	if err := removeall.Tree(kept); err != nil {
		return false, err
	}
	return whole, os.Rename(draft, kept)
}

// copyFile copies a regular file or a link, and takes its size from the budget.
func copyFile(from *os.Root, source string, to *os.Root, target string, mode fs.FileMode, budget *int64) error {
	if link, err := from.Readlink(source); err == nil {
		return to.Symlink(link, target)
	}
	in, err := openRegular(from, source)
	if err != nil {
		return err
	}
	defer in.Close()
	info, err := in.Stat()
	if err != nil {
		return err
	}
	if info.Size() > *budget {
		return errTooMuch
	}
	*budget -= info.Size()
	out, err := to.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, io.LimitReader(in, info.Size()))
	return errors.Join(err, out.Close())
}

// prune deletes the copies in keepIn that are too old, and then the oldest until the rest fit. The fresh ones stay.
func prune(keepIn string, fresh []string) error {
	entries, err := os.ReadDir(keepIn)
	if err != nil {
		return err
	}
	var copies []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.IsDir() {
			copies = append(copies, info)
		}
	}
	slices.SortFunc(copies, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var total int64
	for _, info := range copies {
		dir := filepath.Join(keepIn, info.Name())
		if len(fresh) > 0 { // or else they have not grown
			size, _ := diskusage.Of(context.Background(), dir)
			total += size
		}
		if !slices.Contains(fresh, info.Name()) && (total > maxKeptTotal || time.Since(info.ModTime()) > keptFor) {
			if err := removeall.Tree(dir); err != nil {
				return err
			}
		}
	}
	return nil
}
