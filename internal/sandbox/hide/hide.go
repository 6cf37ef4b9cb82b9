// Package hide decides which files of a folder a sandbox must not see, and keeps
// the stand-ins that cover them.
//
// A sandbox may have written anything in the folder and in a stand-in, so this
// package follows no link there and runs only git's read-only queries. It never
// writes to the folder.
package hide

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sys/fspath"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// MaxHidden is the most paths that one folder may have hidden. Each takes a mount.
const MaxHidden = 800

// ErrTooMany means that mounts cannot cover what a folder has to hide: there is too
// much of it, or it has a name that no mount can have. A clone can still leave it out.
var ErrTooMany = errors.New("its hidden files cannot all be covered")

// Rules are what the user asks for, besides git's ignore files and the lasting settings.
type Rules struct {
	Include, Hide []string // globs, relative to the folder
	Always        []string // absolute paths of files to hide
	// Folders are absolute paths in the folder that the user has named too. One that would be hidden is shown
	// as the folder itself would be.
	Folders []string
}

// A Set is what is hidden in one folder while a sandbox has it. It is safe for concurrent use.
type Set struct {
	folder  string
	repos   []gitrepo.Repo
	rules   rules
	memory  *memory
	summary string
	latest  atomic.Pointer[listing]

	mu        sync.Mutex
	covered   map[cover]string // with the path at which each was last seen
	running   bool             // Changed has been called
	unsettled bool             // there is work for Settle
	unignored map[string]bool  // the paths for Unignored to look at
	givenBack map[string]bool  // nil until GivingBack
	// trusted says of each nested .git whether it was first seen while no sandbox was at work.
	trusted  map[fileID]bool
	lastIdle time.Time // what was made before this is not the running command's
}

// Find returns what is hidden in folder. Repos must have the repository that holds the
// folder, if any; those nested in it are found here. The caller closes the Set once the sandbox has stopped.
func Find(ctx context.Context, dirs home.Dirs, folder string, repos []gitrepo.Repo, asked Rules) (*Set, error) {
	s, err := open(ctx, dirs, folder, repos, asked)
	if err != nil {
		return nil, err
	}
	if err := s.checkCoverable(s.latest.Load()); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.newCovers(s.latest.Load())
	s.summary = s.summarize(s.latest.Load())
	return s, nil
}

func open(ctx context.Context, dirs home.Dirs, folder string, repos []gitrepo.Repo, asked Rules) (_ *Set, err error) {
	s := &Set{folder: folder, repos: repos, trusted: map[fileID]bool{}, unignored: map[string]bool{}, lastIdle: time.Now()}
	if s.rules, err = gatherRules(dirs, folder, asked); err != nil {
		return nil, err
	}
	if s.memory, err = openMemory(ctx, dirs, folder); err != nil {
		return nil, fmt.Errorf("recall the hidden files of %s: %w", folder, err)
	}
	if err := s.update(ctx, false); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// update lists the folder again, and stores what has to be remembered.
func (s *Set) update(ctx context.Context, busy bool) error {
	found, err := s.list(ctx, busy)
	if err == nil {
		err = s.memory.record(ctx, found)
	}
	if err != nil {
		return fmt.Errorf("find the files to hide in %s: %w", s.folder, err)
	}
	s.latest.Store(found)
	return nil
}

func (s *Set) checkCoverable(found *listing) error {
	hidden := slices.Sorted(maps.Keys(found.hidden))
	for _, path := range hidden {
		if !utf8.ValidString(path) {
			return fault.Hint(fault.Inputf("%s: %w: the name %q is not UTF-8", s.folder, ErrTooMany, fspath.Relative(s.folder, path)),
				"rename or delete it")
		}
	}
	if len(hidden) <= MaxHidden {
		return nil
	}
	counts, fullest := map[string]int{}, ""
	for _, path := range hidden {
		dir := filepath.Dir(path)
		if counts[dir]++; counts[dir] > counts[fullest] {
			fullest = dir
		}
	}
	return fault.Hint(fault.Inputf("%s: %w: %d are over the limit of %d, with %d in %s",
		s.folder, ErrTooMany, len(hidden), MaxHidden, counts[fullest], fault.Printable(fullest)),
		"a whole folder counts as one: ignore it, or name it with --hide; or show harmless files with --include GLOB")
}

// Hidden returns the hidden paths, sorted. None is a link, or lies in another.
func (s *Set) Hidden() []string { return slices.Sorted(maps.Keys(s.latest.Load().hidden)) }

// Generated returns the dependency and build folders, which are shown but not checkpointed.
func (s *Set) Generated() []string { return slices.Sorted(maps.Keys(s.latest.Load().generated)) }

// Skips reports whether path is hidden, generated, or in a folder that is. It reads nothing from the disk.
func (s *Set) Skips(path string, isDir bool) bool {
	found := s.latest.Load()
	for ; len(path) > len(s.folder); isDir = true {
		slash := strings.LastIndexByte(path, '/')
		if _, hidden := found.hidden[path]; hidden || found.generated[path] || found.compiled[path] {
			return true
		}
		if isDir && folderNames[path[slash+1:]] == alwaysGenerated && !found.sources[path] {
			return true
		}
		path = path[:max(slash, 0)]
	}
	return false
}

// Summary returns one line on what was hidden at the start, or "" if there is nothing to say.
func (s *Set) Summary() string { return s.summary }

// Close says that the sandbox can no longer change the folder. All that has to
// be remembered is stored already, so a Set that is never closed loses nothing.
func (s *Set) Close() error { return s.memory.close() }

// Included is Find for a clone of top, which starts without what git ignores. It returns the absolute
// paths of the ignored files to carry in, and of the other files to leave out. Links count as files.
func Included(ctx context.Context, dirs home.Dirs, top string, repos []gitrepo.Repo, asked Rules) (include, hide []string, err error) {
	s, err := open(ctx, dirs, top, repos, asked)
	if err != nil {
		return nil, nil, err
	}
	defer s.Close()
	found := s.latest.Load()
	for _, path := range slices.Sorted(maps.Keys(found.included)) {
		include = append(include, filesIn(path, found.hidden)...)
	}
	for _, path := range s.Hidden() {
		if !found.hidden[path].ignored {
			hide = append(hide, filesIn(path, nil)...)
		}
	}
	slices.Sort(include)
	return slices.Compact(include), hide, nil
}

// List returns the hidden paths of folder, as [Set.Hidden] does, however many there are.
func List(ctx context.Context, dirs home.Dirs, folder string, asked Rules) ([]string, error) {
	var holder []gitrepo.Repo
	if repo, err := gitrepo.Find(folder); err == nil && repo.Top != "" {
		holder = append(holder, repo)
	}
	s, err := open(ctx, dirs, folder, holder, asked)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	return s.Hidden(), nil
}

// filesIn returns the files and links at or below top, without those in a git folder or in except.
func filesIn(top string, except map[string]reason) (files []string) {
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil //nolint:nilerr // git cannot read it either
		}
		_, excepted := except[path]
		switch excepted = excepted || entry.Name() == ".git"; {
		case excepted && entry.IsDir():
			return fs.SkipDir
		case !excepted && entry.Type()&^fs.ModeSymlink == 0:
			files = append(files, path)
		}
		return nil
	})
	return files
}
