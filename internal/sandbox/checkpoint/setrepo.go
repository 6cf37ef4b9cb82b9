package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sandbox/gitbox"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
)

// Each script has the git folder as $1. Its working tree is an empty folder, so that git finds
// no file to run a filter on. $2 is what to do about a value that someone else has changed:
// fail, or with "leave", nothing.
const scriptStart = `
	export GIT_DIR=$1 GIT_WORK_TREE=$(mktemp -d) LC_ALL=C GIT_COMMITTER_NAME=agentbox GIT_COMMITTER_EMAIL=agentbox@localhost
	cd "$GIT_WORK_TREE"
	mode=$2
	changed() { [ "$mode" = leave ] || { echo "$1 has changed meanwhile" >&2; exit 1; }; }`

// refsScript reads a name, the value that it must have, and its new value, a line each.
const refsScript = scriptStart + `
	while IFS= read -r name && IFS= read -r from && IFS= read -r to; do
		commit=$(git rev-parse --quiet --verify "$name" || true)
		if now=$(git symbolic-ref --quiet "$name"); then now="ref: $now"; else now=$commit; fi
		if [ "$now" = "$to" ]; then continue; fi
		if [ "$now" != "$from" ]; then changed "$name"; continue; fi
		case $to in
		"ref: "*) git symbolic-ref -m "agentbox undo" "$name" "${to#ref: }" ;;
		"") git update-ref --no-deref -d "$name" "$commit" ;;
		*) git update-ref --no-deref -m "agentbox undo" "$name" "$to" "$commit" ;;
		esac
	done`

// indexStart names the next index. Git's lock is taken by linking to it, so that a lock that a
// crash has left can be told from another program's.
const indexStart = scriptStart + `
	next=$GIT_DIR/index.agentbox-undo
	unlock() { if [ "$next" -ef "$GIT_DIR/index.lock" ]; then rm "$GIT_DIR/index.lock"; fi; rm -f "$next" "$next.lock"; }`

const copyIndexScript = indexStart + `
	unlock
	cat >"$next"
	[ -s "$next" ] || { rm "$next"; GIT_INDEX_FILE=$next git read-tree --empty; }`

// indexScript reads edits to the next index, and puts it in place if the hash of the present
// one's listing is $3. That of its own is $4.
const indexScript = indexStart + `
	trap unlock EXIT
	list() { git ls-files -z --stage; }
	check() {
		case $(list | sha256sum) in
		"$2 "*) exit 0 ;;
		"$1 "*) ;;
		*) changed "the index"; exit 0 ;;
		esac
	}
	check "$3" "$4"
	GIT_INDEX_FILE=$next git update-index -z --index-info
	ln "$next" "$GIT_DIR/index.lock" 2>/dev/null || { echo "another git is using the index" >&2; exit 1; }
	check "$3" "$4"
	blobs() { list | sed -zn '/^160000/!s/^[0-7]* \([0-9a-f]*\) .*/\1/p' | tr '\0' '\n' | sort -u; }
	lost=$(comm -13 <(blobs) <(GIT_INDEX_FILE=$next blobs) | git cat-file --batch-check | sed -n '/ missing$/p' | wc -l)
	[ "$lost" = 0 ] || { echo "git has deleted files that were staged then" >&2; exit 1; }
	sync "$next"
	mv "$GIT_DIR/index.lock" "$GIT_DIR/index"`

func (r repoPlan) empty() bool { return len(r.Refs) == 0 && r.Index == nil }

func (r repoPlan) reversed() repoPlan {
	r.Refs = slices.Clone(r.Refs)
	slices.Reverse(r.Refs)
	for i, m := range r.Refs {
		r.Refs[i].move = move{m.To, m.From}
	}
	if r.Index != nil {
		r.Index = &indexMove{r.Index.To, r.Index.From}
	}
	return r
}

// setRepo carries out r in a throwaway sandbox. If something has neither its old value nor its
// new one, that fails, unless lenient is set. started is called before anything is changed.
func (s *Store) setRepo(ctx context.Context, o *objects, r repoPlan, lenient bool, started func() error) error {
	if s.WithPool == nil {
		return fault.Hint(errors.New("git cannot be run from here"), "run `agentbox undo` in "+string(r.Repo.Top))
	}
	repo, mode := r.Repo.repo(), "fail"
	if lenient {
		mode = "leave"
	}
	if now, err := filepath.EvalSymlinks(repo.Common); err != nil || now != repo.Common {
		return fmt.Errorf("%s is gone, or has become a link", repo.Common)
	}
	mounts := []agentbox.Mount{{Source: repo.Common, Target: workspace.Target(repo.Common), Access: agentbox.ReadWrite}}
	change := func(g gitbox.Git) error {
		run := func(script string, input []byte, args ...string) error {
			filetree.Interrupt()
			command := g.Command("/", script, append([]string{workspace.Target(repo.GitDir), mode}, args...)...)
			command.Stdin = bytes.NewReader(input)
			result, err := g.Runner.Run(ctx, command)
			if err != nil {
				return err
			}
			return result.Err()
		}
		if err := started(); err != nil {
			return err
		}
		var lines strings.Builder
		for _, m := range r.Refs {
			fmt.Fprintf(&lines, "%s\n%s\n%s\n", m.Name, m.From, m.To)
		}
		if err := run(refsScript, []byte(lines.String())); err != nil || r.Index == nil {
			return err
		}
		var index bytes.Buffer
		to := r.Index.To
		if err := o.writeContent(&index, entry{size: to.Size, sum: to.Sum, pieces: to.Pieces}); err != nil {
			return err
		}
		if err := run(copyIndexScript, index.Bytes()); err != nil {
			return err
		}
		return run(indexScript, []byte(to.Edits), fmt.Sprintf("%x", r.Index.From.Listing[:]), fmt.Sprintf("%x", to.Listing[:]))
	}
	err := s.WithPool(ctx, func(pool *agentbox.Pool) error { return gitbox.With(ctx, pool, mounts[0].Target, mounts, change) })
	if err != nil {
		return fmt.Errorf("change the repository %s: %w", repo.Top, err)
	}
	return atomicfile.SyncFS(repo.Common) // git does not sync a ref
}
