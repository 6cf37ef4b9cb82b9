package livegit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/sandbox/gitbox"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
)

// maxListing limits git's list of what some commits change.
const maxListing = 256 << 20

// A box is a throwaway sandbox that has the user's repository. Apart from taking objects in,
// it looks only at those that the repository has.
type box struct {
	*pass
	git gitbox.Git
}

func (p *pass) withBox(ctx context.Context, work func(*box) error) error {
	mounts, err := p.boxMounts()
	if err != nil {
		return err
	}
	return gitbox.With(ctx, p.pool, workspace.Target(p.Top), mounts, func(g gitbox.Git) error { return work(&box{p, g}) })
}

// boxEnv starts each script. A partial clone must not fetch, and no object may stand for another.
const boxEnv = `export GIT_NO_REPLACE_OBJECTS=1 GIT_NO_LAZY_FETCH=1 GIT_ALLOW_PROTOCOL=none LC_ALL=C
	export GIT_{AUTHOR,COMMITTER}_NAME=agentbox GIT_{AUTHOR,COMMITTER}_EMAIL=agentbox@localhost
`

func (b *box) run(ctx context.Context, lines []string, script string, args ...string) (string, error) {
	return b.git.RunUpTo(ctx, maxListing, ".", lines, boxEnv+script, args...)
}

// feed runs a script that reads records, each ended by a NUL.
func (b *box) feed(ctx context.Context, records []string, script string, args ...string) (string, error) {
	command := b.git.Command(".", boxEnv+script, args...)
	command.Stdin = strings.NewReader(strings.Join(slices.Concat(records, []string{""}), "\x00"))
	result, err := b.git.Runner.Run(ctx, command)
	return string(result.Stdout), cmp.Or(err, result.Err())
}

// take stores what the tips need from a folder of objects, and returns why it refuses any.
func (b *box) take(ctx context.Context, objects string, tips []string) (refused map[string]error, err error) {
	if len(tips) == 0 {
		return nil, nil
	}
	in := gitbox.Incoming{Objects: objects, Tips: tips, GitDir: filepath.Join(b.dir, "git"), Repo: b.repo()}
	if in.Config, err = b.userConfig(ctx); err != nil {
		return nil, err
	}
	if refused, err = b.git.Import(ctx, in); err != nil || len(refused) == 0 || b.stopped {
		return refused, err
	}
	// A gc in the sandbox may have moved the objects while they were read.
	in.Tips = slices.Collect(maps.Keys(refused))
	return b.git.Import(ctx, in)
}

// contains reports whether the commit tip has ancestor in its history. Every commit has "" there.
// It is false for one that the user's repository has dropped.
func (b *box) contains(ctx context.Context, tip, ancestor string) (bool, error) {
	if ancestor == "" || ancestor == tip || tip == "" {
		return ancestor == "" || ancestor == tip, nil
	}
	out, err := b.run(ctx, nil, `if git merge-base --is-ancestor "$1" "$2" 2>/dev/null; then echo yes; fi`, ancestor, tip)
	return out != "", err
}

// A change is one path's, between two commits.
type change struct {
	Path rawPath `json:"path"`
	From version `json:"from"`
	To   version `json:"to"`
}

// rawDiff has diff-tree list every path, whatever a .gitmodules says.
const rawDiff = ` -r -z --raw --no-abbrev --no-renames --no-commit-id --ignore-submodules=none `

// parseChanges reads ":MODE MODE HASH HASH STATUS" and a path for each change. A merge has a
// colon, a mode and a hash for each parent. Its From is a parent's gitlink, if there is one.
func parseChanges(out string) (changes []change, err error) {
	for records := strings.Split(out, "\x00"); len(records) >= 2; records = records[2:] {
		about := strings.TrimLeft(records[0], ":")
		parents, fields := len(records[0])-len(about), strings.Fields(about)
		if parents == 0 || len(fields) != 2*parents+3 {
			return nil, fmt.Errorf("git listed %.80q, which is no change", records[0])
		}
		c := change{Path: rawPath(records[1]), To: parseVersion(fields[parents], fields[2*parents+1])}
		for i := range parents {
			if c.From.Mode != modeGitlink {
				c.From = parseVersion(fields[i], fields[parents+1+i])
			}
		}
		changes = append(changes, c)
	}
	return changes, nil
}

// diff compares two commits, of which "" has no files.
func (b *box) diff(ctx context.Context, from, to string) ([]change, error) {
	if from == to {
		return nil, nil
	}
	out, err := b.run(ctx, nil, `empty() { git hash-object -t tree /dev/null; }; git diff-tree`+rawDiff+`"${1:-$(empty)}" "${2:-$(empty)}" --`, from, to)
	if err != nil {
		return nil, err
	}
	return parseChanges(out)
}

// notUsers ends a rev-list that leaves out the user's history, of which what is merely kept is no part.
const notUsers = ` --not --exclude='` + keptRefs + `*' --all --`

// news is what a tip would add to the user's history.
type news struct {
	isCommit bool
	commits  []string
	changes  []change // of a merge, only those that no parent has
}

func (b *box) newsOf(ctx context.Context, tip string) (news, error) {
	out, err := b.run(ctx, nil, `git cat-file -t "$1"
		git rev-list "$1"`+notUsers+` | tee /tmp/commits
		printf '\0'
		git diff-tree --stdin --root -c`+rawDiff+`</tmp/commits`, tip)
	if err != nil {
		return news{}, err
	}
	head, rest, _ := strings.Cut(out, "\x00")
	kind, commits, _ := strings.Cut(head, "\n")
	changes, err := parseChanges(rest)
	return news{kind == "commit", strings.Fields(commits), changes}, err
}
