package clone

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sandbox/gitbox"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
	"github.com/agentbox/agentbox/internal/sys/plural"
)

// A Review is the work in a clone that the user does not have.
type Review struct {
	Changes []workspace.Change `json:"changes"`
	// Commits counts the new commits that the clone's HEAD leads to, and
	// OtherCommits those of its other branches, tags and worktrees, and its stash.
	Commits      int `json:"commits"`
	OtherCommits int `json:"other_commits"`
	// Worktrees counts the git worktrees that the sandbox has made outside the clone, whose
	// files no review sees.
	Worktrees int `json:"worktrees"`

	head         []string // the clone's HEAD, unless it has no commit
	repositories []string
	from, to     filetree.Versions // the user's files, and the clone's
	agreed       filetree.Versions // changes that the user's tree has too
}

// Unapplied describes what would be lost with the clone, or returns "".
func (r Review) Unapplied() string {
	if n := len(slices.DeleteFunc(slices.Clone(r.Changes), func(c workspace.Change) bool { return c.Branched })); n > 0 {
		return plural.Count(n, "changed file")
	}
	switch {
	case r.Commits > 0:
		return plural.Count(r.Commits, "commit")
	case r.OtherCommits > 0:
		return plural.Count(r.OtherCommits, "commit") + " on other branches"
	case r.Worktrees > 0:
		return plural.Count(r.Worktrees, "worktree") + " outside the clone"
	}
	return ""
}

// Review compares the clone with what it started from, and with the user's tree.
// Git, in a sandbox, only says which new files count: what is compared, shown
// and applied are the bytes that the host reads.
func (c *Clone) Review(ctx context.Context, pool *agentbox.Pool) (r Review, err error) {
	var now filetree.Versions
	err = filetree.WithRoot(c.path("tree"), func(tree *os.Root) error {
		var files []string
		if err := withGit(ctx, pool, c.Top(), Mounts(c.dir, c.Top(), agentbox.ReadOnly), func(g gitbox.Git) (err error) {
			if files, r.repositories, err = list(ctx, g, tree); err != nil {
				return err
			}
			return c.history(ctx, g, &r)
		}); err != nil {
			return err
		}
		files = slices.AppendSeq(slices.DeleteFunc(files, c.inBase), maps.Keys(c.state.Base))
		now, err = filetree.Scan(ctx, tree, files, nil)
		return err
	})
	if err == nil {
		err = c.compare(ctx, now, &r)
	}
	if err != nil {
		return r, fmt.Errorf("read the clone's changes: %w", err)
	}
	return r, nil
}

// historyScript reads the commits that the user has had, and prints a Review's counts and
// HEAD. Its arguments are the nested repositories, whose HEADs are reviewed as files. Tags
// that came with a fetch do not count as work.
const historyScript = `
	known=$(sed 's/^/^/')
	new() { git rev-list --ignore-missing --stdin "$@" <<<"$known"; }
	head=$(git rev-parse --quiet --verify HEAD || true)
	new $head | wc -l
	{
		new --branches ${head:+^$head}; new --all --not --remotes $head
		for dir; do (cd "./$dir"; new --all --not --remotes $head $(git rev-parse --quiet --verify HEAD)); done
	} | sort -u | wc -l
	git worktree list --porcelain | sed -n '/^prunable/p' | wc -l
	echo "$head"`

func (c *Clone) history(ctx context.Context, g gitbox.Git, r *Review) error {
	out, err := g.Run(ctx, ".", slices.Concat(c.state.Origin, c.state.Taken), historyScript, r.repositories[1:]...)
	if err != nil {
		return err
	}
	fields := strings.Fields(out)
	if _, err = fmt.Sscan(out, &r.Commits, &r.OtherCommits, &r.Worktrees); err == nil && len(fields) > 3 {
		r.head = fields[3:]
	}
	if err != nil || len(r.head) > 1 || len(r.head) == 1 && !gitrepo.IsHash(r.head[0]) {
		return fmt.Errorf("git answered %.80q, which is no account of commits", out)
	}
	return nil
}

func (c *Clone) inBase(name string) bool { return c.state.Base[name] != "" }

func (c *Clone) compare(ctx context.Context, now filetree.Versions, r *Review) error {
	names := slices.Concat(slices.Collect(maps.Keys(now)), slices.Collect(maps.Keys(c.state.Base)))
	names = slices.DeleteFunc(names, func(name string) bool { return now[name] == c.state.Base[name] })
	slices.Sort(names)
	names = slices.Compact(names)
	r.Changes, r.agreed = []workspace.Change{}, filetree.Versions{}
	if len(names) == 0 {
		return nil
	}
	return filetree.WithRoot(c.Top(), func(user *os.Root) error {
		theirs, err := filetree.Scan(ctx, user, names, nil)
		r.from, r.to = theirs, now
		for _, name := range names {
			change := workspace.Change{Path: name, Status: "modified", RunBy: workspace.RunBy(name)}
			switch {
			case r.from[name] == r.to[name]:
				r.agreed[name] = r.to[name]
				continue
			case r.to[name] == "":
				change.Status, change.RunBy = "deleted", ""
			case !c.inBase(name):
				change.Status = "added"
			}
			branched, known := c.state.Branched[name]
			change.Conflict, change.Branched = r.from[name] != c.state.Base[name], known && branched == r.to[name]
			r.Changes = append(r.Changes, change)
		}
		return err
	})
}
