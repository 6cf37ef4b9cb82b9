package clone

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sandbox/gitbox"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
	"github.com/agentbox/agentbox/internal/sys/archive"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

//go:embed clone.sh
var cloneScript string

// New copies the working tree that contains folder to the new folder dir. The copy has
// the uncommitted work, but not the files that git ignores or that are listed in hidden.
func New(ctx context.Context, pool *agentbox.Pool, folder, dir string, hidden []string) error {
	source, err := gitrepo.Find(folder)
	if err != nil {
		return err
	}
	c := &Clone{dir: dir, state: state{Version: cloneFormat, Top: source.Top}}
	for _, name := range []string{"tree", "objects"} {
		if err := os.MkdirAll(c.path(name), 0o755); err != nil {
			return err
		}
	}
	const into = "/mnt/agentbox-clone"
	mounts := append(sourceMounts(source, agentbox.ReadOnly), agentbox.Mount{Source: c.path("tree"), Target: into, Access: agentbox.ReadWrite})
	err = withGit(ctx, pool, source.Top, mounts, func(g gitbox.Git) error { return c.fill(ctx, g, source, into, hidden) })
	if err == nil {
		err = c.syncTree()
	}
	if err != nil {
		return fmt.Errorf("clone %s: %w", source.Top, err)
	}
	return c.save()
}

// sourceMounts returns the mounts of the user's repository: the working tree read-only, and
// the git folder with that access.
func sourceMounts(source gitrepo.Repo, access agentbox.Access) []agentbox.Mount {
	return []agentbox.Mount{
		{Source: source.Top, Target: workspace.Target(source.Top), Access: agentbox.ReadOnly},
		{Source: source.Common, Target: workspace.Target(source.Common), Access: access},
	}
}

func (c *Clone) fill(ctx context.Context, g gitbox.Git, source gitrepo.Repo, into string, hidden []string) error {
	if _, err := g.Run(ctx, "/", globalIgnores(ctx), `mkdir -p ~/.config/git; cat >~/.config/git/ignore`); err != nil {
		return err
	}
	return filetree.WithRoot(source.Top, func(user *os.Root) error {
		files, repositories, err := list(ctx, g, user)
		if err != nil {
			return err
		}
		files = slices.DeleteFunc(files, func(name string) bool { return slices.Contains(hidden, filepath.Join(source.Top, name)) })
		if c.state.Origin, err = g.Hashes(ctx, nil, `for dir; do git -C "$dir" rev-list --no-walk --all; done`, repositories...); err != nil {
			return err
		}
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error {
			return filetree.WithRoot(c.path("tree"), func(tree *os.Root) (err error) {
				c.state.Base, err = filetree.Scan(ctx, user, files, tree)
				return err
			})
		})
		group.Go(func() error {
			for i, dir := range repositories {
				if err := c.copyGitDir(ctx, g, source, dir, path.Join(into, dir), strconv.Itoa(i)); err != nil {
					return fmt.Errorf("the repository in %q: %w", dir, err)
				}
			}
			return nil
		})
		return group.Wait()
	})
}

// copyGitDir gives the repository in dir a git folder in the clone, and stores its history under name.
func (c *Clone) copyGitDir(ctx context.Context, g gitbox.Git, source gitrepo.Repo, dir, into, name string) error {
	nested, err := gitrepo.At(filepath.Join(source.Top, dir))
	if err != nil {
		return err
	}
	if !inside(source.Top, nested.Common) && !inside(source.Common, nested.Common) {
		return fmt.Errorf("its git folder %s is outside the repository", nested.Common)
	}
	if err := linkObjects(nested, filepath.Join(c.path("objects"), name)); err != nil {
		return err
	}
	_, err = g.Run(ctx, dir, nil, cloneScript, into, path.Join(historyTarget(c.dir), name))
	return err
}

// linkObjects hard-links a repository's objects, so that they cost no time or space and
// survive its garbage collection. That is safe only because no sandbox can write to them.
func linkObjects(source gitrepo.Repo, to string) error {
	from, err := source.Objects()
	if err != nil {
		return err
	}
	if borrowed, _ := os.Lstat(filepath.Join(from, "info", "alternates")); borrowed != nil && borrowed.Size() > 0 {
		return fault.Hint(fault.Inputf("it borrows objects from another repository"),
			"run `git repack -a -d` there, and delete .git/objects/info/alternates")
	}
	if err := os.Mkdir(to, 0o755); err != nil {
		return err
	}
	return filetree.WithRoot(from, func(objects *os.Root) error {
		return filetree.WithRoot(to, func(copies *os.Root) error {
			return archive.Walk(objects, func(parent *os.Root, name string, info fs.FileInfo) error {
				switch {
				case name == "info":
					return fs.SkipDir
				case info.IsDir():
					return copies.Mkdir(name, 0o755)
				case !info.Mode().IsRegular():
					return nil
				}
				readable := info.Mode()&0o004 != 0 || int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
				if readable && hardLink(info, filepath.Join(from, name), filepath.Join(to, name)) {
					return nil
				}
				_, err := filetree.CopyEntry(parent, info.Name(), copies, name)
				return err
			})
		})
	})
}

// hardLink makes a hard link. It reports false if that fails, or if it turns out to be another
// file than expected.
func hardLink(expected fs.FileInfo, from, to string) bool {
	if os.Link(from, to) != nil {
		return false
	}
	if made, err := os.Lstat(to); err == nil && os.SameFile(made, expected) {
		return true
	}
	os.Remove(to)
	return false
}

// globalIgnores returns the patterns that the user's git ignores everywhere.
func globalIgnores(ctx context.Context) []string {
	ask := exec.CommandContext(ctx, "git", "config", "--global", "--includes", "--type=path", "core.excludesFile")
	ask.Dir = "/" // outside any repository
	named, _ := ask.Output()
	user, _ := os.UserHomeDir()
	usual := filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(user, ".config")), "git", "ignore")
	patterns, _ := os.ReadFile(cmp.Or(strings.TrimSpace(string(named)), usual))
	return []string{string(patterns)}
}
