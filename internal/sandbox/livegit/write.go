package livegit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/sys/fspath"
)

// An update changes a ref of the user's if it still has the value from. "" is no ref.
type update struct{ name, from, to string }

// writeScript changes the user's git folder. $1 is the reflog's message, $2 a new index, $3 what
// HEAD must be and $4 what it becomes, each if not empty. The refs' updates are its input, and
// any more arguments are deletions, which wait until HEAD has left them.
//
// The index goes first. Cut short after that, the user has the commit's changes staged; the other
// way round, their next commit would revert them.
const writeScript = `
	own=$(git rev-parse --absolute-git-dir) draft=$2
	change() { git -c core.fsync=reference "$@" || exit 75; }
	[ -z "$3" ] || [ "$(cat "$own/HEAD")" = "$3" ] || exit 75
	if [ -n "$draft" ]; then
		draft=$own/$draft
		if [ -e "$own/index" ]; then
			# Git doubts an entry that is no older than the index, and must go on doing so.
			touch -r "$own/index" "$draft"
			cp -p "$own/index" "$draft.old"
			trap 'mv "$draft.old" "$own/index"' EXIT
		fi
		mv "$draft" "$own/index"
	fi
	change update-ref -m "$1" --no-deref --stdin
	trap - EXIT
	[ -z "$draft" ] || rm -f "$draft.old"
	case $4 in
	"" | "$3") ;;
	ref:*) change symbolic-ref -m "$1" HEAD "${4#ref: }" ;;
	*) change update-ref -m "$1" --no-deref HEAD "$4" ;;
	esac
	[ $# = 4 ] || printf '%s\n' "${@:5}" | change update-ref -m "$1" --no-deref --stdin`

// contendedStatus is writeScript's if a ref was locked or had moved.
const contendedStatus = 75

func (p *pass) draftIndex() string { return "index." + p.owner() }

// guarded runs a step in which git takes locks in the user's repository. The step is not
// interrupted, and if the process is killed, the next pass knows which locks may be left.
func (p *pass) guarded(ctx context.Context, locks []string, step func(context.Context) error) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	p.Writing = &journal{Started: time.Now(), Locks: append(locks, "packed-refs", path.Join(fspath.Relative(p.Common, p.GitDir), "HEAD"))}
	if err := p.save(); err != nil {
		return err
	}
	err := step(context.WithoutCancel(ctx))
	if err == nil || errors.Is(err, errLocked) {
		p.Writing = nil
	}
	return err
}

// write makes the updates, and moves HEAD unless head is "". If that changes the commit that is
// checked out, the index gets the changes.
func (b *box) write(ctx context.Context, updates []update, head string, changes []change) error {
	checkout := head != "" || slices.ContainsFunc(updates, func(u update) bool { return u.name == b.user.branch() })
	if len(updates) == 0 && !checkout {
		return nil
	}
	var plan indexPlan
	var oldHead, draft string
	if checkout {
		unlock, err := b.own.lock("index", b.owner())
		if err != nil {
			return err
		}
		defer unlock()
		if plan, err = b.planIndex(ctx, changes); err != nil {
			return err
		}
		oldHead = b.user.refs["HEAD"]
	}
	var input strings.Builder
	var locks, deletions []string
	for _, u := range updates {
		locks = append(locks, u.name)
		switch {
		case u.to == "":
			deletions = append(deletions, "delete "+u.name+" "+u.from)
		case u.from == "":
			fmt.Fprintf(&input, "create %s %s\n", u.name, u.to)
		default:
			fmt.Fprintf(&input, "update %s %s %s\n", u.name, u.to, u.from)
		}
	}
	err := b.guarded(ctx, locks, func(ctx context.Context) error {
		if len(plan.records) > 0 {
			draft = b.draftIndex()
			defer func() { _ = b.own.Remove(draft) }()
			if err := b.prepareIndex(ctx, plan); err != nil {
				return err
			}
		}
		command := b.git.Command(".", boxEnv+writeScript, append([]string{"agentbox: from the sandbox " + b.Name, draft, oldHead, head}, deletions...)...)
		command.Stdin = strings.NewReader(input.String())
		result, err := b.git.Runner.Run(ctx, command)
		if err != nil {
			return err
		}
		if result.ExitCode == contendedStatus {
			b.refusal, _, _ = strings.Cut(strings.TrimSpace(string(result.Stderr)), "\n")
			return fmt.Errorf("%w: %w", errLocked, result.Err())
		}
		return result.Err()
	})
	if checkout {
		if err := b.settleAhead(context.WithoutCancel(ctx)); err != nil {
			return err
		}
	}
	if err != nil {
		return err
	}
	for _, u := range updates {
		setRef(b.user.refs, u.name, u.to)
	}
	if checkout {
		b.Ahead, b.AheadOf = nil, ""
	}
	return nil
}

