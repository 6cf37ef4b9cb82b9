package clone

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sandbox/gitbox"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
	"github.com/agentbox/agentbox/internal/sys/plural"
)

// A Review is the work in a clone that the user does not have.
type Review struct {
	// Changes are the files that Apply would change.
	Changes []workspace.Change
	// Commits counts the new commits that the clone's HEAD leads to. OtherCommits counts those of
	// its other branches, tags and worktrees, its stash, and detached HEADs that it has left.
	// NestedCommits counts those in submodules and other repositories inside it. None counts
	// what has been pushed.
	Commits, OtherCommits, NestedCommits int
	// Worktrees counts the git worktrees that the sandbox has made outside the clone, whose
	// files no review sees.
	Worktrees int
	// StagedOnly are the files whose staged content is neither committed nor in the file.
	StagedOnly []string
	// Ignored are the new files and folders that git ignores, except for dependency and build folders.
	Ignored []string
	// Closed are the folders that cannot be read, such as another user's with mode 0700 while the sandbox runs.
	Closed []string
	// StoredForms are changes that Apply leaves out, since the clone has the file as ciphertext
	// or as an LFS pointer. A branch can hold them.
	StoredForms []workspace.Change

	head         string // the clone's HEAD, if it has a commit
	repositories []string
	now          filetree.Versions // all the clone's files
	files        map[string]*file  // those that the sandbox has changed, also if the user's tree has the change
}

// A file is one that the sandbox has changed.
type file struct {
	base          filetree.Side // its text is read only for a merge
	users, agents filetree.Version
	merged        *filetree.Side
	reverted      bool
}

// result returns the version that an apply gives the user.
func (f *file) result() filetree.Version {
	if f.merged != nil {
		return f.merged.Version
	}
	return f.agents
}

// diverged reports whether both sides have changed the file, differently.
func (f *file) diverged() bool { return f.users != f.base.Version && f.users != f.agents }

// Unapplied describes what would be lost with the clone, or returns "".
func (r Review) Unapplied() string {
	unsaved := slices.DeleteFunc(slices.Concat(r.Changes, r.StoredForms), func(c workspace.Change) bool { return c.Branched || c.Pushed })
	switch {
	case len(unsaved) > 0 && !slices.ContainsFunc(unsaved, func(c workspace.Change) bool { return !c.Reverted }):
		return plural.Count(len(unsaved), "changed file") + " that you applied and then reverted"
	case len(unsaved) > 0:
		return plural.Count(len(unsaved), "changed file")
	case r.Commits > 0:
		return plural.Count(r.Commits, "commit")
	case r.OtherCommits > 0:
		return plural.Count(r.OtherCommits, "commit") + " on other branches or a detached HEAD"
	case r.NestedCommits > 0:
		return plural.Count(r.NestedCommits, "commit") + " in submodules or nested repositories"
	case len(r.StagedOnly) > 0:
		return "content that is only staged, of " + NameSome(r.StagedOnly)
	case r.Worktrees > 0:
		return plural.Count(r.Worktrees, "worktree") + " outside the clone"
	case len(r.Closed) > 0:
		return "whatever is in the unreadable " + NameSome(r.Closed)
	}
	return ""
}

// IgnoredNote names the new files that git ignores, or returns "".
func (r Review) IgnoredNote() string {
	if len(r.Ignored) == 0 {
		return ""
	}
	return "new files that git ignores: " + NameSome(r.Ignored)
}

// Review compares the clone with what it started from, and with the user's tree.
// Git on the clone only says which new files count and what is pushed: what is
// compared, shown and applied are the bytes that the host reads.
func (c *Clone) Review(ctx context.Context, pool *agentbox.Pool) (r Review, err error) {
	var pushed map[string]bool
	err = filetree.WithRoot(c.path("tree"), func(tree *os.Root) error {
		return c.inTree(ctx, pool, agentbox.ReadOnly, func(box gitbox.Git) error {
			l, err := listClone(ctx, box, tree)
			if err != nil {
				return err
			}
			r.repositories, r.Closed = l.repositories, l.closed
			if r.now, err = filetree.Scan(ctx, tree, union(l.files, slices.Collect(maps.Keys(c.state.Base))), nil); err != nil {
				return err
			}
			if err := c.upgrade(ctx, box, tree, r); err != nil {
				return err
			}
			if err := c.findOtherWork(ctx, box, &r); err != nil {
				return err
			}
			pushed, err = c.findPushed(ctx, box, r)
			return err
		})
	})
	if err == nil {
		err = c.compare(ctx, pool, &r)
	}
	if err != nil {
		return r, fmt.Errorf("read the clone's changes: %w", err)
	}
	for _, changes := range [][]workspace.Change{r.Changes, r.StoredForms} {
		for i, change := range changes {
			changes[i].Pushed = pushed[change.Path]
		}
	}
	return r, nil
}

