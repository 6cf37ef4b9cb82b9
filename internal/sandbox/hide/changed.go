package hide

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// clockTick is how far the kernel's time for files may lag behind the clock.
const clockTick = 20 * time.Millisecond

// A cover is what a mount is attached to. It stays when a folder above is renamed,
// and goes when the host deletes or replaces the file.
type cover struct {
	parent, file fileID
	name         string
}

func coverAt(path string) cover {
	file := idOf(path)
	if file.Born == 0 && reusesInodes && !kindOf(path).IsDir() {
		file.Born = madeAt(path).UnixNano() // so any change counts as a new file
	}
	return cover{idOf(filepath.Dir(path)), file, filepath.Base(path)}
}

// Changed takes in paths that have changed on the host's disk; nil means that any may have. Busy says that
// the sandbox may have made the changes. It returns the hidden paths that have no stand-in over them.
func (s *Set) Changed(ctx context.Context, paths []string, busy bool) (uncovered, notes []string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !busy {
		s.lastIdle = time.Now()
	}
	// A folder that was renamed while the sandbox was starting may have got away before its mounts were made.
	starting := !s.running && !busy
	s.running = true
	before := s.latest.Load()
	if paths != nil && !slices.ContainsFunc(paths, func(path string) bool { return s.matters(before, path, busy) }) {
		if busy && slices.ContainsFunc(paths, before.isOwn) {
			err = s.memory.record(ctx, before)
		}
		return nil, nil, err
	}
	if err := s.update(ctx, busy); err != nil {
		return nil, nil, err
	}
	found := s.latest.Load()
	if err := s.checkCoverable(found); err != nil {
		return nil, nil, err
	}
	uncovered = s.newCovers(found)
	for path := range found.hidden {
		if starting && !before.hides(path) && !slices.Contains(uncovered, path) {
			uncovered = append(uncovered, path)
		}
	}
	if added := slices.DeleteFunc(slices.Clone(uncovered), before.hides); len(added) > 0 {
		notes = []string{"now hidden: " + s.someNames(added, found) + showHint}
	}
	return uncovered, notes, nil
}

// matters reports whether a change of path can change what is hidden.
func (s *Set) matters(found *listing, path string, busy bool) bool {
	if !inside(s.folder, path) {
		return false
	}
	if _, hidden := found.hidden[path]; hidden {
		return s.covered[coverAt(path)] == ""
	}
	if s.memory.knows(path) || slices.Contains(s.rules.always, path) {
		return true
	}
	info, err := os.Lstat(path)
	switch dir := filepath.Dir(path); {
	case found.hides(path):
		return false
	case found.isOwn(path):
		return !busy || s.rules.mayMatchBelow(dir, false)
	case s.Skips(dir, true):
		return err == nil && s.rules.mayMatchBelow(dir, false)
	case filepath.Base(path) == ".gitignore":
		return true
	}
	return err == nil && (info.IsDir() || info.Mode()&fs.ModeSymlink != 0 || !found.shows(path))
}

// newCovers returns the hidden paths that are not covered yet, and takes them as covered from here on.
func (s *Set) newCovers(found *listing) (paths []string) {
	covered := map[cover]string{}
	for at, path := range s.covered {
		if idOf(filepath.Dir(path)) != at.parent { // the walk misses a folder that is renamed meanwhile
			covered[at] = path
		}
	}
	for _, path := range slices.Sorted(maps.Keys(found.hidden)) {
		at := coverAt(path)
		if covered[at] = path; s.covered[at] == "" {
			paths = append(paths, path)
		}
	}
	s.covered = covered
	return paths
}

// isOwn reports whether an ignored path counts as a sandbox's own output: it appeared
// while one was at work, and has not been changed while none was.
func (s *Set) isOwn(path string, busy bool) bool {
	if before := s.latest.Load(); busy && before != nil {
		since := s.lastIdle
		if !s.wasShown(path) {
			since = since.Add(-clockTick)
		}
		if before.own[path] || !before.hides(path) && madeAt(path).After(since) {
			return true
		}
	}
	return s.memory.isUnchanged(path)
}

// wasShown reports whether the running sandbox could already see path, without its being ignored.
func (s *Set) wasShown(path string) bool {
	before := s.latest.Load()
	return before != nil && (before.shows(path) || before.folders[path])
}

// isOwn reports whether path is a sandbox's own output, or in it.
func (l *listing) isOwn(path string) bool {
	for ; path != "/"; path = filepath.Dir(path) {
		if l.own[path] {
			return true
		}
	}
	return false
}
