package clone

import (
	"context"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sandbox/gitbox"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// An applied file counts as reverted if the user's is as it was before the apply, or as their HEAD
// has it, and they have not committed or stashed it since. Any other content is their own edit.

func (c *Clone) appliedNames() (names []string) {
	for _, apply := range c.state.Applies {
		names = slices.AppendSeq(names, maps.Keys(apply.To))
	}
	return union(names)
}

// usersTips returns the commits of the user's branches, HEADs and stashes.
func (c *Clone) usersTips() (tips []string) {
	for _, repo := range c.state.Repositories {
		user, err := gitrepo.At(filepath.Join(c.Top(), repo.Dir))
		if err != nil {
			continue
		}
		refs, _ := gitrepo.ReadRefs(user)
		for name := range refs {
			if name == "HEAD" || name == "refs/stash" || strings.HasPrefix(name, "refs/heads/") {
				tips = append(tips, refs.Resolve(name))
			}
		}
	}
	return union(tips)
}

// findReverted returns, for each file that was applied and then reverted, what Base had before.
// users has the user's files.
func (c *Clone) findReverted(ctx context.Context, pool *agentbox.Pool, users filetree.Versions) (filetree.Versions, error) {
	last := filetree.Versions{}
	for _, apply := range c.state.Applies {
		maps.Copy(last, apply.To)
	}
	changed := map[repository][]string{}
	for name, v := range last {
		repo, rest := c.state.repositoryOf(name)
		if users[name] != v {
			changed[repo] = append(changed[repo], rest)
		}
	}
	maps.DeleteFunc(changed, func(repo repository, _ []string) bool {
		_, err := gitrepo.At(filepath.Join(c.Top(), repo.Dir))
		return err != nil
	})
	bases := filetree.Versions{}
	if len(changed) == 0 {
		return bases, nil
	}
	if err := c.inUsers(ctx, pool, agentbox.ReadOnly, func(box gitbox.Git) error {
		for repo, names := range changed {
			if err := c.findRevertedIn(ctx, gitIn(box, repo.Dir), names, users, bases); err != nil {
				return err
			}
		}
		return nil
	}); err != nil {
		return nil, err
	}
	return bases, c.dropRenamed(ctx, bases, users, last)
}

// committedScript reads commits, and prints the files that the repository's later ones change.
const committedScript = `git rev-list --ignore-missing --stdin --branches HEAD refs/stash -- |
	git diff-tree --stdin --no-commit-id --name-only --root -m ` + rawDiff + ` | sort -zu`

func (c *Clone) findRevertedIn(ctx context.Context, g git, names []string, users, bases filetree.Versions) error {
	head, err := g.head(ctx)
	if err != nil {
		return err
	}
	asInHead := map[string]bool{}
	if err := g.files(ctx, head, names, func(name string, blob filetree.Side) {
		asInHead[name] = holds(blob, users[path.Join(g.dir, name)])
	}); err != nil {
		return err
	}
	for _, apply := range slices.Backward(c.state.Applies) {
		if len(names) == 0 {
			break
		}
		committed, err := g.records(ctx, excluding(apply.Tips), committedScript)
		if err != nil {
			return err
		}
		slices.Sort(committed)
		names = slices.DeleteFunc(names, func(name string) bool {
			full := path.Join(g.dir, name)
			from, wasApplied := apply.From[full]
			if !wasApplied {
				return false
			}
			if _, taken := slices.BinarySearch(committed, name); taken {
				return true
			}
			if from == users[full] || asInHead[name] {
				bases[full] = apply.Base[full]
			}
			return from == users[full]
		})
	}
	return nil
}

// dropRenamed takes out of bases the files that the user has under another name. A file that an
// apply deleted and the user has restored is no such name: the next apply deletes it again.
func (c *Clone) dropRenamed(ctx context.Context, bases, users, written filetree.Versions) error {
	if !slices.ContainsFunc(slices.Collect(maps.Keys(bases)), func(name string) bool { return users[name] == "" }) {
		return nil
	}
	return filetree.WithRoot(c.Top(), func(user *os.Root) error {
		l, err := listUsers(ctx, user)
		if err != nil {
			return err
		}
		isKnown := func(name string) bool { return c.state.Base[name] != "" || bases[name] != "" }
		added, err := filetree.Scan(ctx, user, slices.DeleteFunc(l.files, isKnown), nil)
		has := map[filetree.Version]bool{}
		for _, v := range added {
			has[v] = true
		}
		maps.DeleteFunc(bases, func(name string, _ filetree.Version) bool { return users[name] == "" && has[written[name]] })
		return err
	})
}
