package clone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sandbox/gitbox"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/fspath"
)

// A Branch is what was put on a branch of the user's.
type Branch struct {
	Tip string `json:"tip"`
	// Changes are all that the branch changes in the commit that the work is based on, and Commits
	// counts the commits that do so.
	Changes []workspace.Change `json:"changes"`
	Commits int                `json:"commits"`
	LeftOut []LeftOut          `json:"left_out,omitempty"`
}

// ErrNoWork means that there is nothing to put on a branch.
var ErrNoWork = fault.Exit(fault.StatusNo, errors.New("the clone has no work that a branch can hold"))

// HasWork reports whether Branch has anything to put on that branch, or to take off it.
func (c *Clone) HasWork(r Review, branch string) bool {
	return len(r.files)+len(r.StoredForms) > 0 || len(c.state.Start) > 0 || r.head != c.state.Repositories[0].Head || len(c.state.Branches[branch]) > 0
}

// Branch puts the agent's commits on a branch of the user's repository, with one more for what
// is not committed, and leaves the working tree alone. It replaces what it put on that branch before.
//
// The commits pass from a sandbox that has only the clone to one that has only
// the user's repository, so the clone's settings never get to run on that.
func (c *Clone) Branch(ctx context.Context, pool *agentbox.Pool, r Review, name, message string) (b Branch, err error) {
	user, err := c.source(ctx, ".")
	if err != nil {
		return b, err
	}
	pack, err := c.tempFile()
	if err != nil {
		return b, err
	}
	defer pack.Close()
	var held filetree.Versions
	if err := c.inTree(ctx, pool, agentbox.CopyOnWrite, func(box gitbox.Git) error {
		g := gitIn(box, ".").raw()
		result, err := c.export(ctx, g, user, r, message)
		if err != nil {
			return err
		}
		if b.Tip = result.id; b.Tip == "" {
			return ErrNoWork
		}
		if held, b.LeftOut, err = c.sortChanges(ctx, g, r, result); err != nil {
			return err
		}
		return g.pack(ctx, b.Tip, c.state.Origin, pack)
	}); err != nil {
		return b, fmt.Errorf("read the clone's commits: %w", err)
	}
	if err := c.inUsers(ctx, pool, agentbox.ReadWrite, func(box gitbox.Git) error {
		return c.receive(ctx, gitIn(box, "."), user, name, &b, io.NewSectionReader(pack, 0, filetree.MaxFile))
	}); err != nil {
		return b, fmt.Errorf("make branch %s: %w", name, err)
	}
	// Git does not sync a ref, and from here on `agentbox rm` considers the work safe.
	if err := atomicfile.SyncFS(user.Common); err != nil {
		return b, fmt.Errorf("make branch %s: %w", name, err)
	}
	c.state.Taken, c.state.Branched, c.state.BranchedAt = union(c.state.Taken, []string{r.head}), held, b.Tip
	if err := c.keepFiles(held); err != nil {
		return b, err
	}
	if err := c.save(); err != nil {
		return b, err
	}
	c.dropUnusedContents()
	return b, nil
}

// treeScript prints the tree of the working files. It reads those that git must look at even if
// it was told not to. It excludes nested repositories that are not submodules, which git would
// add as a pointer to a commit that nobody has, or fail on.
const treeScript = `export LC_ALL=C
	sort -zu | comm -z -12 - <(git ls-files -z -v | sed -zn 's/^[a-zS] //p' | sort -zu) >~/unwatched
	for flag in --no-assume-unchanged --no-skip-worktree; do git update-index $flag -z --stdin <~/unwatched; done
	{ printf '.\0'; git ls-files -z --others --exclude-standard | sed -zn 's,.*/$,:(exclude\,literal)&,p'; } |
		git -c core.sparseCheckout=false -c core.safecrlf=false add --all --pathspec-from-file=- --pathspec-file-nul
	git write-tree`

// export returns the commit that holds all the agent's work, and nothing else.
func (c *Clone) export(ctx context.Context, g git, user source, r Review, message string) (rewritten, error) {
	var written []string
	for name, v := range r.now {
		if v != c.state.start(name) {
			written = append(written, name)
		}
	}
	tree, err := g.hash(ctx, terminated(written, "\x00"), treeScript)
	if err != nil {
		return rewritten{}, err
	}
	if content := tree + " " + r.head; c.state.Uncommitted.Content != content {
		c.state.Uncommitted = dated{content, time.Now()}
	}
	w := &rewriter{c: c, git: g, repo: c.state.Repositories[0], source: &user, keepSubmodules: r.NestedCommits > 0}
	if w.uncommitted, err = g.writeCommit(ctx, identityIn(user.config), c.state.Uncommitted.Time, message, tree, r.head); err != nil {
		return rewritten{}, err
	}
	return w.rewrite(ctx, w.uncommitted)
}

