package clone

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sandbox/gitbox"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

const maxRepositories = 1000

const closedStage = "closed"

// listScript is list's ask for a clone. Git only warns of a folder that it cannot read, and succeeds.
const listScript = `git ls-files -z --stage
	LC_ALL=C git ls-files -z --others --exclude-standard 2>~/warnings | sed -z 's/^/\t/' || { cat ~/warnings >&2; exit 1; }
	LC_ALL=C sed -n "s/': [^']*\$//; s/^warning: could not open directory '/` + closedStage + `\t/p" ~/warnings | tr '\n' '\0'`

// The limits for the listings of all the repositories together. Tests lower them.
var maxFiles, maxListing = 2_000_000, 256 << 20

// A listing is what git does not ignore, in a repository and those inside it.
type listing struct {
	files        []string
	untracked    []string // some of the files
	repositories []string // their folders, with "." first
	submodules   []string // those that are not checked out
	closed       []string // the folders that git may not read
}

// list makes the listing of the tree at root. ask returns what `git ls-files -z --stage` prints in
// a folder, and then each untracked file after a tab. A folder that cannot be read has closedStage before its tab.
func list(root *os.Root, ask func(dir string) (string, error)) (l listing, err error) {
	l.repositories = []string{"."}
	for i, size := 0, 0; i < len(l.repositories); i++ {
		dir := l.repositories[i]
		out, err := ask(dir)
		if err != nil {
			return l, fmt.Errorf("list the files in %q: %w", dir, err)
		}
		size += len(out)
		for record := range strings.SplitSeq(out, "\x00") {
			stage, name, _ := strings.Cut(record, "\t")
			name, nested := strings.CutSuffix(name, "/")
			if !filetree.IsWorkingFile(name) {
				continue
			}
			name, size = path.Join(dir, name), size+len(dir)
			if stage == closedStage {
				l.closed = append(l.closed, name+"/")
			} else if !nested && !strings.HasPrefix(stage, gitlinkMode) {
				if l.files = append(l.files, name); stage == "" {
					l.untracked = append(l.untracked, name)
				}
			} else if _, err := root.Lstat(path.Join(name, ".git")); errors.Is(err, fs.ErrNotExist) {
				l.submodules = append(l.submodules, name)
			} else if !slices.Contains(l.repositories, name) {
				l.repositories = append(l.repositories, name)
			}
			switch {
			case len(l.repositories) > maxRepositories:
				return l, fmt.Errorf("more than %d repositories are nested", maxRepositories)
			case len(l.files)+len(l.closed) > maxFiles || size > maxListing:
				return l, fmt.Errorf("there are more than %d files, or %d MiB of names", maxFiles, maxListing>>20)
			}
		}
	}
	l.files = union(l.files)
	return l, nil
}

func listClone(ctx context.Context, box gitbox.Git, tree *os.Root) (listing, error) {
	return list(tree, func(dir string) (string, error) {
		return gitIn(box, dir).runUpTo(ctx, maxListing, "", listScript)
	})
}

// listUsers asks the user's own git, which knows all their ignore files.
func listUsers(ctx context.Context, user *os.Root) (listing, error) {
	return list(user, func(dir string) (string, error) {
		repo, err := gitrepo.At(filepath.Join(user.Name(), dir))
		if err != nil {
			return "", err
		}
		var (
			tracked, others []byte
			both            errgroup.Group
		)
		both.Go(func() (err error) {
			tracked, err = gitrepo.Output(gitrepo.Query(ctx, repo, "ls-files", "-z", "--stage"))
			return err
		})
		both.Go(func() (err error) {
			others, err = gitrepo.Output(gitrepo.Query(ctx, repo, "ls-files", "-z", "--others", "--exclude-standard"))
			return err
		})
		err = both.Wait()
		return string(tracked) + "\t" + strings.ReplaceAll(string(others), "\x00", "\x00\t"), err
	})
}

// scanIn returns the versions of those of the names that are below dir.
func scanIn(ctx context.Context, dir string, names []string) (found filetree.Versions, err error) {
	err = filetree.WithRoot(dir, func(root *os.Root) error {
		found, err = filetree.Scan(ctx, root, names, nil)
		return err
	})
	return found, err
}
