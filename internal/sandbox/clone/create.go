package clone

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sandbox/gitbox"
	"github.com/agentbox/agentbox/internal/sandbox/gitfilter"
	"github.com/agentbox/agentbox/internal/sandbox/hide"
	"github.com/agentbox/agentbox/internal/sandbox/livegit"
	"github.com/agentbox/agentbox/internal/sys/fspath"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
	"github.com/agentbox/agentbox/internal/sys/sets"
)

// New copies the working tree at top to the new folder dir. The copy has the uncommitted work.
// It lacks the files that git ignores, unless the rules include them, and those that they hide.
func New(ctx context.Context, pool *agentbox.Pool, dirs home.Dirs, top, dir string, asked hide.Rules) error {
	c := &Clone{dir: dir, state: state{Version: cloneFormat, Top: top, Rules: rules(asked), Staged: byName{}}}
	if err := c.fill(ctx, pool, dirs); err != nil {
		return fmt.Errorf("clone %s: %w", top, err)
	}
	return c.save()
}

// survey is what a clone of the user's tree would have at the moment.
type survey struct {
	listing
	sources []source
	marks   byName
}

func (c *Clone) survey(ctx context.Context, dirs home.Dirs) (s survey, err error) {
	if err := filetree.WithRoot(c.Top(), func(user *os.Root) (err error) {
		s.listing, err = listUsers(ctx, user)
		return err
	}); err != nil {
		return s, err
	}
	var repos []gitrepo.Repo
	for _, dir := range s.repositories {
		from, err := c.source(ctx, dir)
		if err != nil {
			return s, err
		}
		if repos = append(repos, from.Repo); !fspath.Within(c.Top(), from.Common) && !fspath.Within(repos[0].Common, from.Common) {
			return s, fmt.Errorf("the repository in %q: its git folder %s is outside the repository", dir, from.Common)
		}
		s.sources = append(s.sources, from)
	}
	include, leaveOut, err := hide.Included(ctx, dirs, c.Top(), repos, hide.Rules(c.state.Rules))
	if err != nil {
		return s, err
	}
	s.marks = byName{}
	for _, name := range include {
		name = strings.TrimPrefix(name, c.Top()+"/")
		if _, listed := slices.BinarySearch(s.files, name); !listed && filetree.IsWorkingFile(name) {
			s.marks[name] = included
		}
	}
	for _, name := range leaveOut {
		s.marks[strings.TrimPrefix(name, c.Top()+"/")] = hidden
	}
	s.files = slices.DeleteFunc(slices.AppendSeq(s.files, maps.Keys(s.marks)), func(name string) bool { return s.marks[name] == hidden })
	return s, nil
}

func (c *Clone) fill(ctx context.Context, pool *agentbox.Pool, dirs home.Dirs) error {
	s, err := c.survey(ctx, dirs)
	if err != nil {
		return err
	}
	c.state.Marks = s.marks
	if err := os.MkdirAll(c.path("tree"), 0o755); err != nil {
		return err
	}
	copying, copyCtx := errgroup.WithContext(ctx)
	copying.Go(func() error { return c.copyFiles(copyCtx, s) })
	copying.Go(func() error {
		for i, from := range s.sources {
			if err := c.copyGitDir(from, strconv.Itoa(i)); err != nil {
				return fmt.Errorf("the repository in %q: %w", from.dir, err)
			}
		}
		return c.installFilters(copyCtx, s.sources, s.marks)
	})
	if err := copying.Wait(); err != nil {
		return err
	}
	// Most of a sync is waiting for the disk, so the first runs beside git.
	var syncing errgroup.Group
	syncing.Go(c.syncTree)
	syncing.Go(func() error {
		return c.inTree(ctx, pool, agentbox.ReadWrite, func(box gitbox.Git) error { return c.recordUncommitted(ctx, box, s) })
	})
	if err := syncing.Wait(); err != nil {
		return err
	}
	return c.syncTree()
}

func (c *Clone) copyFiles(ctx context.Context, s survey) error {
	return filetree.WithRoot(c.Top(), func(user *os.Root) error {
		return filetree.WithRoot(c.path("tree"), func(tree *os.Root) (err error) {
			if c.state.Base, err = filetree.Scan(ctx, user, s.files, tree); err != nil {
				return err
			}
			// A submodule that is not checked out is an empty folder, without which it counts as deleted.
			for _, name := range s.submodules {
				if info, err := user.Lstat(name); err == nil && info.IsDir() {
					if err := tree.MkdirAll(name, 0o755); err != nil {
						return err
					}
				}
			}
			return nil
		})
	})
}