// sortChanges returns the files whose changes a commit holds, and the others.
func (c *Clone) sortChanges(ctx context.Context, g git, r Review, result rewritten) (held filetree.Versions, left []LeftOut, _ error) {
	tree, err := g.tree(ctx, result.id)
	if err != nil {
		return nil, nil, err
	}
	held = filetree.Versions{}
	for _, name := range union(c.changedSinceBase(r.now), slices.Collect(maps.Keys(c.state.Start))) {
		reason := result.replaced[name].reason
		switch {
		case r.now[name] == c.state.start(name):
			continue
		case slices.ContainsFunc(r.repositories[1:], func(dir string) bool { return fspath.Within(dir, name) }):
			reason = isNested
		case reason == "" && (c.state.Marks[name] == included || r.now[name] != "" && !tree[name].isBlob()):
			reason = isIgnored
		}
		if reason == "" {
			held[name] = r.now[name]
		} else {
			left = append(left, LeftOut{name, reason})
		}
	}
	return held, left, nil
}

// branchTip returns the commit of one of the user's branches, or "", if that branch may be moved.
func (g git) branchTip(ctx context.Context, name string) (string, error) {
	refusal, err := g.run(ctx, "", `if [ "$(git check-ref-format --branch "$1" 2>/dev/null)" != "$1" ]; then printf "that is no name for a branch"
		elif git worktree list --porcelain | grep -xF "branch refs/heads/$1" >/dev/null; then printf "the branch is checked out"; fi`, name)
	if err != nil {
		return "", err
	} else if refusal != "" {
		return "", fault.Hint(errors.New(refusal), "name another branch")
	}
	return g.hash(ctx, "", `git rev-parse --quiet --verify "refs/heads/$1" || true`, name)
}

// receive takes b.Tip into the user's repository, moves the branch there, and fills in the rest of b.
func (c *Clone) receive(ctx context.Context, g git, user source, name string, b *Branch, pack io.Reader) error {
	old, err := g.branchTip(ctx, name)
	if err != nil {
		return fault.Input(err)
	}
	in := gitbox.Incoming{Pack: pack, Tips: []string{b.Tip}, Repo: user.Repo, Config: user.config}
	if c.isOwnFolder(".git") {
		in.GitDir = c.path("tree/.git")
	}
	refused, err := g.box.Import(ctx, in)
	if err := cmp.Or(err, refused[b.Tip]); err != nil {
		return err
	}
	if err := c.describeBranch(ctx, g, b); err != nil || old == b.Tip {
		return err
	}
	if old != "" && !slices.Contains(c.state.Branches[name], old) {
		if advances, err := g.isAncestor(ctx, old, b.Tip); err != nil {
			return err
		} else if !advances {
			return fault.Hint(fault.Inputf("the branch exists, with other commits"), "name another branch")
		}
	}
	// Stored first, so that the next run knows the commit for its own whenever this one ends.
	c.state.Branches = copied(c.state.Branches)
	c.state.Branches[name] = []string{b.Tip}
	if old != "" {
		c.state.Branches[name] = []string{old, b.Tip}
	}
	if err := c.save(); err != nil {
		return err
	}
	_, err = g.run(ctx, terminated(identityIn(user.config), "\x00"), exportVariables+`git update-ref -m "agentbox apply" "refs/heads/$1" "$2" "$3"`, name, b.Tip, old)
	return fault.Input(err)
}

// describeBranch reads what a branch holds from the user's repository, where the clone has no say.
func (c *Clone) describeBranch(ctx context.Context, g git, b *Branch) error {
	commits, err := g.commits(ctx, b.Tip, c.state.Origin)
	if b.Commits, b.Changes = len(commits), []workspace.Change{}; err != nil || len(commits) == 0 {
		return err
	}
	line, err := g.commits(ctx, b.Tip, c.state.Origin, "--first-parent")
	if err != nil {
		return err
	}
	base, head := cmp.Or(line[0].parents...), c.state.Repositories[0].Head
	// After a sync by a merge, the work began before the user's commit and yet has it.
	merged, err := g.run(ctx, "", `if git merge-base --is-ancestor "$1" "$2" && git merge-base --is-ancestor "$2" "$3"; then echo yes; fi 2>/dev/null`, base, head, b.Tip)
	if err != nil {
		return err
	} else if merged != "" {
		base = head
	}
	changes, err := g.compare(ctx, base, b.Tip)
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		change := changeOf(name, changes[name].old != entry{}, changes[name].new != entry{})
		change.Branched = true
		b.Changes = append(b.Changes, change)
	}
	return err
}
