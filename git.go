package agentbox

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/sys/capture"
)

const maxGitOutput = 64 << 20

// A Change is one file that differs.
type Change struct {
	Path string `json:"path"`
	// Status is git's code: two letters from GitStatus, such as " M" or "??",
	// and one of A, D, M and T from GitChanges.
	Status string `json:"status"`
}

// A Commit is one entry of the log.
type Commit struct {
	Hash    string    `json:"hash"`
	Author  string    `json:"author"`
	Time    time.Time `json:"time"`
	Subject string    `json:"subject"`
}

// GitStatus lists what is not committed in the checkout. Like the other Git
// methods it runs git inside the sandbox, and changes nothing there.
func (r *Runner) GitStatus(ctx context.Context) ([]Change, error) {
	records, err := r.gitRecords(ctx, `git status --porcelain -z --no-renames --untracked-files=all`)
	var changes []Change
	for _, record := range records {
		if len(record) > 3 {
			changes = append(changes, Change{Path: record[3:], Status: record[:2]})
		}
	}
	return changes, err
}

// GitChanges lists the files that differ from the commit that was leased, or
// from HEAD without one, whether they are committed, staged or new.
func (r *Runner) GitChanges(ctx context.Context) ([]Change, error) {
	records, err := r.gitRecords(ctx, gitCompare+"--name-status -z")
	var changes []Change
	for pair := range slices.Chunk(records, 2) {
		if len(pair) == 2 {
			changes = append(changes, Change{Path: pair[1], Status: pair[0]})
		}
	}
	return changes, err
}

// GitDiff writes the changes that GitChanges lists as a patch that git can
// apply, binary files included.
func (r *Runner) GitDiff(ctx context.Context, w io.Writer) error {
	return r.git(ctx, w, gitCompare+"--binary --no-color --src-prefix=a/ --dst-prefix=b/")
}

// GitLog returns the n newest commits of HEAD.
func (r *Runner) GitLog(ctx context.Context, n int) ([]Commit, error) {
	records, err := r.gitRecords(ctx, `git log -z --no-show-signature --format=%H%x00%an%x00%at%x00%s -n `+strconv.Itoa(max(n, 0)))
	var commits []Commit
	for fields := range slices.Chunk(records, 4) {
		if len(fields) == 4 {
			seconds, _ := strconv.ParseInt(fields[2], 10, 64)
			commits = append(commits, Commit{fields[0], fields[1], time.Unix(seconds, 0).UTC(), fields[3]})
		}
	}
	return commits, err
}

// gitCompare stages everything in an index and an object store of its own, so
// that new files are compared too and a read-only checkout is no obstacle.
const gitCompare = `
	index=$(git rev-parse --git-path index)
	objects=$(git rev-parse --path-format=absolute --git-path objects)
	scratch=$(mktemp -d)
	trap 'rm -rf "$scratch"' EXIT
	[ ! -f "$index" ] || cp -p "$index" "$scratch/index"
	export GIT_INDEX_FILE="$scratch/index" GIT_OBJECT_DIRECTORY="$scratch" GIT_ALTERNATE_OBJECT_DIRECTORIES="$objects"
	git add --all --ignore-errors || [ $? = 1 ] # as for a nested repository without a commit
	git diff --cached --no-renames --no-ext-diff --no-textconv "$1" `

func (r *Runner) git(ctx context.Context, w io.Writer, script string) error {
	const quiet = `git() { command git --no-optional-locks -c core.fsmonitor=false -c core.hooksPath=/dev/null "$@"; }; `
	result, err := r.Run(ctx, Command{
		Args:    []string{"sh", "-ec", quiet + script, "git", cmp.Or(r.lease.Info().Commit, "HEAD")},
		Streams: Streams{Stdout: w},
	})
	if err = cmp.Or(err, result.Err()); err != nil {
		return fmt.Errorf("inspect the checkout: %w", err)
	}
	return nil
}

// gitRecords returns the NUL-terminated records that a script prints.
func (r *Runner) gitRecords(ctx context.Context, script string) ([]string, error) {
	var out bytes.Buffer
	if err := r.git(ctx, capture.AtMost(&out, maxGitOutput), script); err != nil {
		return nil, err
	}
	records := strings.Split(out.String(), "\x00")
	return records[:len(records)-1], nil
}
