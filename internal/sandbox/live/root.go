package live

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/gitguard"
	"github.com/agentbox/agentbox/internal/sandbox/hide"
	"github.com/agentbox/agentbox/internal/sandbox/livegit"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// A root is a folder that lies in no other. Those in it are only mounts with another access.
type root struct {
	workspace.Folder
	inner    []workspace.Folder
	writable bool // it, or an inner one

	rules  hide.Rules
	hidden *hide.Set
	layout *gitguard.Layout
	// unwatched are the folders that the survey did not enter, and in which the sandbox can write.
	unwatched []string

	standIns *hide.StandIns
	repos    []*livegit.Repo
	// hiddenFromGit are the hidden paths that the repositories know of. It belongs to the git lane.
	hiddenFromGit []string
	guard         *gitguard.Guard   // nil unless it is writable
	shadows       *gitguard.Shadows // likewise
}

func rootsOf(folders []workspace.Folder) (roots []*root) {
	for _, folder := range slices.SortedStableFunc(slices.Values(folders), func(a, b workspace.Folder) int { return len(a.Path) - len(b.Path) }) {
		i := slices.IndexFunc(roots, func(r *root) bool { return within(r.Path, folder.Path) })
		if i < 0 {
			i, roots = len(roots), append(roots, &root{Folder: folder})
		} else {
			roots[i].inner = append(roots[i].inner, folder)
		}
		roots[i].writable = roots[i].writable || !folder.ReadOnly
	}
	return roots
}

func (r *root) gitRepos() (repos []gitrepo.Repo) {
	for _, repo := range r.layout.Repos {
		repos = append(repos, repo.Repo)
	}
	return repos
}

// isMark reports whether a path may make git take its folder for a repository.
func isMark(path string) bool {
	name := filepath.Base(path)
	return strings.EqualFold(name, ".git") || strings.EqualFold(name, "HEAD")
}

// survey finds what is hidden in r and what the user's git would run there, and begins to watch it.
func (f *Folders) survey(ctx context.Context, r *root) error {
	rules := f.config.Hide
	for _, folder := range r.inner {
		rules.Folders = append(slices.Clip(rules.Folders), folder.Path)
	}
	r.rules = rules
	var holder []gitrepo.Repo
	if repo, err := gitrepo.Find(r.Path); err == nil && repo.Top != "" {
		holder = append(holder, repo)
	}
	// The hidden files are found while the folder is walked.
	w := &firstWalk{}
	var (
		listing sync.WaitGroup
		err     error
	)
	listing.Go(func() {
		r.hidden, err = hide.Find(ctx, f.config.Dirs, r.Path, holder, rules)
		w.hidden.Store(r.hidden)
	})
	f.watcher.Add(r.Path, w.visit)
	if listing.Wait(); err != nil {
		return r.explain(err)
	}
	marks, unwatched := w.finish(f, r.hidden.Hidden())
	if r.layout, err = gitguard.Survey(ctx, r.Path, marks); err != nil && (r.writable || r.layout == nil) {
		return r.explain(err)
	}
	hidden := r.hidden.Hidden()
	r.layout.Repos = slices.DeleteFunc(r.layout.Repos, func(repo gitguard.Repo) bool { return withinAny(hidden, repo.Top) })
	r.unwatched = slices.DeleteFunc(unwatched, func(dir string) bool {
		return !r.writable || withinAny(hidden, dir) || slices.ContainsFunc(r.layout.Repos, func(repo gitguard.Repo) bool { return dir == repo.Top+"/.git" })
	})
	return nil
}

// explain turns an error that a clone would not have into an [UnsafeError].
func (r *root) explain(err error) error {
	if unsafe, ok := errors.AsType[*gitguard.UnsafeError](err); ok {
		return &UnsafeError{Folder: r.Path, Reason: unsafe.Reason, Hints: fault.Hints(err)}
	} else if errors.Is(err, hide.ErrTooMany) {
		return &UnsafeError{Folder: r.Path, Reason: strings.TrimPrefix(err.Error(), r.Path+": "), Hints: fault.Hints(err)}
	}
	return err
}

// A firstWalk finds the marks in a folder. It leaves git folders and dependency and build folders for later.
type firstWalk struct {
	hidden atomic.Pointer[hide.Set] // once it is known

	mu       sync.Mutex
	finished bool
	marks    []string
	skipped  []string
}

