package live

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentbox/agentbox/internal/private"
	"github.com/agentbox/agentbox/internal/sandbox/gitguard"
	"github.com/agentbox/agentbox/internal/sys/sets"
	"github.com/agentbox/agentbox/internal/sys/treewatch"
)

// gitGather lets a git command finish before its result is read.
const gitGather = 100 * time.Millisecond

// use says whether anything may be running in the sandbox. While nothing is, all changes are the user's.
type use struct {
	mu    sync.Mutex
	users int
	busy  atomic.Bool
}

// Enter must be called before anyone is given the sandbox, and Leave when they are done.
// Attach has entered for the boot.
func (f *Folders) Enter() {
	f.closing.RLock()
	defer f.closing.RUnlock()
	f.use.mu.Lock()
	defer f.use.mu.Unlock()
	if f.use.users++; !f.use.busy.Load() && f.ctx.Err() == nil {
		f.settleFiles()
		f.use.busy.Store(true)
	}
}

// Leave is the end of Enter.
func (f *Folders) Leave() {
	f.closing.RLock()
	defer f.closing.RUnlock()
	f.use.mu.Lock()
	defer f.use.mu.Unlock()
	if f.use.users--; f.use.users > 0 || f.config.NeverIdle {
		return
	}
	if idle, _ := private.Of(f.lease).Idle(f.ctx); idle { // one that cannot say is busy
		f.settleAfterCommand()
		f.use.busy.Store(false)
	}
}

func (f *Folders) newWatcher() {
	f.lanes.guard, f.lanes.hide, f.lanes.git = newLane(0, f.disarm), newLane(0, f.hideAgain), newLane(gitGather, f.syncGit)
	f.watcher = treewatch.New(f.dispatch)
}

// dispatch hands changes to the lanes. Until the mounts are known, the guard and hide get them all.
func (f *Folders) dispatch(c treewatch.Changes) {
	git, files := treewatch.Changes{Unknown: c.Unknown}, treewatch.Changes{Unknown: c.Unknown}
	gitDirs := f.gitDirs.Load()
	for _, path := range c.Paths {
		if gitDirs != nil && withinAny(*gitDirs, path) {
			git.Paths = append(git.Paths, path)
		} else {
			files.Paths = append(files.Paths, path)
		}
	}
	if len(files.Paths) > 0 || c.Unknown {
		f.sessions.changed.Store(true)
	}
	f.lanes.guard.add(files)
	f.lanes.hide.add(files)
	f.lanes.git.add(git)
}

// startWatching adds to the watcher what the survey has left out.
func (f *Folders) startWatching() {
	var gitDirs []string
	for _, r := range f.roots {
		for _, repo := range r.repos {
			gitDirs = append(gitDirs, repo.Watched()...)
		}
	}
	f.gitDirs.Store(&gitDirs)
	for _, dir := range gitDirs {
		f.watcher.Add(dir, func(path string, _ bool) bool { return !isObjectStore(dir, path) })
	}
	f.lanes.git.add(treewatch.Changes{Unknown: true}) // the user's git may have run meanwhile
	f.watchingAll.Go(func() {
		for _, r := range f.roots {
			for _, dir := range r.unwatched {
				f.watchLate(dir)
			}
		}
	})
}

func isObjectStore(gitDir, path string) bool {
	return path == gitDir+"/objects" || path == gitDir+"/lfs" || path == gitDir+"/modules"
}

// watchLate watches a folder in which the sandbox may have written already.
func (f *Folders) watchLate(dir string) {
	found := func(path string) { f.lanes.guard.add(treewatch.Changes{Paths: []string{path}}) }
	if isMark(dir) {
		found(dir)
	}
	f.watcher.Add(dir, func(path string, _ bool) bool {
		if isMark(path) {
			found(path)
		}
		return f.ctx.Err() == nil
	})
}

