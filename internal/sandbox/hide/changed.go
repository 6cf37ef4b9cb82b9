package hide

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/agentbox/agentbox/internal/sys/fspath"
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
	if file.Born == 0 && reusesInodes && !fspath.Kind(path).IsDir() {
		file.Born = madeAt(path).UnixNano() // so any change counts as a new file
	}
	return cover{idOf(filepath.Dir(path)), file, filepath.Base(path)}
}

// Changed takes in paths that have changed on the host's disk; nil means that any may have. Busy says that
// the sandbox may have made the changes. It returns the hidden paths that have no stand-in over them.
// While the sandbox is busy, changes that cannot need a stand-in are left for [Set.Settle].
func (s *Set) Changed(ctx context.Context, paths []string, busy bool) (uncovered, notes []string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !busy {
		s.lastIdle = time.Now()
	}
	// A folder that was renamed while the sandbox was starting may have got away before its mounts were made.
	starting := !s.running && !busy
	s.running = true
	before, most := s.latest.Load(), harmless
	for i := 0; i < len(paths) && most < urgent; i++ {
		most = max(most, s.weigh(before, paths[i]))
	}
	if paths == nil {
		most = urgent
	}
	s.unsettled = busy && (s.unsettled || most > harmless)
	if most == harmless || most == relevant && busy {
		return nil, nil, nil
	}
	return s.refresh(ctx, busy, starting)
}

// Settle finishes with the changes that were made while the sandbox was busy, and takes the ignored files
// that appeared for its own. Call it when a command has ended, and before relying on [Set.Skips].
func (s *Set) Settle(ctx context.Context) (uncovered, notes []string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.unsettled {
		return nil, nil, nil
	}
	s.unsettled = false
	if uncovered, notes, err = s.refresh(ctx, true, false); err != nil {
		return nil, nil, err
	}
	return uncovered, notes, s.memory.stamp(ctx, s.latest.Load().own)
}

// refresh walks the folder again. With moved, a hidden path whose folder has been renamed counts as uncovered.
func (s *Set) refresh(ctx context.Context, busy, moved bool) (uncovered, notes []string, _ error) {
	before := s.latest.Load()
	if err := s.update(ctx, busy); err != nil {
		return nil, nil, err
	}
	found := s.latest.Load()
	if err := s.checkCoverable(found); err != nil {
		return nil, nil, err
	}
	uncovered = s.newCovers(found)
	for path := range found.hidden {
		if moved && !before.hides(path) && !slices.Contains(uncovered, path) {
			uncovered = append(uncovered, path)
		}
	}
	if added := slices.DeleteFunc(slices.Clone(uncovered), before.hides); len(added) > 0 {
		notes = []string{s.hiding(added, found)}
	}
	for path, why := range found.hidden {
		if was, known := before.hidden[path]; why.isUnignored() && (was.ignored || !known && !before.hides(path)) {
			s.unignored[path] = true
		}
	}
	return uncovered, notes, nil
}

// isUnignored reports whether a path is hidden only because it has been.
func (why reason) isUnignored() bool { return why.rule == "" && !why.ignored }

// Unignored returns a note on the hidden paths that git has stopped ignoring since the last call. Call it when a
// command has ended: during one, a checkout or a rebase may take an ignore rule away and bring it back.
func (s *Set) Unignored() (notes []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := s.latest.Load()
	var paths []string
	for path := range s.unignored {
		if why, hidden := found.hidden[path]; hidden && why.isUnignored() {
			paths = append(paths, path)
		}
	}
	if clear(s.unignored); paths == nil {
		return nil
	}
	return []string{"Git has stopped ignoring what is hidden from the sandbox, so take care not to commit it: " + s.someNames(paths, found) + "."}
}

// A weight says how much a change matters.
type weight int

const (
	harmless weight = iota
	relevant        // it may change what git ignores
	urgent          // it may leave a hidden path uncovered, whoever made it
)

func (s *Set) weigh(found *listing, path string) weight {
	_, hidden := found.hidden[path]
	switch {
	case !fspath.Within(s.folder, path), hidden && s.covered[coverAt(path)] != "":
		return harmless
	case hidden, s.memory.knows(path), slices.Contains(s.rules.always, path):
		return urgent
	case found.hides(path):
		return harmless
	}
	info, err := os.Lstat(path)
	known := err != nil || info.Mode().IsRegular() && found.shows(path)
	switch {
	case !known && s.rules.mayHide(path, info.IsDir()):
		return urgent
	case found.isOwn(path):
		return relevant
	case s.Skips(filepath.Dir(path), true), known && filepath.Base(path) != ".gitignore":
		return harmless
	}
	return relevant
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
	return s.wasGivenBack(path) || s.memory.isUnchanged(path)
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
