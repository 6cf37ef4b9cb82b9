package livegit

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// maxMoved is how many branches and tags one throwaway sandbox takes in.
const maxMoved = 500

// The reasons to hold a ref back that decide what the user is told to do.
const (
	whyLocked    = "git was at work in your repository"
	whyBusy      = "you are in the middle of a merge or rebase"
	whyTaken     = "another worktree of yours has it checked out"
	whyBothMoved = "you have changed yours too"
	whyRewritten = "it rewrites your history"
	whyGitlink   = "it adds the repository"
	whyDeleted   = "deleted"
	whyRefused   = "refused"
	whyNoCommit  = "it is no commit"
)

// export brings the sandbox's changes to the user's repository.
func (p *pass) export(ctx context.Context) error {
	for {
		moved := p.movedRefs()
		p.partial = len(moved) > maxMoved
		err := p.exportSome(ctx, moved[:min(len(moved), maxMoved)])
		if errors.Is(err, errLocked) && p.lastTry && !p.blocked {
			p.blocked = true // what cannot be written is kept
		} else if err != nil || !p.partial {
			return err
		}
		if err := p.look(); err != nil {
			return err
		}
	}
}

// movedRefs returns the branches and tags that the sandbox has changed, and that have not
// been judged as they are now.
func (p *pass) movedRefs() []string {
	return slices.DeleteFunc(keysOf(p.Refs, p.inside.refs), func(name string) bool {
		value := p.inside.refs[name]
		return !isBranch(name) && !isTag(name) || value == p.Refs[name] || branchOf(value) != "" || p.Held[name].Seen == p.circumstances(name)
	})
}

// headMoved is like movedRefs, for HEAD. The steps of a rebase do not count, nor does a
// branch that has no commit yet, unless the user has none either.
func (p *pass) headMoved() bool {
	return p.inside.refs["HEAD"] != p.Refs["HEAD"] && !p.inside.rebasing && (p.inside.commit() != "" || p.user.commit() == "") &&
		p.Held["HEAD"].Seen != p.circumstances("HEAD")
}

// circumstances returns a digest of all that decides whether a ref is held back.
func (p *pass) circumstances(name string) string {
	parts := []string{p.inside.refs[name], p.user.refs[name], p.obstacle(name)}
	if name == "HEAD" {
		parts = append(parts, p.inside.commit(), p.user.commit(), p.user.refs[p.inside.branch()])
	} else if name == p.user.branch() {
		parts = append(parts, "checked out")
	}
	return digest(parts...)
}

// obstacle returns why a ref of the user's cannot be moved just now, or "".
func (p *pass) obstacle(name string) string {
	checkedOut := name == "HEAD" || name == p.user.branch()
	switch {
	case checkedOut && p.user.operation != "", name == p.user.rebased:
		return whyBusy
	case p.user.taken[name] || name == "HEAD" && p.user.taken[p.inside.branch()]:
		return whyTaken
	case p.blocked, checkedOut && (p.own.has("index.lock") || p.own.has("HEAD.lock")), name != "HEAD" && p.common.has(name+".lock"):
		return whyLocked
	}
	return ""
}

// An exporter takes in one batch of changes.
type exporter struct {
	*box
	after   gitrepo.Refs // the user's refs with the updates made
	updates []update
	// whenDone are the changes to the state that hold once the updates are made.
	whenDone []func()
}

