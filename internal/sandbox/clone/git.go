package clone

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sandbox/gitbox"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
)

const maxRepositories = 1000

// The limits for the listings of all the repositories together. Tests lower them.
var maxFiles, maxListing = 2_000_000, 256 << 20

// withGit calls work with a throwaway sandbox whose commands start in the working tree at top.
func withGit(ctx context.Context, pool *agentbox.Pool, top string, mounts []agentbox.Mount, work func(gitbox.Git) error) error {
	return gitbox.With(ctx, pool, workspace.Target(top), mounts, work)
}

// list returns the files that git does not ignore, in the repository and those
// inside it, and the folders of all these repositories. Root is the host's view
// of the same tree.
func list(ctx context.Context, g gitbox.Git, root *os.Root) (files, repositories []string, err error) {
	repositories = []string{"."}
	for i, size := 0, 0; i < len(repositories); i++ {
		dir := repositories[i]
		out, err := g.RunUpTo(ctx, int64(maxListing), dir, nil, `git ls-files -z --stage; git ls-files -z --others --exclude-standard | sed -z 's/^/\t/'`)
		if err != nil {
			return nil, nil, fmt.Errorf("list the files in %q: %w", dir, err)
		}
		size += len(out)
		for record := range strings.SplitSeq(out, "\x00") {
			stage, name, _ := strings.Cut(record, "\t")
			name, nested := strings.CutSuffix(name, "/")
			if !filetree.IsWorkingFile(name) {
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

// inside reports whether the clean path is dir or lies below it.
func inside(dir, path string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }
