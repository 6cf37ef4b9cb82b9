package live

import (
	"errors"
	"fmt"
	"slices"

	"github.com/agentbox/agentbox/internal/sys/fspath"
	"github.com/agentbox/agentbox/internal/sys/sets"
	"github.com/agentbox/agentbox/internal/sys/treewatch"
)

// eachRoot calls work for each root in which something has changed, with nil if anything may have.
func (f *Folders) eachRoot(c treewatch.Changes, work func(r *root, paths []string) (cover, notes []string, err error)) {
	for _, r := range f.roots {
		var paths []string
		for _, path := range c.Paths {
			if !c.Unknown && fspath.Within(r.Path, path) {
				paths = append(paths, path)
			}
		}
		if paths != nil || c.Unknown {
			cover, notes, err := work(r, paths)
			f.state.note(notes...)
			f.coverAgain(r, cover, err)
		}
	}
}

func (f *Folders) disarm(c treewatch.Changes) {
	f.eachRoot(c, func(r *root, paths []string) (cover, notes []string, err error) {
		if r.guard == nil {
			return nil, nil, nil
		}
		f.state.note(r.shadows.SetAside(f.use.busy.Load())...)
		return r.guard.Changed(f.ctx, paths, f.mayBeSandboxs())
	})
}

func (f *Folders) hideAgain(c treewatch.Changes) {
	f.eachRoot(c, func(r *root, paths []string) (cover, notes []string, err error) {
		if f.givingBack() {
			r.hidden.GivingBack()
		}
		return r.hidden.Changed(f.ctx, paths, f.use.busy.Load())
	})
}

// coverAgain puts stand-ins on paths. If that fails, or the folder could not be checked, it stops the sandbox.
func (f *Folders) coverAgain(r *root, paths []string, failure error) {
	if f.lease.Err() != nil {
		if failure != nil {
			f.state.note(fmt.Sprintf("Checking %s failed: %v.", r.Path, failure))
		}
		return
	}
	for _, path := range paths {
		switch err := r.standIns.Cover(f.ctx, f.lease, path, r.targets(path)...); {
		case errors.Is(err, errors.ErrUnsupported):
			failure = fmt.Errorf("%q has changed on this machine, and the %s provider can keep it from a sandbox only from that one's start",
				path, f.lease.Info().Provider)
		case err != nil && f.lease.Err() == nil:
			failure = fmt.Errorf("cover %q: %w", path, err)
		}
	}
	if failure != nil {
		f.state.note(fmt.Sprintf("The sandbox was stopped to keep %s safe: %v.", r.Path, failure))
		_ = f.lease.Release(f.ctx) // its holder releases it too, and reports a failure
	}
}

// hideFromGit tells the repositories of the paths that have become hidden. Otherwise the sandbox could commit
// a stand-in under a new name, and the user's next `git commit -a` would take the real file.
func (f *Folders) hideFromGit() error {
	f.watcher.Flush()
	f.settleHidden()
	for _, r := range f.roots {
		hidden, _, _ := r.covered()
		added := sets.Without(hidden, r.hiddenFromGit)
		if len(added) == 0 {
			continue
		}
		for _, holder := range f.roots { // another root in the same repository may have opened it
			for _, repo := range holder.repos {
				notes, err := repo.Hide(f.ctx, f.config.Pool, added)
				if f.state.note(notes...); err != nil {
					return err
				}
			}
		}
		r.hiddenFromGit = hidden
	}
	return nil
}

func (f *Folders) syncGit(c treewatch.Changes) {
	if err := f.hideFromGit(); err != nil {
		f.retrySync.Store(true)
		f.state.note(fmt.Sprintf("Git is not in step with the sandbox's: %v.", err))
		return
	}
	for _, r := range f.roots {
		for _, repo := range r.repos {
			dirs := repo.Watched()
			watched := func(path string) bool { return fspath.WithinAny(dirs, path) }
			if !c.Unknown && !slices.ContainsFunc(c.Paths, watched) {
				continue
			}
			notes, err := repo.Sync(f.ctx, f.config.Pool)
			if f.state.note(notes...); err != nil {
				f.retrySync.Store(true)
				f.state.note(fmt.Sprintf("Git in %s is not in step with the sandbox's: %v.", r.Path, err))
			}
		}
		if r.guard != nil && (c.Unknown || r.changesLayout(c.Paths)) {
			cover, err := r.guard.Recheck(f.ctx)
			f.coverAgain(r, cover, err)
		}
	}
}

// changesLayout reports whether the user may have got other hooks or submodules.
func (r *root) changesLayout(paths []string) bool {
	for _, repo := range r.layout.Repos {
		if slices.Contains(paths, repo.Common+"/config") || slices.Contains(paths, repo.GitDir+"/config.worktree") || slices.Contains(paths, repo.GitDir+"/index") {
			return true
		}
	}
	return false
}