func (p *pass) exportSome(ctx context.Context, moved []string) error {
	unsaved, headMoved := p.unsaved(), p.headMoved()
	if len(moved) == 0 && len(unsaved) == 0 && !headMoved && len(p.pushed()) == 0 {
		return nil
	}
	if headMoved {
		moved = append(slices.Clone(moved), "HEAD")
	}
	if !p.lastTry && slices.ContainsFunc(moved, func(name string) bool { return p.obstacle(name) == whyLocked }) {
		return errLocked
	}
	return p.withBox(ctx, func(b *box) error {
		tips := slices.Collect(maps.Values(unsaved))
		for _, name := range moved {
			if value := p.inside.refs[name]; p.isHash(value) && p.Refused[value] == "" {
				tips = append(tips, value)
			}
		}
		refused, err := b.take(ctx, boxObjects, tips)
		if err != nil {
			return err
		}
		if !p.isIntact() {
			return errDestroyed
		}
		for tip, reason := range refused {
			p.Refused[tip] = reason.Error()
		}
		if err := b.keepAll(ctx, unsaved); err != nil {
			return err
		}
		e := &exporter{box: b, after: maps.Clone(p.user.refs)}
		if err := e.move(ctx, moved); err != nil {
			return err
		}
		return b.setUpstreams(ctx, e.updates)
	})
}

func (b *box) keepAll(ctx context.Context, tips map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(tips)) {
		tip := tips[name]
		if reason := b.Refused[tip]; reason != "" {
			b.noteOnce("the sandbox's %s stays in the sandbox: %s", name, reason)
			continue
		}
		if _, err := b.keep(ctx, name, tip); err != nil {
			return err
		}
		b.Saved[name] = tip
	}
	return nil
}

// move judges each of the refs, and then changes those of the user's that may follow, at once.
func (e *exporter) move(ctx context.Context, names []string) error {
	var deleted []string
	for _, name := range names {
		if e.inside.refs[name] == "" {
			deleted = append(deleted, name)
		} else if name != "HEAD" {
			if err := e.moveRef(ctx, name); err != nil {
				return err
			}
		}
	}
	var head string
	// HEAD may have been waiting for its branch.
	if slices.Contains(names, "HEAD") || e.Held["HEAD"].Seen != "" && !e.inside.rebasing && e.after[e.inside.branch()] != e.user.refs[e.inside.branch()] {
		if err := e.moveHead(ctx); err != nil {
			return err
		}
		if e.after["HEAD"] != e.user.refs["HEAD"] {
			head = e.after["HEAD"]
		}
	}
	for _, name := range deleted {
		if err := e.deleteRef(ctx, name); err != nil {
			return err
		}
	}
	changes, err := e.diff(ctx, e.user.commit(), e.after.Resolve("HEAD"))
	if err != nil {
		return err
	}
	if !e.isIntact() {
		return errDestroyed // what looked deleted may have been the start of rm -rf
	}
	if err := e.write(ctx, e.updates, head, changes); err != nil {
		return err
	}
	if head != "" {
		e.user.refs["HEAD"] = head
		e.agree("HEAD", head)
	}
	for _, u := range e.updates {
		if !strings.HasPrefix(u.name, keptRefs) {
			e.agree(u.name, u.to)
		}
	}
	for _, done := range e.whenDone {
		done()
	}
	return nil
}

func (e *exporter) add(updates ...update) {
	for _, u := range updates {
		if e.after[u.name] != u.to {
			e.updates = append(e.updates, u)
			setRef(e.after, u.name, u.to)
		}
	}
}