func (f *Folders) startLanes() {
	for _, l := range []*lane{f.lanes.guard, f.lanes.hide, f.lanes.git} {
		f.working.Go(func() { l.run(f.stopLanes) })
	}
	f.working.Go(func() {
		// A write through a hard link or mapped memory has no event under the file's name.
		ticks := time.NewTicker(time.Second)
		defer ticks.Stop()
		for {
			select {
			case <-f.stopLanes:
				return
			case <-ticks.C:
				f.askGuards(func(g *gitguard.Guard) (cover, notes []string, err error) {
					return g.Changed(f.ctx, []string{}, f.use.busy.Load())
				})
			}
		}
	})
}

// askGuards lets each guard look at what it knows of.
func (f *Folders) askGuards(look func(*gitguard.Guard) (cover, notes []string, err error)) {
	f.lanes.guard.working.Lock()
	defer f.lanes.guard.working.Unlock()
	for _, r := range f.roots {
		if r.guard != nil {
			f.state.note(r.shadows.SetAside(f.use.busy.Load())...)
			cover, notes, err := look(r.guard)
			f.state.note(notes...)
			f.coverAgain(r, cover, err)
		}
	}
}

// settleAfterCommand is settle for when a command has ended, and nothing that it wrote may be left unseen.
func (f *Folders) settleAfterCommand() {
	f.watchingAll.Wait()
	f.settle()
	f.askGuards(func(g *gitguard.Guard) (cover, notes []string, err error) { return g.Settle(f.ctx, f.use.busy.Load()) })
}

// Settle returns once the commits made inside are the user's, for a caller that runs several commands in a session.
func (f *Folders) Settle() {
	f.closing.RLock()
	defer f.closing.RUnlock()
	if f.ctx.Err() == nil {
		f.settleAfterCommand()
	}
}

func (f *Folders) stopWatching() {
	close(f.stopLanes)
	f.working.Wait()
	f.cancel()
	f.watchingAll.Wait()
	f.watcher.Close()
}

// settleFiles returns once all that has changed in the folders is disarmed and hidden.
func (f *Folders) settleFiles() {
	f.watcher.Flush()
	f.lanes.guard.flush()
	f.settleHidden()
}

func (f *Folders) settleHidden() {
	f.lanes.hide.flush()
	f.eachRoot(treewatch.Changes{Unknown: true}, func(r *root, _ []string) (cover, notes []string, err error) { return r.hidden.Settle(f.ctx) })
}

// settle is settleFiles, and also brings the repositories into step.
func (f *Folders) settle() {
	f.settleFiles()
	if f.retrySync.Swap(false) {
		f.lanes.git.add(treewatch.Changes{Unknown: true})
	}
	f.lanes.git.flush()
	f.watcher.Flush()
}

// eachRoot calls work for each root in which something has changed, with nil if anything may have.
func (f *Folders) eachRoot(c treewatch.Changes, work func(r *root, paths []string) (cover, notes []string, err error)) {
	for _, r := range f.roots {
		var paths []string
		for _, path := range c.Paths {
			if !c.Unknown && within(r.Path, path) {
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
		return r.guard.Changed(f.ctx, paths, f.use.busy.Load())
	})
}

func (f *Folders) hideAgain(c treewatch.Changes) {
	f.eachRoot(c, func(r *root, paths []string) (cover, notes []string, err error) {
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
			if !c.Unknown && !anyWithin(repo.Watched(), c.Paths) {
				continue
			}
			notes, err := repo.Sync(f.ctx, f.config.Pool)
			if f.state.note(notes...); err != nil {
				f.retrySync.Store(true)
				f.state.note(fmt.Sprintf("Git in %s is not in step with the sandbox's: %v.", r.Path, err))
			}
		}
		if r.guard != nil && r.changesLayout(c.Paths) {
			cover, err := r.guard.Recheck(f.ctx)
			f.coverAgain(r, cover, err)
		}
	}
}

func anyWithin(dirs, paths []string) bool {
	for _, path := range paths {
		if withinAny(dirs, path) {
			return true
		}
	}
	return false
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
