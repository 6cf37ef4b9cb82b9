package clone

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sandbox/gitbox"
	"github.com/agentbox/agentbox/internal/sandbox/hide"
	"github.com/agentbox/agentbox/internal/sys/fspath"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// countScript reads the commits that the user has had. It prints how many others HEAD leads to,
// how many more there are, and how many worktrees are out of sight. Tags that came with a fetch
// do not count, nor does a commit of a detached HEAD that was picked onto this one.
const countScript = `
	known=$(cat)
	new() { git rev-list --ignore-missing --stdin "$@" --remotes <<<"$known"; }
	head=$(git rev-parse --quiet --verify HEAD || true)
	new $head --not | wc -l
	{
		new --all --not $head
		if [ -n "$head" ]; then
			git log --walk-reflogs --format=%gs HEAD -- | sed -En 's/^checkout: moving from ([0-9a-f]{40,64}) to .*/\1/p' | sort -u |
				while read -r left; do
					new "$left" --not | grep -xFf - <(git rev-list --cherry-pick --right-only "$head...$left" --) || true
				done
		fi
	} | sort -u | wc -l
	git worktree list --porcelain | sed -n '/^prunable/p' | wc -l
	echo "$head"`

// findOtherWork fills in what a review has beside its changes.
func (c *Clone) findOtherWork(ctx context.Context, box gitbox.Git, r *Review) error {
	for _, dir := range r.repositories {
		g := gitIn(box, dir)
		out, err := g.run(ctx, excluding(c.state.Origin, c.state.Taken), countScript)
		if err != nil {
			return err
		}
		var commits, others, worktrees int
		head := strings.Join(strings.Fields(out)[min(3, len(strings.Fields(out))):], " ")
		if _, err := fmt.Sscan(out, &commits, &others, &worktrees); err != nil || head != "" && !gitrepo.IsHash(head) {
			return unexpected(out)
		}
		if r.Worktrees += worktrees; dir == "." {
			r.Commits, r.OtherCommits, r.head = commits, others, head
		} else {
			r.NestedCommits += commits + others
		}
		if err := c.findStagedOnly(ctx, g, r); err != nil {
			return err
		}
		if err := c.findIgnored(ctx, g, r); err != nil {
			return err
		}
	}
	return nil
}

// holds reports whether a blob is what git stores for a file of version v. It may be a pointer of Git LFS.
func holds(blob filetree.Side, v filetree.Version) bool {
	if v == "" || blob.Version == "" {
		return v == blob.Version
	}
	if _, same := checkedOutAs(blob, v); same {
		return true
	}
	hash, ok := pointedAt(blob)
	return ok && filetree.NewVersion(v[0], hash) == v
}

func (c *Clone) findStagedOnly(ctx context.Context, g git, r *Review) error {
	staged, err := g.staged(ctx)
	if err != nil {
		return err
	}
	entries := map[string]entry{}
	for name, d := range staged {
		if name = path.Join(g.dir, name); d.new.id != d.old.id && d.new.id != c.state.Staged[name] && filetree.IsWorkingFile(name) {
			entries[name] = d.new
		}
	}
	differing := map[string][]string{}
	if err := g.blobs(ctx, entries, func(name string, blob filetree.Side) {
		if !holds(blob, r.now[name]) && !holds(blob, c.state.Base[name]) && !holds(blob, c.state.Branched[name]) {
			differing[entries[name].id] = append(differing[entries[name].id], name)
		}
	}); err != nil || len(differing) == 0 {
		return err
	}
	// What came with the user's history is not lost with the clone.
	if repo, ok := c.state.repositoryAt(g.dir); ok {
		theirs, err := c.history(g.box, repo).hashes(ctx, terminated(slices.Collect(maps.Keys(differing)), "\n"),
			`git cat-file --batch-check='%(objectname)' | sed '/ /d'`)
		if err != nil {
			return err
		}
		for _, id := range theirs {
			delete(differing, id)
		}
	}
	r.StagedOnly = union(append(slices.Collect(maps.Values(differing)), r.StagedOnly)...)
	return nil
}

// maxIgnored is how many ignored files and folders a review names.
const maxIgnored = 1000

func (c *Clone) findIgnored(ctx context.Context, g git, r *Review) error {
	const script = `git ls-files -z --others --ignored --exclude-standard "$@"`
	names, err := g.records(ctx, "", script, "--directory", "--no-empty-directory")
	if err != nil {
		return err
	}
	// A folder that has included files is listed file by file.
	var carried []string
	for name, mark := range c.state.Marks {
		if mark == included {
			carried = append(carried, name)
		}
	}
	slices.Sort(carried)
	for i := 0; i < len(names) && len(r.Ignored) < maxIgnored; i++ {
		name, isDir := strings.CutSuffix(names[i], "/")
		full := path.Join(g.dir, name)
		at, _ := slices.BinarySearch(carried, full+"/")
		switch {
		case !filetree.IsWorkingFile(full) || c.state.Base[full] != "" || isGenerated(full):
		case !isDir:
			r.Ignored = append(r.Ignored, full)
		case i+1 < len(names) && strings.HasPrefix(names[i+1], names[i]): // git names what is in it too
		case at < len(carried) && fspath.Within(full, carried[at]):
			below, err := g.records(ctx, "", script+` | sed -z '/\/$/d'`, "--", ":(literal)"+name)
			if err != nil {
				return err
			}
			names = append(names, below[:min(len(below), maxFiles-min(len(names), maxFiles))]...)
		default:
			r.Ignored = append(r.Ignored, full+"/")
		}
	}
	r.Ignored = union(r.Ignored)
	return nil
}

func isGenerated(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "/"), hide.IsGeneratedName)
}

// pushedScript prints the newest commit on the way to HEAD that a remote-tracking ref holds,
// unless that came from the user.
const pushedScript = `
	git rev-parse --quiet --verify HEAD >/dev/null || exit 0
	first=$(git rev-list --first-parent HEAD --not --remotes -- | tail -n 1)
	pushed=$(git rev-parse --quiet --verify "${first:-HEAD}${first:+^}") || exit 0
	git rev-list --ignore-missing --max-count=1 --stdin "$pushed" --`

// findPushed returns the files whose change is in a commit that has been pushed.
func (c *Clone) findPushed(ctx context.Context, box gitbox.Git, r Review) (map[string]bool, error) {
	pushed, byRepository := map[string]bool{}, map[string][]string{}
	for _, name := range union(c.changedSinceBase(r.now), c.appliedNames()) {
		dir, rest := ".", name
		for _, nested := range r.repositories[1:] {
			if below, ok := strings.CutPrefix(name, nested+"/"); ok && len(below) < len(rest) {
				dir, rest = nested, below
			}
		}
		byRepository[dir] = append(byRepository[dir], rest)
	}
	for dir, names := range byRepository {
		g := gitIn(box, dir)
		commit, err := g.hash(ctx, excluding(c.state.Origin), pushedScript)
		if err == nil && commit != "" {
			err = g.files(ctx, commit, names, func(name string, blob filetree.Side) {
				name = path.Join(dir, name)
				v := r.now[name]
				pushed[name] = holds(blob, v) && (v == "" || v[0] == blob.Version[0])
			})
		}
		if err != nil {
			return nil, err
		}
	}
	return pushed, nil
}