func (e *exporter) moveRef(ctx context.Context, name string) error {
	tip, users := e.inside.refs[name], e.user.refs[name]
	if e.Refused[tip] != "" {
		return e.hold(ctx, name, whyRefused)
	}
	if isBranch(name) && users != e.Refs[name] {
		if taken, err := e.contains(ctx, users, tip); err != nil {
			return err
		} else if taken { // the user has merged it
			e.yield(name)
			return nil
		}
	}
	why, rewrites, err := e.judgeHistory(ctx, name)
	if err == nil && why == "" {
		why, err = e.judgeCommits(ctx, name, tip)
		if err == nil && why != "" && why != whyNoCommit && isBranch(name) && e.obstacle(name) == "" {
			// The commits before the one that is held back go in, as they would have with a Sync between.
			var earlier string
			if earlier, err = e.lastAllowed(ctx, name); earlier != "" {
				tip, why, rewrites = earlier, "", false
				e.inside.refs[name], e.partial = earlier, true
			}
		}
	}
	if err == nil && why == "" && name == e.user.branch() {
		why, err = e.judgeCheckout(ctx, tip)
	}
	if err != nil {
		return err
	}
	// A merge of the user's comes first, as it decides what they must do.
	if obstacle := e.obstacle(name); why == "" || obstacle == whyBusy {
		why = cmp.Or(obstacle, why)
	}
	if why != "" {
		return e.hold(ctx, name, why)
	}
	e.add(update{name, users, tip})
	if rewrites {
		_, retired := e.retire(users)
		e.add(retired...)
	}
	e.whenDone = append(e.whenDone, func() {
		if _, own := e.Own[name]; !own && isBranch(name) {
			e.Own[name] = users
		}
		if rewrites {
			e.noteOnce("the sandbox rewrote commits of its own on %s, and your branch followed; the earlier ones are kept under %s",
				shortName(name), e.keptRef("commits"))
		}
	})
	return nil
}

func (e *exporter) moveHead(ctx context.Context) (err error) {
	head, branch, commit := e.inside.refs["HEAD"], e.inside.branch(), e.inside.commit()
	var why string
	switch {
	case e.Refused[commit] != "" && branch == "":
		why = whyRefused
	case e.user.refs["HEAD"] != e.Refs["HEAD"]:
		why = whyBothMoved
	case branch != "" && !isBranch(branch):
		why = "that is no branch"
	case branch != "" && e.after[branch] != e.inside.refs[branch] && e.inside.refs[branch] == e.Refs[branch]:
		why = "you have just moved that branch"
	case branch != "" && e.after[branch] != e.inside.refs[branch]: // the branch's note says why
		e.whenDone = append(e.whenDone, func() { e.Held["HEAD"] = hold{Seen: e.circumstances("HEAD"), Kept: e.Refused[commit] == ""} })
		return nil
	case branch == "":
		why, err = e.judgeCommits(ctx, "HEAD", head)
	}
	if err == nil && why == "" {
		why, err = e.judgeCheckout(ctx, commit)
	}
	if err != nil {
		return err
	}
	if why = cmp.Or(why, e.obstacle("HEAD")); why != "" {
		if err = e.hold(ctx, "HEAD", why); err == nil && why == whyBothMoved {
			e.yield("HEAD") // the working tree is shared, so there can be only one
		}
		return err
	}
	e.after["HEAD"] = head
	if left := e.user.refs["HEAD"]; e.isHash(left) {
		only, err := e.run(ctx, nil, `git rev-list -n1 "$1" --not "$2" --branches --tags --remotes --`, left, cmp.Or(commit, left+"^@"))
		if err != nil || only == "" {
			return err
		}
		ref, retired := e.retire(left)
		e.add(retired...)
		e.whenDone = append(e.whenDone, func() {
			e.note("the sandbox left a detached HEAD whose commits no branch has; they are kept as %s", ref)
		})
	}
	return nil
}

// deleteRef follows only where the sandbox made the branch, and has merged or renamed it.
func (e *exporter) deleteRef(ctx context.Context, name string) (err error) {
	users := e.user.refs[name]
	if users != e.Refs[name] {
		e.yield(name)
		return nil
	}
	if floor, own := e.Own[name]; own && floor == "" && branchOf(e.after["HEAD"]) != name && e.obstacle(name) == "" {
		elsewhere := slices.ContainsFunc(e.updates, func(u update) bool { return isBranch(u.name) && u.to == users })
		if !elsewhere && branchOf(e.after["HEAD"]) != "" {
			if elsewhere, err = e.contains(ctx, e.after.Resolve("HEAD"), users); err != nil {
				return err
			}
		}
		if elsewhere {
			e.add(update{name, users, ""})
			e.whenDone = append(e.whenDone, func() { delete(e.Own, name) })
			return nil
		}
	}
	return e.hold(ctx, name, whyDeleted)
}