// An indexPlan is what changes in the user's index.
type indexPlan struct {
	records []string // for update-index --index-info
	skipped []string // the paths among them that the user's sparse checkout leaves out
}

// planIndex decides which of the changes the user's index gets. The caller holds its lock.
// The entries come from the commits alone: with the sandbox's own times and flags, a changed
// file could be made to look clean.
func (b *box) planIndex(ctx context.Context, changes []change) (plan indexPlan, err error) {
	refs, err := readUserRefs(b.repo())
	if err != nil {
		return plan, err
	}
	if refs["HEAD"] != b.user.refs["HEAD"] || refs.Resolve("HEAD") != b.user.commit() || readOperation(b.own, ".") != "" {
		return plan, errLocked
	}
	users, err := b.userIndex(ctx)
	if err != nil {
		return plan, err
	}
	base, err := b.book.readIndex("index", b.HashSize)
	if err != nil {
		base = &index{}
	}
	config, err := b.userConfig(ctx)
	if err != nil {
		return plan, err
	}
	sparse := isTrue(config.Get("core.sparsecheckout"))

	// What a write that was cut short has staged, and a later commit has taken back, goes again.
	if len(b.Ahead) > 0 && b.AheadOf == b.user.commit() {
		changed := map[rawPath]bool{}
		for _, c := range changes {
			changed[c.Path] = true
		}
		for _, c := range b.Ahead {
			if !changed[c.Path] {
				changes = append(changes, change{c.Path, c.From, c.From})
			}
		}
	}
	b.Ahead, b.AheadOf = nil, b.user.commit()
	for _, c := range changes {
		name := string(c.Path)
		now := users.at(name)
		switch {
		case now.is(c.To):
			b.Ahead = append(b.Ahead, c)
			continue
		case !now.is(c.From) && !now.equal(base.at(name)): // the user has staged it since the sandbox last looked
			continue
		case c.To.Mode == modeGitlink && (len(now) == 0 || now[0].mode() != modeGitlink):
			continue
		}
		b.Ahead = append(b.Ahead, c)
		if c.To == (version{}) {
			plan.records = append(plan.records, "0 "+strings.Repeat("0", 2*b.HashSize)+"\t"+name)
			continue
		}
		plan.records = append(plan.records, fmt.Sprintf("%o %s\t%s", c.To.Mode, c.To.Hash, name))
		if len(now) > 0 && now[0].more&skipWorktree != 0 {
			plan.skipped = append(plan.skipped, name)
		} else if sparse && len(now) == 0 {
			if _, err := os.Lstat(filepath.Join(b.Top, name)); err != nil {
				plan.skipped = append(plan.skipped, name)
			}
		}
	}
	return plan, nil
}

// prepareIndex writes the user's index, with the plan's changes, to the draft.
func (b *box) prepareIndex(ctx context.Context, plan indexPlan) error {
	const onDraft = `own=$(git rev-parse --absolute-git-dir); export GIT_INDEX_FILE=$own/$1; `
	_, err := b.feed(ctx, plan.records, onDraft+`rm -f "$GIT_INDEX_FILE"{,.lock}
		[ ! -e "$own/index" ] || cp -p "$own/index" "$GIT_INDEX_FILE"
		git -c core.fsync=index update-index --force-write-index -z --index-info`, b.draftIndex())
	if err == nil && len(plan.skipped) > 0 {
		_, err = b.feed(ctx, plan.skipped, onDraft+`git -c core.fsync=index update-index --skip-worktree -z --stdin`, b.draftIndex())
	}
	return err
}

// settleAhead adds to the base the changes that the user's index has got, so that they are
// not taken for the user's own.
func (p *pass) settleAhead(ctx context.Context) error {
	if len(p.Ahead) == 0 {
		return nil
	}
	users, err := p.userIndex(ctx)
	if err != nil {
		return err
	}
	p.Ahead = slices.DeleteFunc(p.Ahead, func(c change) bool { return !users.at(string(c.Path)).is(c.To) })
	base, err := p.book.readIndex("index", p.HashSize)
	if err != nil {
		return nil // the next merge replaces it
	}
	got := map[string]stages{}
	for _, c := range p.Ahead {
		got[string(c.Path)] = users.at(string(c.Path))
	}
	base.set(got)
	p.FiltersSet = false
	return p.book.writeIndex(base, p.HashSize)
}
