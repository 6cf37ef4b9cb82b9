package clone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// copyCommit returns a commit like another, with that tree and those parents. A signature would not hold, and is dropped.
func (g git) copyCommit(ctx context.Context, commit, tree string, parents []string) (string, error) {
	return g.hash(ctx, "", `commit=$1 tree=$2; shift 2
		{
			echo "tree $tree"; for parent; do echo "parent $parent"; done
			git cat-file commit "$commit" | LC_ALL=C awk '
				body { print; next }
				/^$/ { body = 1; print; next }
				!/^ / { drop = $1 ~ /^(tree|parent|gpgsig.*|mergetag)$/ }
				!drop'
		} | git hash-object -t commit -w --stdin`, append([]string{commit, tree}, parents...)...)
}

// A commit is one of the sandbox's.
type commit struct {
	id      string
	parents []string
}

// commits returns those that `git rev-list` finds from tip with the options, and that the
// known ones do not lead to. Parents come before their children.
func (g git) commits(ctx context.Context, tip string, known []string, options ...string) (found []commit, _ error) {
	if tip == "" {
		return nil, nil
	}
	out, err := g.run(ctx, tip+"\n"+excluding(known), `git rev-list --ignore-missing --reverse --topo-order --parents --stdin "$@"`, options...)
	for line := range strings.Lines(out) {
		ids := strings.Fields(line)
		if len(ids) == 0 || slices.ContainsFunc(ids, func(id string) bool { return !gitrepo.IsHash(id) }) {
			return nil, errors.Join(unexpected(line), err)
		}
		found = append(found, commit{ids[0], ids[1:]})
	}
	return found, err
}

// exportVariables begins a script that reads variables, each ended by a NUL.
const exportVariables = `while IFS= read -r -d '' variable; do export "$variable"; done; `

// An identity is who makes a commit, as variables for git.
type identity []string

// identityIn returns who the user's git would say that they are in a repository.
func identityIn(config gitrepo.Config) (variables identity) {
	for field, fallback := range map[string]string{"name": "agentbox", "email": cmp.Or(os.Getenv("EMAIL"), "agentbox@localhost")} {
		for _, role := range []string{"author", "committer"} {
			name := strings.ToUpper("GIT_" + role + "_" + field)
			variables = append(variables, name+"="+cmp.Or(os.Getenv(name), config.Get(role+"."+field), config.Get("user."+field), fallback))
		}
	}
	return variables
}

func (g git) writeCommit(ctx context.Context, who identity, when time.Time, message, tree string, parents ...string) (string, error) {
	date := fmt.Sprintf("@%d %s", when.Unix(), when.Format("-0700"))
	args := []string{tree}
	for _, parent := range parents {
		if parent != "" {
			args = append(args, "-p", parent)
		}
	}
	variables := append([]string{"GIT_AUTHOR_DATE=" + date, "GIT_COMMITTER_DATE=" + date}, who...)
	return g.hash(ctx, terminated(variables, "\x00"), exportVariables+`git commit-tree --no-gpg-sign "$@"`, append(args, "-m", message)...)
}
