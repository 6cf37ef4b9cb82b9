package checkpoint

import (
	"os"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/testenv"
)

func (r *rig) git() string {
	return r.sh("git status --porcelain --branch; git for-each-ref refs/heads; git ls-files -st; git fsck --no-dangling; find .git -name '*.lock' -o -name '*agentbox-undo*'")
}

const committing = "git add -A; git commit -qm work; git branch -qD old/one; git checkout -qb old; echo more >a; git commit -qam more"

func TestBranchesHeadAndTheIndexAreUndone(t *testing.T) {
	for _, script := range []string{committing, "git reset -q", "git checkout -q --detach; git commit -qm detached"} {
		r := newRepo(t, "git branch old/one; echo staged >a; git add a; echo unstaged >a; echo d >d; git add -N d")
		git, tree := r.git(), r.tree()
		r.session(script)
		gitAfter, tip := r.git(), r.sh("git rev-parse HEAD")
		r.session("touch b; git status")
		r.undo("")
		same(t, r.git(), git)
		if same(t, r.tree(), tree); r.sh("git for-each-ref --contains "+tip) == "" {
			t.Error("no ref has the session's commit")
		}
		r.undo("")
		same(t, r.git(), gitAfter)
	}
}

func TestTheFirstCommitIsUndone(t *testing.T) {
	r := newRepo(t, "rm -rf .git; git init -qb main")
	git := r.sh("git status --porcelain --branch")
	r.session("git add .; git commit -qm first")
	r.undo("")
	same(t, r.sh("git status --porcelain --branch"), git)
}

func TestWhatTheUserHasCommittedOrStagedSinceStays(t *testing.T) {
	r := newRepo(t, "")
	r.session("echo new >a; git commit -qam work")
	r.sh("echo mine >b; git commit -qam mine")
	for _, to := range []string{r.history()[0].ID, ""} {
		plan := r.planned(to)
		mentions(t, plan.Notes, "main stays where it is")
		same(t, len(plan.Refs)+len(plan.Indexes), 0)
	}
	r.undo("")
	same(t, r.sh("git log --format=%s; git status --porcelain"), "mine\nwork\nfirst\n M a")

	r.session("echo newer >a; git commit -qam again")
	r.sh("echo staged >e; git add e; git rm -q c")
	r.undo("")
	same(t, r.sh("git log -1 --format=%s; git status --porcelain"), "mine\n M a\nD  c\nA  e")
}

func TestABranchOfAnotherWorktreeStays(t *testing.T) {
	r := newRepo(t, "git worktree add -qb side ../side")
	r.session("echo new >a; cd ../side; git commit -q --allow-empty -m mine")
	mentions(t, r.undo("").Notes, "another worktree")
	same(t, r.sh("git log -1 --format=%s side"), "mine")
}

func TestIfGitFailsNothingIsUndone(t *testing.T) {
	for meanwhile, cause := range map[string]string{
		": >.git/index.lock": "another git", "git rm -q --cached c": "the index has changed",
		"git update-ref refs/heads/main $(git commit-tree -p main -m mine main^{tree})": "main has changed",
	} {
		r := newRepo(t, "")
		r.session("echo new >a; git commit -qam work")
		plan, want := r.planned(""), ""
		lower(t, &filetree.Interrupt, func() {
			if want == "" {
				r.sh(meanwhile)
				want = r.git()
			}
		})
		if _, err := r.Undo(t.Context(), plan, ""); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v", meanwhile, err)
		}
		filetree.Interrupt = func() {}
		same(t, r.git()+r.sh("cat a; git for-each-ref refs/agentbox"), want+"new")
	}
}

func TestACrashWhileGitIsChangedLeavesAllOrNothing(t *testing.T) {
	r := newRepo(t, "git branch old/one; echo staged >a")
	before := r.git()
	r.session(committing)
	after, plan := r.git(), r.planned("")
	n := 4
	for ; r.git() == after; n++ {
		crashAt(n, func() { _, err := r.Undo(t.Context(), plan, ""); must(t, err) })
		r.session("")
	}
	if same(t, r.git(), before); n < 10 {
		t.Errorf("it was done after %d steps", n)
	}
}

func TestAGitFolderThatTheSandboxMadeIsNotRestoredArmed(t *testing.T) {
	testenv.Need(t, "git")
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	r := newRig(t, "")
	ran := r.dir + "/../ran"
	r.session(`for name in plain armed; do git init -q $name; echo a >$name/a; git -C $name add a; git -C $name commit -qm first; done
		git -C armed config core.fsmonitor 'touch ` + ran + `'; printf '#!/bin/sh\ntouch ` + ran + `' >armed/.git/hooks/pre-commit; chmod +x armed/.git/hooks/pre-commit
		ln -s ` + ran + ` armed/.git/COMMIT_EDITMSG -f; mkdir pointer; echo 'gitdir: ../armed/.git' >pointer/.git; cp -r armed/.git bare`)
	r.session("rm -rf plain armed pointer bare/HEAD")
	mentions(t, r.undo("").Notes, "armed/.git/hooks/pre-commit")
	same(t, r.sh(`git -C plain status --porcelain; git -C plain config core.bare; git -C armed status --porcelain; git -C armed commit -q --allow-empty -m second
		ls -A pointer; ls bare | grep config; grep -c fsmonitor armed/.git/config.disarmed~undone`), "false\n.git.disarmed~undone\nconfig.disarmed~undone\n1")
	if _, err := os.Stat(ran); err == nil {
		t.Error("git ran what the sandbox wrote")
	}
}
