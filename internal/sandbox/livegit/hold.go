package livegit

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// hold keeps the sandbox's version of a ref beside the user's, and says so unless the
// reason is the one that was given last.
func (b *box) hold(ctx context.Context, name, why string) (err error) {
	tip, what := b.inside.refs[name], describeRef(name)
	if why == whyLocked && b.blocked && b.refusal != "" { // it may be no lock, but a permission or a full disk
		why = fmt.Sprintf("git could not change your repository (%.300s)", b.refusal)
	}
	var text, ref string
	switch {
	case why == whyRefused:
		text = fmt.Sprintf("the sandbox's %s stays in the sandbox: %s", what, b.Refused[tip])
	case why == whyDeleted:
		text = fmt.Sprintf("the sandbox deleted the %s, and yours stays; to delete it, run `%s`", what, deleteCommand(name))
	case name == "HEAD" && branchOf(tip) != "":
		text = fmt.Sprintf("the sandbox switched to the %s, but your HEAD did not follow, since %s", describeRef(branchOf(tip)), why)
		if strings.HasPrefix(why, whyGitlink) {
			first, err := b.clearSubmodules(ctx, b.inside.commit())
			if err != nil {
				return err
			}
			text += fmt.Sprintf("; to follow, run `%sgit symbolic-ref HEAD %s && git reset -q`", first, shellWord(branchOf(tip)))
		}
	default:
		keptName := strings.TrimPrefix(name, "refs/")
		if name == "HEAD" {
			keptName = "detached"
		}
		if ref, err = b.keep(ctx, keptName, tip); err != nil {
			return err
		}
		b.Known[tip] = true
		command := b.takeCommand(name, why, ref)
		if strings.HasPrefix(why, whyGitlink) {
			first, err := b.clearSubmodules(ctx, tip)
			if err != nil {
				return err
			}
			command = first + command
		}
		text = fmt.Sprintf("the sandbox's %s was held back, since %s. It is kept as %s; to take it, run `%s`", what, why, ref, command)
		if strings.HasPrefix(command, stashFirst) {
			text += ", which leaves your uncommitted work in the stash"
		}
	}
	if b.Held[name].Told != digest(text) {
		b.note("%s", text)
	}
	b.Held[name] = hold{Seen: b.circumstances(name), Told: digest(text), Kept: why != whyRefused}
	return nil
}

const stashFirst = "git stash -u && "

// clearSubmodules returns the start of a command that moves aside the sandbox's folders of the submodules which
// tip adds. If it clones one, that has its git folder in the private one, and the user's `git status` would fail on it.
func (b *box) clearSubmodules(ctx context.Context, tip string) (string, error) {
	changes, err := b.diff(ctx, b.user.commit(), tip)
	if err != nil {
		return "", err
	}
	tree, err := openFolder(b.Top)
	if err != nil {
		return "", err
	}
	defer tree.Close()
	var command strings.Builder
	for _, c := range changes {
		if c.To.Mode != modeGitlink || c.From.Mode == modeGitlink {
			continue
		}
		if info, err := tree.Lstat(string(c.Path)); err != nil || !info.IsDir() {
			continue
		}
		dir := filepath.Join(b.Top, string(c.Path))
		if _, err := gitrepo.At(dir); err != nil {
			fmt.Fprintf(&command, "mv %s %s && mkdir %[1]s && ", shellWord(dir), shellWord(dir+".sandbox"))
		}
	}
	return command.String(), nil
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
		return stashFirst + "git merge " + ref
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
