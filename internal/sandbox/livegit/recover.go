package livegit

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// isIntact reports whether the private folder is still the repository that was made there.
// Git itself never removes any of these.
func (p *pass) isIntact() bool {
	head := readHead(p.private, ".")
	return (gitrepo.IsRefName(branchOf(head)) || p.isHash(head)) &&
		p.private.list("refs") != nil && p.private.has("packed-refs") && p.private.has("config") && p.private.has("info") &&
		strings.Contains(p.private.text("objects/info/alternates"), p.home()+"/objects\n")
}

// rebuild replaces a private folder that the sandbox has destroyed, and first keeps the
// commits that are left in it, as after `git init`.
func (p *pass) rebuild(ctx context.Context) error {
	left, _ := p.readInsideRefs()
	var tips []string
	for name, value := range left {
		if p.isHash(value) && value != p.Refs[name] {
			tips = append(tips, value)
		}
	}
	var err error
	if p.user.refs, err = readUserRefs(p.repo()); err != nil {
		return err
	}
	if tips = append(tips, p.stashes()...); len(tips) > 0 && !p.ReadOnly {
		if err := p.withBox(ctx, func(b *box) error { return b.keepUnreachable(ctx, tips) }); err != nil {
			return err
		}
	}
	p.noteSaved()
	const destroyed = "the sandbox destroyed its own .git and was given a new one; your repository is as it was"
	if !slices.ContainsFunc(p.Notes, func(note string) bool { return strings.Contains(note, destroyed) }) {
		p.note(destroyed)
	}
	return p.build(ctx)
}

// recover cleans up after a pass that was killed.
func (p *pass) recover(ctx context.Context) error {
	p.own.removeLock("index", p.owner())
	if p.private.has(lockList) {
		for name := range strings.SplitSeq(p.private.text(lockList), "\n") {
			p.private.removeLock(name, p.owner())
		}
		_ = p.private.Remove(lockList)
	}
	if p.Writing == nil {
		return nil
	}
	// Git's own locks have no owner. One that appeared with the write and then stays is left from it.
	stamps := map[string]string{}
	for _, name := range p.Writing.Locks {
		if info, err := p.common.Lstat(name + ".lock"); err == nil && info.ModTime().Sub(p.Writing.Started).Abs() < time.Minute {
			stamps[name+".lock"] = p.common.stamp(name + ".lock")
		}
	}
	if len(stamps) > 0 {
		select {
		case <-time.After(lockWait):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	for name, stamp := range stamps {
		if p.common.stamp(name) == stamp {
			_ = p.common.Remove(name)
		}
	}
	for _, suffix := range []string{"", ".lock", ".old"} {
		_ = p.own.Remove(p.draftIndex() + suffix)
	}
	if err := p.settleAhead(ctx); err != nil {
		return err
	}
	p.Writing = nil
	return nil
}
