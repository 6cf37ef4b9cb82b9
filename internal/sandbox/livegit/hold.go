package livegit

import (
	"context"
	"fmt"
	"strings"
)

// hold keeps the sandbox's version of a ref beside the user's, and says so unless the
// reason is the one that was given last.
func (b *box) hold(ctx context.Context, name, why string) (err error) {
	tip, what := b.inside.refs[name], describeRef(name)
	var text, ref string
	switch {
	case why == whyRefused:
		text = fmt.Sprintf("the sandbox's %s stays in the sandbox: %s", what, b.Refused[tip])
	case why == whyDeleted:
		text = fmt.Sprintf("the sandbox deleted the %s, and yours stays; to delete it, run `%s`", what, deleteCommand(name))
	case name == "HEAD" && branchOf(tip) != "":
		text = fmt.Sprintf("the sandbox switched to the %s, but your HEAD did not follow, since %s", describeRef(branchOf(tip)), why)
	default:
		keptName := strings.TrimPrefix(name, "refs/")
		if name == "HEAD" {
			keptName = "detached"
		}
		if ref, err = b.keep(ctx, keptName, tip); err != nil {
			return err
		}
		b.Known[tip] = true
		text = fmt.Sprintf("the sandbox's %s was held back, since %s. It is kept as %s; to take it, run `%s`", what, why, ref, b.takeCommand(name, why, ref))
	}
	if b.Held[name].Told != digest(text) {
		b.note("%s", text)
	}
	b.Held[name] = hold{Seen: b.circumstances(name), Told: digest(text), Kept: why != whyRefused}
	return nil
}

// takeCommand returns what gives the user the version of name that is kept as ref. The working
// tree has the edits of the branch that the sandbox has checked out.
func (p *pass) takeCommand(name, why, ref string) string {
	if name == "HEAD" {
		return "git branch NAME " + shellWord(ref)
	}
	short, ref := shellWord(shortName(name)), shellWord(ref)
	isNew := p.user.refs[name] == ""
	switch {
	case isNew && judgeName(p.user.refs, name) != "" && isTag(name):
		return "git tag NAME " + ref
	case isTag(name):
		return "git update-ref " + shellWord(name) + " " + ref
	case isNew && judgeName(p.user.refs, name) != "", p.user.taken[name] && name != p.user.rebased, why == whyBothMoved && !isNew && name != p.user.branch():
		return "git branch NAME " + ref
	case name == p.user.rebased:
		return "git rebase --quit && git reset " + ref + " && git switch -C " + short
	case name != p.user.branch():
		return "git branch -f " + short + " " + ref
	case why == whyBothMoved || p.user.refs[name] != p.Refs[name]:
		return "git stash -u && git merge " + ref
	}
	return "git reset " + ref
}

func deleteCommand(name string) string {
	if isTag(name) {
		return "git tag -d -- " + shellWord(shortName(name))
	}
	return "git branch -D -- " + shellWord(shortName(name))
}

func describeRef(name string) string {
	switch {
	case isBranch(name):
		return "branch " + shortName(name)
	case isTag(name):
		return "tag " + shortName(name)
	}
	return name
}

// shortName returns the name of a branch or tag as people write it.
func shortName(name string) string {
	if isTag(name) {
		return strings.TrimPrefix(name, "refs/tags/")
	}
	return strings.TrimPrefix(name, "refs/heads/")
}