func (w *firstWalk) visit(path string, isDir bool) bool {
	mark := isMark(path)
	if !mark && !isDir {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.finished {
		return true // a new folder is watched whatever its name
	}
	if mark {
		w.marks = append(w.marks, path)
	}
	if !isDir {
		return false
	}
	name := filepath.Base(path)
	skip := hide.IsGeneratedName(name)
	if hidden := w.hidden.Load(); hidden != nil {
		skip = hidden.Skips(path, true)
	}
	if skip = skip || strings.EqualFold(name, ".git"); skip {
		w.skipped = append(w.skipped, path)
	}
	return !skip
}

// finish enters the folders that were skipped for their name but are source. It returns the marks
// that are not hidden, and the folders that are still not watched.
func (w *firstWalk) finish(f *Folders, hidden []string) (marks, unwatched []string) {
	for i := 0; ; i++ {
		w.mu.Lock()
		if w.finished = i == len(w.skipped); w.finished {
			w.mu.Unlock()
			break
		}
		dir := w.skipped[i]
		w.mu.Unlock()
		if !isMark(dir) && !w.hidden.Load().Skips(dir, true) {
			f.watcher.Add(dir, w.visit)
			continue
		}
		unwatched = append(unwatched, dir)
		// A build folder is at times a working tree, of the branch from which a site is served.
		if _, err := os.Lstat(dir + "/.git"); err == nil {
			marks = append(marks, dir+"/.git")
		}
	}
	marks = slices.Compact(slices.Sorted(slices.Values(append(marks, w.marks...))))
	return slices.DeleteFunc(marks, func(mark string) bool { return withinAny(hidden, filepath.Dir(mark)) }), unwatched
}

// cover adds the mounts that go over r, and sets up its repositories and its guard.
func (f *Folders) cover(ctx context.Context, r *root) (err error) {
	if r.standIns, err = hide.OpenStandIns(f.state.standIns(r.Path), !r.writable); err != nil {
		return err
	}
	f.mounts = append(f.mounts, r.standIns.Mount())
	defer func(first int) { f.mounts = slices.Concat(f.mounts[:first], r.place(f.mounts[first:])) }(len(f.mounts))
	if r.writable {
		r.layout.Hidden, r.shadows = r.hidden.Hidden(), gitguard.ShadowsIn(r.Path, userPath)
		if r.guard, err = gitguard.Open(f.state.guard(r.Path), r.Path, r.layout); err != nil {
			return err
		}
	}
	hidden, empty, private := r.covered()
	r.hiddenFromGit = hidden
	for _, repo := range r.layout.Repos {
		switch err := f.openRepo(ctx, r, repo); {
		case errors.Is(err, livegit.ErrUnsupported):
			f.state.note(fmt.Sprintf("Git does not work inside for %s: %v.", repo.Top, err))
			if within(r.Path, repo.Top) {
				empty = append(empty, repo.Top+"/.git")
			}
			if within(r.Path, repo.GitDir) && repo.GitDir != repo.Top+"/.git" && !withinAny(empty, repo.GitDir) {
				empty = append(empty, repo.GitDir)
			}
		case err != nil:
			return err
		}
	}
	for _, path := range slices.Concat(hidden, empty) {
		mount, err := r.standIns.Empty(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue // it has gone, which the watcher reports
		} else if err != nil {
			return err
		}
		if r.isReadOnly(path) {
			mount.Access = agentbox.ReadOnly
		}
		f.mounts = append(f.mounts, mount)
	}
	for _, path := range private {
		mount, err := r.standIns.Copy(path)
		if err != nil {
			return err
		}
		f.mounts = append(f.mounts, mount)
	}
	return nil
}

// isReadOnly reports whether the innermost folder that holds path is.
func (r *root) isReadOnly(path string) bool {
	for _, folder := range slices.Backward(r.inner) {
		if within(folder.Path, path) {
			return folder.ReadOnly
		}
	}
	return r.ReadOnly
}

// targets returns where the sandbox sees a path in r. That is more than [workspace.Target] says
// only for a root such as /tmp, which goes under /host although the folders in it would not.
func (r *root) targets(path string) []string {
	targets := []string{workspace.Target(r.Path) + path[len(r.Path):]}
	for _, folder := range r.inner {
		if within(folder.Path, path) {
			targets = append(targets, workspace.Target(folder.Path)+path[len(folder.Path):])
		}
	}
	return slices.Compact(targets)
}

// place puts mounts that cover paths in r wherever those are seen.
func (r *root) place(covers []agentbox.Mount) (placed []agentbox.Mount) {
	for _, cover := range covers {
		targets := []string{cover.Target}
		if within(r.Path, cover.Target) {
			targets = r.targets(cover.Target)
		}
		for _, cover.Target = range targets {
			placed = append(placed, cover)
		}
	}
	return placed
}

// covered returns the paths of r that are hidden, that only look empty, and of which the sandbox has a copy.
func (r *root) covered() (hidden, empty, private []string) {
	hidden = r.hidden.Hidden()
	shown := func(paths []string) []string {
		return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return withinAny(hidden, path) })
	}
	if empty = shown(r.layout.Empty); r.writable {
		private = shown(r.layout.Private)
	}
	// What a hook folder ignores is the hooks that were generated there, and they must run inside too.
	hidden = slices.DeleteFunc(slices.Clone(hidden), func(path string) bool { return withinAny(private, filepath.Dir(path)) })
	return hidden, empty, private
}

