package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/sys/capture"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

const (
	maxAnswer       = 8 << 20 // bytes that git may print, except in a listing of files
	maxRepositories = 1000
)

// The limits for the listings of all the repositories together. Tests lower them.
var maxFiles, maxListing = 2_000_000, 256 << 20

// withGit calls work with a temporary sandbox that has the mounts and no network, in which to
// run git.
func withGit(ctx context.Context, pool *agentbox.Pool, top string, mounts []agentbox.Mount, work func(git) error) error {
	lease, err := pool.Acquire(ctx, agentbox.Request{
		Task: "run git on " + top, Mounts: mounts, Dir: Target(top), Wait: true,
		Network: agentbox.Network{Mode: agentbox.NetworkNone},
	})
	if err != nil {
		return err
	}
	g := git{lease.Runner()}
	if _, err = g.run(ctx, "/", nil, `git config --global safe.directory '*'`); err == nil {
		err = work(g)
	}
	return errors.Join(err, lease.Release(context.WithoutCancel(ctx)))
}

// git runs scripts in such a sandbox.
type git struct{ runner *agentbox.Runner }

func (g git) command(dir, script string, args ...string) agentbox.Command {
	const quiet = `git() { command git --no-optional-locks -c core.fsmonitor=false -c core.hooksPath=/dev/null -c gc.auto=0 "$@"; }; `
	return agentbox.Command{Dir: dir, Args: append([]string{"bash", "-euo", "pipefail", "-c", quiet + script, "git"}, args...)}
}

// run returns what a script prints when it is given lines as its input.
func (g git) run(ctx context.Context, dir string, lines []string, script string, args ...string) (string, error) {
	return g.runUpTo(ctx, maxAnswer, dir, lines, script, args...)
}

func (g git) runUpTo(ctx context.Context, limit int64, dir string, lines []string, script string, args ...string) (string, error) {
	var out strings.Builder
	command := g.command(dir, script, args...)
	command.Stdout = capture.AtMost(&out, limit)
	if len(lines) > 0 {
		command.Stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
	}
	result, err := g.runner.Run(ctx, command)
	return out.String(), cmp.Or(err, result.Err())
}

// hashes is like run, for a script that prints the hashes of commits.
func (g git) hashes(ctx context.Context, lines []string, script string, args ...string) ([]string, error) {
	out, err := g.run(ctx, ".", lines, script, args...)
	hashes := strings.Fields(out)
	if err == nil && slices.ContainsFunc(hashes, func(s string) bool { return !gitrepo.IsHash(s) }) {
		err = fmt.Errorf("git answered %.80q, which is no commit", out)
	}
	return hashes, err
}

// list returns the files that git does not ignore, in the repository and those
// inside it, and the folders of all these repositories. Root is the host's view
// of the same tree.
func (g git) list(ctx context.Context, root *os.Root) (files, repositories []string, err error) {
	repositories = []string{"."}
	for i, size := 0, 0; i < len(repositories); i++ {
		dir := repositories[i]
		out, err := g.runUpTo(ctx, int64(maxListing), dir, nil, `git ls-files -z --stage; git ls-files -z --others --exclude-standard | sed -z 's/^/\t/'`)
		if err != nil {
			return nil, nil, fmt.Errorf("list the files in %q: %w", dir, err)
		}
		size += len(out)
		for record := range strings.SplitSeq(out, "\x00") {
			stage, name, _ := strings.Cut(record, "\t")
			name, nested := strings.CutSuffix(name, "/")
			if !isWorkingFile(name) {
				continue
			}
			name, size = path.Join(dir, name), size+len(dir)
			if !nested && !strings.HasPrefix(stage, "160000") {
				files = append(files, name)
			} else if _, err := root.Lstat(path.Join(name, ".git")); !errors.Is(err, fs.ErrNotExist) && !slices.Contains(repositories, name) {
				repositories = append(repositories, name)
			}
			switch {
			case len(repositories) > maxRepositories:
				return nil, nil, fmt.Errorf("more than %d repositories are nested", maxRepositories)
			case len(files) > maxFiles || size > maxListing:
				return nil, nil, fmt.Errorf("there are more than %d files, or %d MiB of names", maxFiles, maxListing>>20)
			}
		}
	}
	slices.Sort(files)
	return slices.Compact(files), repositories, nil
}