// changedSinceBase returns the names of the files that the sandbox has changed since the last apply.
func (c *Clone) changedSinceBase(now filetree.Versions) (names []string) {
	for _, side := range []filetree.Versions{now, c.state.Base} {
		for name := range side {
			if now[name] != c.state.Base[name] {
				names = append(names, name)
			}
		}
	}
	return union(names)
}

// compare fills in the changes from r.now. It starts a sandbox only if the user has changed the same files.
func (c *Clone) compare(ctx context.Context, pool *agentbox.Pool, r *Review) error {
	r.Changes, r.files = []workspace.Change{}, map[string]*file{}
	names := c.changedSinceBase(r.now)
	if isFolder(c.Top()) {
		names = union(names, c.appliedNames())
	}
	if len(names) == 0 {
		return nil
	}
	users, err := scanIn(ctx, c.Top(), names)
	if err != nil {
		return err
	}
	bases, err := c.findReverted(ctx, pool, users)
	if err != nil {
		return err
	}
	for _, name := range names {
		base, reverted := bases[name]
		if !reverted {
			base = c.state.Base[name]
		}
		if branched, ok := c.state.Branched[name]; ok && branched == users[name] {
			base = branched // the user has merged the branch
		}
		if r.now[name] != base || r.now[name] != c.state.Base[name] && r.now[name] == users[name] {
			r.files[name] = &file{base: filetree.Side{Version: base}, users: users[name], agents: r.now[name], reverted: reverted}
		}
	}
	stored, err := c.findStoredForms(ctx, r.files)
	if err != nil {
		return err
	}
	for _, name := range stored {
		r.StoredForms = append(r.StoredForms, c.describe(name, r.files[name]))
		delete(r.files, name)
	}
	if err := c.mergeDiverged(ctx, pool, r.files); err != nil {
		return err
	}
	for _, name := range names {
		if f := r.files[name]; f != nil && f.result() != f.users {
			r.Changes = append(r.Changes, c.describe(name, f))
		}
	}
	return nil
}

func (c *Clone) mergeDiverged(ctx context.Context, pool *agentbox.Pool, files map[string]*file) error {
	diverged := filetree.Versions{}
	for name, f := range files {
		if f.diverged() && f.base.Version != "" {
			diverged[name] = f.base.Version
		}
	}
	if len(diverged) == 0 {
		return nil
	}
	// The clone stays out of this sandbox, so that nothing in it can steer a merge.
	mounts := []agentbox.Mount{{Source: c.path("objects"), Target: historyTarget(c.dir), Access: agentbox.ReadOnly}}
	return gitbox.With(ctx, pool, historyTarget(c.dir), mounts, func(box gitbox.Git) error {
		bases, err := c.recall(ctx, diverged, func(repo repository) git { return c.history(box, repo) })
		if err != nil {
			return err
		}
		for name, base := range bases {
			f := files[name]
			merged, ok, err := c.mergeFile(ctx, box, name, base, f.users, f.agents)
			if err != nil {
				return err
			}
			if f.base = base; ok {
				f.merged = &merged
			}
		}
		return nil
	})
}

func (c *Clone) describe(name string, f *file) workspace.Change {
	change := changeOf(name, f.base.Version != "", f.agents != "")
	branched, known := c.state.Branched[name]
	change.Branched, change.Reverted = known && branched == f.agents, f.reverted
	change.Merged, change.Conflict = f.merged != nil, f.diverged() && f.merged == nil
	return change
}

func changeOf(name string, existed, exists bool) workspace.Change {
	switch {
	case !exists:
		return workspace.Change{Path: name, Status: "deleted"}
	case !existed:
		return workspace.Change{Path: name, Status: "added", RunBy: workspace.RunBy(name)}
	}
	return workspace.Change{Path: name, Status: "modified", RunBy: workspace.RunBy(name)}
}
