package live

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/gitguard"
	"github.com/agentbox/agentbox/internal/sandbox/hide"
	"github.com/agentbox/agentbox/internal/sys/fspath"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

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
	r.layout.Repos = slices.DeleteFunc(r.layout.Repos, func(repo gitguard.Repo) bool { return fspath.WithinAny(hidden, repo.Top) })
	r.unwatched = slices.DeleteFunc(unwatched, func(dir string) bool {
		return !r.writable || fspath.WithinAny(hidden, dir) || slices.ContainsFunc(r.layout.Repos, func(repo gitguard.Repo) bool { return dir == repo.Top+"/.git" })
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
	return slices.DeleteFunc(marks, func(mark string) bool { return fspath.WithinAny(hidden, filepath.Dir(mark)) }), unwatched
}
