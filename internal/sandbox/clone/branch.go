package clone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sandbox/gitbox"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/capture"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// tipScript prints a commit that holds all the clone's work: HEAD, or a new commit on top of
// it with the uncommitted changes. It excludes nested repositories that are not submodules,
// which git would add as a pointer to a commit that nobody has, or fail on.
const tipScript = `
	{ printf '.\0'; git ls-files -z --others --exclude-standard | sed -zn 's,.*/$,:(exclude\,literal)&,p'; } |
		git -c core.sparseCheckout=false add --all --pathspec-from-file=- --pathspec-file-nul
	tree=$(git write-tree)
	head=$(git rev-parse --quiet --verify HEAD || true)
	if [ -n "$head" ] && [ "$tree" = "$(git rev-parse "$head^{tree}")" ]; then echo "$head"; exit; fi
	author=$(git log -1 --format='%an%n%ae' 2>/dev/null || printf 'agentbox\nagentbox@localhost')
	git -c user.name="${author%$'\n'*}" -c user.email="${author#*$'\n'}" commit-tree --no-gpg-sign ${head:+-p "$head"} -m "$1" "$tree"`

// branchScript stores a pack, which git checks for names such as .git, and
// then makes or advances the branch $1, to the commit $2.
const branchScript = `
	[ "$(git check-ref-format --branch "$1" 2>/dev/null)" = "$1" ] || { echo "that is no name for a branch" >&2; exit 1; }
	old=$(git rev-parse --quiet --verify "refs/heads/$1" || true)
	if git worktree list --porcelain | grep -xF "branch refs/heads/$1" >/dev/null; then echo "the branch is checked out" >&2; exit 1; fi
	git index-pack --strict --stdin >/dev/null
	git rev-list --quiet --objects "$2" --not --all
	if [ -n "$old" ] && ! git merge-base --is-ancestor "$old" "$2"; then echo "the branch exists, with other commits" >&2; exit 1; fi
	git update-ref -m "agentbox apply" "refs/heads/$1" "$2" "$old"`

// Branch puts the clone's commits on a branch of the user's repository, with
// one more for what is not committed, and leaves the working tree alone. It
// returns the changes that a branch cannot carry: those inside submodules.
//
// The commits pass from a sandbox that has only the clone to one that has only
// the user's repository, so the clone's settings never get to run on that.
func (c *Clone) Branch(ctx context.Context, pool *agentbox.Pool, r Review, branch, message string) (left []workspace.Change, err error) {
	user, err := gitrepo.At(c.Top())
	if err != nil {
		return nil, err
	}
	pack, err := os.CreateTemp(c.dir, "pack")
	if err != nil {
		return nil, err
	}
	defer pack.Close()
	os.Remove(pack.Name())
	tip, err := c.export(ctx, pool, message, pack)
	if err != nil {
		return nil, fmt.Errorf("read the clone's commits: %w", err)
	}
	if err := withGit(ctx, pool, c.Top(), sourceMounts(user, agentbox.ReadWrite), func(g gitbox.Git) error {
		command := g.Command(".", branchScript, branch, tip)
		command.Stdin = io.NewSectionReader(pack, 0, filetree.MaxFile)
		result, err := g.Runner.Run(ctx, command)
		return cmp.Or(err, fault.Input(result.Err()))
	}); err != nil {
		return nil, fmt.Errorf("make branch %s: %w", branch, err)
	}
	// Git does not sync a ref, and from here on `agentbox rm` considers the work safe.
	if err := atomicfile.SyncFS(user.Common); err != nil {
		return nil, fmt.Errorf("make branch %s: %w", branch, err)
	}

	c.state.Taken, c.state.Branched = append(c.state.Taken, r.head...), filetree.Versions{}
	for _, change := range r.Changes {
		if slices.ContainsFunc(r.repositories[1:], func(dir string) bool { return inside(dir, change.Path) }) {
			left = append(left, change)
		} else {
			c.state.Branched[change.Path] = r.to[change.Path]
		}
	}
	return left, c.save()
}

// export writes a pack of what the user lacks of the clone's work, and returns the commit at its tip.
func (c *Clone) export(ctx context.Context, pool *agentbox.Pool, message string, pack io.Writer) (tip string, err error) {
	err = withGit(ctx, pool, c.Top(), Mounts(c.dir, c.Top(), agentbox.CopyOnWrite), func(g gitbox.Git) error {
		tips, err := g.Hashes(ctx, nil, tipScript, message)
		if err != nil || len(tips) != 1 {
			return cmp.Or(err, errors.New("there is no commit"))
		}
		tip = tips[0]
		command := g.Command(".", `{ echo "$1"; sed 's/^/^/'; } | git rev-list --ignore-missing --objects --stdin | git pack-objects --quiet --stdout`, tip)
		command.Stdin, command.Stdout = strings.NewReader(strings.Join(c.state.Origin, "\n")), capture.AtMost(pack, filetree.MaxFile)
		result, err := g.Runner.Run(ctx, command)
		return cmp.Or(err, result.Err())
	})
	return tip, err
}
