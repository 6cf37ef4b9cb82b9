package livegit

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/sys/fspath"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
	"github.com/agentbox/agentbox/internal/sys/plural"
)

// keptRefs is where the user's repository has the sandboxes' versions.
const keptRefs = "refs/agentbox/"

func (p *pass) keptRef(name string) string { return keptRefs + p.Name + "/" + name }

// retire returns the update that gives a commit a ref for good, if it has none yet.
func (p *pass) retire(commit string) (ref string, updates []update) {
	if ref = p.keptRef("commits/" + commit[:12]); p.user.refs[ref] != "" && p.user.refs[ref] != commit {
		ref = p.keptRef("commits/" + commit)
	}
	if p.user.refs[ref] == "" {
		updates = []update{{ref, "", commit}}
	}
	return ref, updates
}

// keep puts tip under refs/agentbox, by that name if possible, and returns the ref. What the
// ref had stays reachable.
func (b *box) keep(ctx context.Context, name, tip string) (string, error) {
	ref := b.keptRef(name)
	if name == "" || !gitrepo.IsRefName(ref) || inTheWay(b.user.refs, ref) != "" {
		ref, updates := b.retire(tip)
		return ref, b.write(ctx, updates, "", nil)
	}
	old := b.user.refs[ref]
	if old == tip {
		return ref, nil
	}
	stays, err := b.contains(ctx, tip, old)
	if err != nil {
		return "", err
	}
	updates := []update{{ref, old, tip}}
	if !stays && b.isHash(old) {
		_, retired := b.retire(old)
		updates = append(updates, retired...)
	}
	return ref, b.write(ctx, updates, "", nil)
}

// inTheWay returns a ref beside which git cannot have one of this name: a, for a/b, or the reverse.
func inTheWay(refs gitrepo.Refs, name string) string {
	if refs[name] != "" {
		return ""
	}
	for other := range refs {
		if fspath.Within(name, other) || fspath.Within(other, name) {
			return other
		}
	}
	return ""
}

// keepUnreachable takes in those of the commits that no ref of the user's reaches, and keeps them.
func (b *box) keepUnreachable(ctx context.Context, commits []string) error {
	refused, err := b.take(ctx, boxObjects, commits)
	if err != nil {
		return err
	}
	for _, commit := range slices.Sorted(maps.Keys(refused)) {
		b.noteOnce("the sandbox's commit %.12s, which it had dropped or destroyed, cannot be kept: %v", commit, refused[commit])
	}
	commits = slices.DeleteFunc(slices.Clone(commits), func(commit string) bool { return refused[commit] != nil })
	out, err := b.run(ctx, commits, `git rev-list --parents --stdin --not --all --`)
	if err != nil {
		return err
	}
	var updates []update
	isParent := map[string]bool{}
	lines := strings.Split(strings.TrimSpace(out), "\n")
	for _, line := range lines {
		for i, hash := range strings.Fields(line) {
			isParent[hash] = isParent[hash] || i > 0
		}
	}
	for _, commit := range slices.Sorted(maps.Keys(isParent)) {
		if !isParent[commit] {
			_, retired := b.retire(commit)
			updates = append(updates, retired...)
		}
	}
	if err := b.write(ctx, updates, "", nil); err != nil || len(updates) == 0 {
		return err
	}
	b.note("agentbox kept %s that the sandbox had amended or left on no branch; see `git for-each-ref %s`",
		plural.Count(len(updates), "commit"), shellWord(b.keptRef("commits")))
	return nil
}

// unsaved returns the tips, other than of branches and tags, that only the private folder has,
// by the name to keep each under. They are kept while the sandbox runs: else the user's gc could
// take their history from under them, and the sandbox could destroy them.
func (p *pass) unsaved() map[string]string {
	tips := map[string]string{}
	for _, stash := range p.stashes() {
		tips["stash/"+stash[:12]] = stash
	}
	for _, dir := range p.private.worktrees() {
		head := readHead(p.private, dir)
		if branch := branchOf(head); p.inside.refs[branch] == p.Refs[branch] && p.user.refs[branch] != p.Refs[branch] {
			head = p.inside.refs[branch] // the user has moved it, and it cannot follow
		}
		if p.isHash(head) && (p.stopped || !isRebasing(p.private, dir)) && !p.userHasBranchAt(head) {
			tips[dir] = head
		}
	}
	if p.stopped {
		if head := p.inside.refs["HEAD"]; p.inside.rebasing && p.isHash(head) && head != p.Refs["HEAD"] {
			tips["rebase"] = head
		}
		for name, value := range p.inside.refs {
			if p.isHash(value) && value != p.Refs[name] && !hasAnyPrefix(name, "HEAD", "refs/heads/", "refs/tags/", "refs/remotes/", "refs/prefetch/", keptRefs) {
				tips["other/"+strings.TrimPrefix(name, "refs/")] = value
			}
		}
	}
	maps.DeleteFunc(tips, func(name, tip string) bool { return p.Saved[name] == tip || p.Refused[tip] != "" })
	return tips
}

func (p *pass) userHasBranchAt(commit string) bool {
	for name, value := range p.user.refs {
		if value == commit && isBranch(name) {
			return true
		}
	}
	return false
}

// stashes returns the sandbox's, with those that a merge or rebase has put aside.
func (p *pass) stashes() []string {
	stashes := []string{strings.TrimSpace(p.private.text("refs/stash"))}
	for _, logged := range readReflog(p.private, "logs/refs/stash") {
		stashes = append(stashes, logged.commit)
	}
	for _, dir := range append(p.private.worktrees(), ".") {
		for _, name := range []string{"MERGE_AUTOSTASH", "rebase-merge/autostash", "rebase-apply/autostash"} {
			if stash := p.private.text(path.Join(dir, name)); stash != p.own.text(name) {
				stashes = append(stashes, strings.TrimSpace(stash))
			}
		}
	}
	stashes = slices.DeleteFunc(stashes, func(stash string) bool { return !p.isHash(stash) })
	slices.Sort(stashes)
	return slices.Compact(stashes)
}

type reflogEntry struct{ commit, message string }

func readReflog(f folder, name string) (entries []reflogEntry) {
	for line := range strings.Lines(f.text(name)) {
		about, message, _ := strings.Cut(line, "\t")
		if fields := strings.Fields(about); len(fields) >= 2 {
			entries = append(entries, reflogEntry{fields[1], message})
		}
	}
	return entries
}

// noteSaved says where the stashes and other tips are, which were kept in silence.
func (p *pass) noteSaved() {
	for _, name := range slices.Sorted(maps.Keys(p.Saved)) {
		ref := p.keptRef(name)
		switch kind, _, _ := strings.Cut(name, "/"); {
		case p.user.refs[ref] != p.Saved[name]:
		case kind == "stash":
			p.noteOnce("the sandbox left a stash, which may hold your uncommitted work; to take it, run `git stash apply %s`", shellWord(ref))
		case kind == "worktrees":
			p.noteOnce("the last commit of a worktree of the sandbox's is kept as %s", ref)
		case kind == "rebase":
			p.noteOnce("the sandbox left a rebase half done; what it had so far is kept as %s", ref)
		case kind == "other":
			p.noteOnce("the sandbox's refs/%s is kept as %s", strings.TrimPrefix(name, "other/"), ref)
		}
	}
}

// shellWord quotes a word, which the sandbox may have chosen, for a command that the user may paste.
func shellWord(word string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"
	if strings.Trim(word, plain) == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