// openRepo gives a repository its private git folder. Of several roots in one repository, the first does so for all.
func (f *Folders) openRepo(ctx context.Context, r *root, repo gitguard.Repo) error {
	sharing := slices.DeleteFunc(slices.Clone(f.roots), func(other *root) bool { return !slices.Contains(other.gitRepos(), repo.Repo) })
	if sharing[0] != r {
		return nil
	}
	source := livegit.Source{Repo: repo.Repo, Config: repo.Config, Name: f.config.Sandbox, ReadOnly: true, Protected: slices.Clone(f.config.Protected)}
	for _, r := range sharing {
		hidden, _, private := r.covered()
		source.Hidden, source.Protected = append(source.Hidden, hidden...), append(source.Protected, private...)
		if !within(r.Path, repo.Top) {
			source.Folders = append(source.Folders, r.Path)
		}
		readOnly := r.ReadOnly
		for _, folder := range r.inner { // outer ones first
			if within(folder.Path, repo.Top) {
				readOnly = folder.ReadOnly
			} else if folder.ReadOnly {
				source.Protected = append(source.Protected, folder.Path)
			}
		}
		if source.ReadOnly = source.ReadOnly && readOnly; readOnly {
			source.Protected = append(source.Protected, r.Path)
		}
	}
	opened, err := livegit.Open(ctx, f.config.Pool, f.state.repo(repo.Top), source)
	if err != nil {
		return err
	}
	r.repos, f.mounts = append(r.repos, opened), append(f.mounts, opened.Mounts()...)
	return nil
}

// coverOthers repeats the covers, read-only, wherever another mount shows what they cover.
func (f *Folders) coverOthers() {
	for _, cover := range slices.Clone(f.mounts) {
		for _, other := range f.config.Others {
			if rest, below := strings.CutPrefix(cover.Target, workspace.Target(other.Source)+"/"); below && workspace.Target(cover.Source) != cover.Target {
				f.mounts = append(f.mounts, agentbox.Mount{Source: cover.Source, Target: other.Target + "/" + rest, Access: agentbox.ReadOnly})
			}
		}
	}
}

// protect adds the mounts that keep paths from being changed or replaced. It comes last, since it
// needs none for what is covered.
func (f *Folders) protect() (err error) {
	readOnly, pinned := slices.Clone(f.config.Protected), []string(nil)
	for _, r := range f.roots {
		if r.writable {
			readOnly, pinned = append(readOnly, r.layout.ReadOnly...), append(pinned, r.layout.Pinned...)
		}
		for _, folder := range r.inner {
			pinned = append(pinned, folder.Path)
		}
	}
	for _, path := range readOnly {
		if f.mounts, err = workspace.Protect(f.mounts, path); err != nil {
			return err
		}
	}
	for _, path := range pinned {
		// Pin takes the folders above a path, so it is given one below a folder that must stay itself.
		if info, err := os.Lstat(path); err == nil && info.IsDir() {
			path += "/entry"
		}
		if f.mounts, err = workspace.Pin(f.mounts, path); err != nil {
			return err
		}
	}
	return nil
}