// copyGitDir gives a repository a git folder in the clone, and stores its history under that name.
func (c *Clone) copyGitDir(from source, history string) error {
	gitDir := filepath.Join(c.path("tree"), from.dir, ".git")
	if err := livegit.Make(from.Repo, from.config, gitDir, path.Join(historyTarget(c.dir), history)); err != nil {
		return err
	}
	refs, err := gitrepo.ReadRefs(gitrepo.Repo{GitDir: gitDir, Common: gitDir})
	if err != nil {
		return err
	}
	c.state.Origin = union(c.state.Origin, tipsOf(refs))
	c.state.Repositories = append(c.state.Repositories, repository{from.dir, history, refs.Resolve("HEAD"), branchOf(refs)})
	// After the refs, so that all they lead to is there.
	return linkObjects(from.Repo, filepath.Join(c.path("objects"), history))
}

func tipsOf(refs gitrepo.Refs) []string {
	return slices.DeleteFunc(slices.Collect(maps.Values(refs)), func(value string) bool { return !gitrepo.IsHash(value) })
}

// branchOf returns the ref that is checked out, or "".
func branchOf(refs gitrepo.Refs) string {
	if branch, ok := strings.CutPrefix(refs["HEAD"], "ref: "); ok {
		return branch
	}
	return ""
}

// isUnderWay reports whether a merge, pick or rebase has been begun in a git folder.
func isUnderWay(gitDir string) bool {
	return slices.ContainsFunc([]string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"}, func(name string) bool {
		_, err := os.Lstat(filepath.Join(gitDir, name))
		return err == nil
	})
}

// skipScript reads names, and has git take those that it tracks to be unchanged.
const skipScript = `export LC_ALL=C; sort -zu | comm -z -12 - <(git ls-files -z | sort -zu) | git update-index --skip-worktree -z --stdin`

// differingScript prints the tracked files whose content the index may not have: those that are
// changed, that git is told not to look at, or, with an argument, that are under a filter.
const differingScript = `git diff -z --name-only --no-renames --ignore-submodules
	git ls-files -z -v | sed -zn 's/^[a-zS] //p'
	[ -z "$1" ] || git ls-files -z ':(exclude,attr:!filter)' ':(exclude,attr:filter=lfs)'`

// recordUncommitted notes what the user has staged, keeps the content that their commits do not
// have, and keeps git from taking hidden files for deleted.
func (c *Clone) recordUncommitted(ctx context.Context, box gitbox.Git, s survey) error {
	names, unseen := slices.Clone(s.untracked), map[string][]string{}
	for name, mark := range s.marks {
		if repo, rest := c.state.repositoryOf(name); mark == hidden {
			unseen[repo.Dir] = append(unseen[repo.Dir], rest)
		}
		names = append(names, name)
	}
	for _, from := range s.sources {
		g := gitIn(box, from.dir).raw()
		if len(unseen[from.dir]) > 0 {
			if _, err := g.run(ctx, terminated(unseen[from.dir], "\x00"), skipScript); err != nil {
				return err
			}
		}
		differing, err := g.records(ctx, "", differingScript, strings.Join(gitfilter.DriversIn(from.config).Named(gitfilter.Crypt, gitfilter.Other), " "))
		if err != nil {
			return err
		}
		staged, err := g.staged(ctx)
		if err != nil {
			return err
		}
		begun := isUnderWay(from.GitDir)
		for name, d := range staged {
			differing, name = append(differing, name), path.Join(from.dir, name)
			if c.state.Staged[name] = d.new.id; begun && c.state.Marks[name] == "" {
				c.state.Marks[name] = underWay
			}
		}
		for _, name := range differing {
			names = append(names, path.Join(from.dir, name))
		}
	}
	files := filetree.Versions{}
	for _, name := range names {
		if v := c.state.Base[name]; v != "" {
			files[name] = v
		}
	}
	return c.keepFiles(files)
}

// Follows reports whether the clone was made with these globs.
func (c *Clone) Follows(r hide.Rules) bool {
	return len(sets.Without(r.Include, c.state.Rules.Include))+len(sets.Without(r.Hide, c.state.Rules.Hide)) == 0
}
