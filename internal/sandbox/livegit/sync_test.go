package livegit

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestWorkInsideReachesTheUser(t *testing.T) {
	r := start(t, "")
	r.inside("commit a new; git rm -q sub/b; git commit -qm gone; git tag -am one v1")
	r.sync()
	r.inStep("")
	r.equal(r.user("git reflog -1 --format=%gs main"), "agentbox: from the sandbox box")

	r.inside("git switch -qc topic; commit c")
	r.user("echo mine >mine; git add mine; echo more >>a; git add a")
	r.inside("git commit -qm a a; echo again >>a; git commit -qm a a")
	r.sync()
	r.inStep("MM a\nA  mine") // what the user staged meanwhile is still there

	r.user("git reset -q")
	r.sync()
	r.inside("git switch -q --detach main; commit d")
	r.sync()
	r.inStep("?? mine")
	detached := r.user("git rev-parse HEAD")
	r.inside("git switch -q main")
	r.sync("detached HEAD")
	r.inStep("?? mine")
	r.equal(r.user("git for-each-ref --format='%(objectname)' refs/agentbox"), detached)
	r.finish()
}

func TestTheUsersWorkAppearsInsideWithoutASandbox(t *testing.T) {
	r := start(t, "git branch old; git branch a; git clone -q . ../origin; git remote add origin ../origin")
	r.pool = nil // any use of it panics
	for _, script := range []string{
		"commit a new", "git switch -qc topic; commit c", "git branch -D old a; git branch a/b; git tag v1",
		"git fetch -q", "git reset -q --hard HEAD~", "git switch -q --detach", "git switch -q main; git gc -q --prune=now", ":",
	} {
		config := r.user("cat .git/config")
		r.user(script)
		// Git rewrites its config to delete a branch, and that is asked about but changes nothing.
		r.equal(r.user("cat .git/config"), config)
		r.sync()
		const refs = "git rev-parse --symbolic-full-name HEAD; git for-each-ref"
		r.equal(r.inside(refs), r.user(refs))
		r.equal(r.inside("git status --porcelain"), "")
	}
	r.inside("echo own >own; git add own")
	r.user("git mv a sub/a; git rm -q new; mkdir new; echo >new/file; git add new")
	r.sync()
	r.equal(r.inside("git fsck --no-dangling; git status --porcelain --no-renames"), "D  a\nD  new\nA  new/file\nA  own\nA  sub/a")
}

func TestWhatTheUserCommitsIsNotRevertedThoughTheSandboxHadUnstagedIt(t *testing.T) {
	r := start(t, "echo >theirs; git add theirs")
	r.inside("git reset -q; echo >own; git add own")
	r.user("git commit -qm theirs")
	r.sync()
	r.equal(r.inside("git status --porcelain"), "A  own")
}

func TestTheSandboxsOwnWorkNeverLocksItsIndexOrHead(t *testing.T) {
	r := start(t, "")
	r.inside("commit c")
	r.sync()
	r.inside("commit d; git reset -q HEAD~2; git add .; git commit -qm both; touch -d 2000-01-01 .git/HEAD.lock")
	r.sync("rewrote commits of its own")
	r.equal(r.inside("git for-each-ref"), r.user("git for-each-ref"))
}

func TestWhenBothMoveTheUsersBranchStays(t *testing.T) {
	r := start(t, "")
	r.inside("commit theirs")
	mine := r.user("commit mine; git rev-parse HEAD")
	notes := r.sync("leaves your uncommitted work in the stash")
	r.inside("commit more")
	r.sync()
	r.equal(r.user("git rev-parse main refs/agentbox/box/heads/main"), mine+"\n"+r.inside("git rev-parse HEAD"))
	r.obey(notes[0])
	r.sync()
	r.inStep("")
	r.equal(r.inside("git ls-files"), "a\nmine\nmore\nsub/b\ntheirs")

	// A commit on top of what the user has just taken back would undo that.
	r.user("commit regret")
	r.sync()
	r.user("git reset -q --hard HEAD~")
	r.inside("commit later")
	r.sync("you have changed yours too")
}

func TestTheSandboxMayRewriteOnlyItsOwnCommits(t *testing.T) {
	r := start(t, "commit second; git branch stays; git tag v1")
	users := r.user("git rev-parse HEAD")
	first := r.inside("commit c; git rev-parse HEAD")
	r.sync()
	r.inside("git rm -q c; git commit -q --allow-empty --amend -m better")
	r.sync("rewrote commits of its own")
	r.inStep("")
	r.equal(r.user("git for-each-ref --format='%(objectname)' refs/agentbox"), first)

	r.inside("git switch -qc temp; commit d")
	r.sync()
	r.inside("git switch -q main; git merge -q temp; git branch -qd temp")
	r.sync()
	r.inStep("")

	before := r.user("git for-each-ref refs/heads refs/tags")
	r.inside("git reset -q --hard " + users + "~; git branch -qD stays; git tag -f v1")
	notes := r.sync("rewrites your history", "rewrites your history", "deleted the branch stays")
	r.sync()
	r.equal(r.user("git for-each-ref refs/heads refs/tags"), before)
	for _, note := range notes {
		r.obey(note)
	}
	r.sync()
	r.inStep("")
}

func TestALaterBootStartsFromTheUsersVersionAndKeepsItsOwnSettings(t *testing.T) {
	r := start(t, "printf '#!/bin/sh\necho old hook' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit")
	r.inside("commit c; git config alias.own status; echo own >.git/hooks/own; echo >staged; git add staged; touch .git/index.lock")
	r.finish()
	r.user("git config user.name Renamed; git remote add far https://token@example.com/r; sed -i s/old/new/ .git/hooks/pre-commit")
	r.boot()
	r.equal(r.inside("git own --porcelain; cat .git/hooks/own; git config user.name; git remote get-url far; git commit -q --amend -m other"),
		"A  staged\nown\nRenamed\nhttps://example.com/r\nnew hook")
	r.finish("rewrites your history") // the commit is from another boot
	r.boot()
	r.sync("starts from your branch main")
	r.inStep("?? staged")
	r.equal(r.inside("git log -1 --format=%s refs/agentbox/box/heads/main"), "other")
}

func TestCommitsThatCouldHarmTheUserAreHeldBack(t *testing.T) {
	t.Parallel()
	r := newRepository(t, "commit .husky/pre-commit secret; git switch -qc linked; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),lib; git commit -qm lib; git switch -q main")
	r.source.Protected, r.source.Hidden = []string{r.top + "/.husky"}, []string{r.top + "/secret", r.top + "/not [yet]"}
	r.boot()
	const state = "git rev-parse --symbolic-full-name HEAD; git for-each-ref refs/heads refs/tags; git ls-files --stage"
	before := r.user(state)
	r.equal(r.inside(": >secret; : >'not [yet]'; git status --porcelain"), "")
	r.inside(`git switch -qc hook; commit .husky/pre-commit; git revert --no-edit HEAD; git switch -q main
		git switch -qc hidden; git add -f 'not [yet]'; git commit -qm hidden; git switch -q main
		git switch -qc 'x;$(y)'; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),new
		printf '[submodule "new"]\npath = new\nignore = all\n' >.gitmodules; git add .gitmodules; git commit -qm link; git switch -q main
		git branch linked2 linked; git branch -qD linked; git branch linked/sub; git tag main`)
	notes := r.sync(`"not [yet]", which is protected or hidden`, `".husky/pre-commit", which is protected`, "in the way", `adds the repository "new"`, "take its name", "deleted")
	r.user("git branch -D linked2")
	r.equal(r.user(state), before)
	r.sync()
	r.obey(notes[3])
	r.user(`git branch -D 'x;$(y)'`)

	// The user's own commit has the gitlink, but the sandbox has the folder.
	r.inside("git tag -d main; git switch -q --detach " + r.user("git rev-parse linked"))
	r.sync(`adds the repository "lib"`)
	r.equal(r.user(state), before)
}

func TestTheCommitsBeforeOneThatIsHeldBackGoIn(t *testing.T) {
	t.Parallel()
	r := newRepository(t, "")
	r.source.Protected = []string{r.top + "/hooks"}
	r.boot()
	r.inside("git switch -qc topic; commit c; commit d; commit hooks/e; commit f")
	r.sync("is protected")
	r.sync()
	r.equal(r.user("git status -sb; git log --format=%s -2; git log --format=%s -1 refs/agentbox/box/heads/topic"), "## topic\n?? f\n?? hooks/\nd\nc\nf")
}

func TestARefusedCommitStaysInsideAndFailsFinish(t *testing.T) {
	r := start(t, "")
	before := r.user("git rev-parse HEAD")
	r.inside(`git branch good; tree=$(printf '100644 blob %s\t.git\n' $(git rev-parse HEAD:a) | git mktree)
		git update-ref refs/heads/main $(git commit-tree -p HEAD -m bad $tree)`)
	r.sync("stays in the sandbox")
	r.sync()
	r.equal(r.user("git rev-parse main good; git fsck --strict"), before+"\n"+before)
	if _, err := r.tryFinish(); err == nil || !strings.Contains(err.Error(), "only the sandbox has") {
		t.Fatalf("Finish: %v", err)
	}
	r.boot()
	r.inside("git reset -q " + before)
	r.finish()
}

func TestNothingMovesUnderAUserWhoIsAtWork(t *testing.T) {
	r := start(t, "git switch -qc other; commit a; git switch -q main; commit c; commit a; git worktree add -q ../second")
	before := r.user("git rev-parse main second")
	r.inside("git switch -q second; commit d")
	r.sync("another worktree")
	r.inside("git switch -q main")

	r.user("git merge other || true")
	r.sync()
	r.equal(r.inside("git status --porcelain; git rev-parse MERGE_HEAD"), "UU a\n"+r.user("git rev-parse other"))
	r.user("git merge --abort")
	r.sync()
	r.equal(r.inside("git status --porcelain; ls .git/MERGE_HEAD 2>/dev/null || true"), "")

	r.user("git merge other || true")
	r.sync()
	r.inside("echo both >a; git commit -qam merged")
	notes := r.sync("middle of a merge")
	r.equal(r.user("git rev-parse main second; git status --porcelain"), before+"\nUU a")
	r.obey(notes[0])
	r.sync()

	before = r.user("touch -d 2000-01-01 .git/index.lock; git rev-parse main")
	r.inside("commit e")
	r.sync("git was at work")
	r.equal(r.user("git rev-parse main; rm .git/index.lock"), before)
	r.sync()
	r.equal(r.user("git status --porcelain; git log -1 --format=%s"), "e")

	r.inside("touch -d 2000-01-01 .git/index.lock")
	r.user("commit f")
	r.sync()
	r.equal(r.inside("git log -1 --format=%s; rm .git/index.lock"), "e")
	r.sync()
	r.equal(r.inside("git status --porcelain; git log -1 --format=%s"), "f")
}

func TestTheStepsOfARebaseStayInside(t *testing.T) {
	r := start(t, "git switch -qc other; commit a; git switch -q main")
	r.inside("commit c; commit a d")
	r.sync()
	const head = "git rev-parse --symbolic-full-name HEAD; git rev-parse HEAD; git ls-files --stage"
	before := r.user(head)
	r.inside("git rebase other || true")
	r.sync()
	r.equal(r.user(head), before)
	r.inside("echo both >a; git add a; GIT_EDITOR=true git rebase --continue")
	r.sync("rewrote commits of its own")
	r.inStep("")
}

func TestTheUsersRebaseShowsInsideAndIsTheirsToFinish(t *testing.T) {
	r := start(t, "git switch -qc other; commit a; git switch -q main; commit c; commit a")
	const resolve = "echo both >a; git add a; GIT_EDITOR=true git rebase --continue"
	r.user("git tag before; git rebase other || true")
	r.sync()
	r.inStep("UU a")
	r.user(resolve)
	r.sync()
	r.inStep("")

	r.user("git reset -q --hard before; git rebase other || true")
	r.sync()
	r.inside(resolve)
	notes := r.sync("middle of a merge or rebase")
	r.equal(r.user("git rev-parse main"), r.user("git rev-parse before"))
	r.obey(notes[0])
	r.sync()
	r.inStep("")
}

func TestWhatTheUserHasPushedIsNotRewritten(t *testing.T) {
	r := start(t, "git clone -q --bare . ../origin; git remote add origin ../origin")
	r.inside("commit c")
	r.sync()
	r.user("git push -q origin main")
	r.inside("git commit -q --amend -m other")
	r.sync("rewrites your history")
}

func TestPushingSetsTheUpstreamAndNoOtherSetting(t *testing.T) {
	r := start(t, "git remote add origin /tmp/origin.git")
	before := r.user("git config --local --list")
	r.inside(`git init -q --bare /tmp/origin.git; git init -q --bare /tmp/own.git; git remote add own /tmp/own.git; git config core.pager evil
		git switch -qc elsewhere; git push -qu own elsewhere; git switch -q main; commit d; git push -qu origin main
		git switch -qc renamed; git push -qu origin renamed:main
		git switch -qc topic; commit c`)
	r.sync()
	r.inside("git push -qu origin topic")
	r.sync()
	r.equal(r.user("git config --local --list"), before+"\nbranch.topic.remote=origin\nbranch.topic.merge=refs/heads/topic")
	r.equal(r.user("git status -sb; git for-each-ref --format='%(refname)' refs/remotes"), "## topic...origin/topic\nrefs/remotes/origin/topic")
	r.pool = nil
	r.sync()
}

func TestADestroyedGitFolderIsRebuilt(t *testing.T) {
	r := start(t, "git branch other; echo kept >>a; git stash -q; echo work >>a")
	r.inside("git switch -qc topic; commit c; git stash -q")
	r.sync()
	before := r.user("git for-each-ref")
	r.inside("rm -rf .git || true")
	r.sync("left a stash", "destroyed its own .git")
	r.equal(r.user("git for-each-ref"), before)
	r.inStep("")

	r.inside("rm -rf .git || true; init .; git add .; git commit -qm anew")
	r.sync("kept 1 commit", "destroyed its own .git")
	r.inStep("")
	r.finish()
	r.equal(r.user("git log --format=%s --glob=refs/agentbox/box/commits; git stash apply -q $(git for-each-ref --format='%(refname)' refs/agentbox/box/stash); tail -1 a"), "anew\nwork")
}

func TestAGitFolderThatIsDestroyedDuringASyncTakesNoBranchAlong(t *testing.T) {
	r := start(t, "")
	r.inside("git branch own")
	r.sync()
	p, err := begin(t.Context(), r.pool, r.repo.dir, nil)
	r.must(err)
	r.inside("rm .git/refs/heads/own")
	r.must(p.look())
	r.inside("rm -rf .git || true")
	err = p.export(t.Context())
	p.end()
	if !errors.Is(err, errDestroyed) {
		t.Errorf("export: %v", err)
	}
	r.sync("destroyed its own .git")
	r.equal(r.inside("git branch --list own"), "  own")
}

func TestLinksAndPipesInThePrivateFolderLeadNowhere(t *testing.T) {
	r := start(t, "mkdir ../outside; echo safe >../outside/file")
	outside := filepath.Join(r.root, "outside")
	r.inside(`cd .git; rm -rf index logs refs/tags; mkfifo index shallow MERGE_MSG; ln -s "` + outside + `" logs; ln -s "` + outside + `" refs/tags
		ln -s "` + outside + `/file" agentbox.draft; ln -s "` + outside + `/file" agentbox.locks; mkdir -p worktrees/w; mkfifo worktrees/w/HEAD worktrees/w/index`)
	r.user("commit c; git tag file")
	r.sync()
	r.finish()
	r.equal(r.user("ls ../outside; cat ../outside/file"), "file\nsafe")
}

func TestFinishHandsOverWhatOnlyTheSandboxHas(t *testing.T) {
	r := start(t, "echo uncommitted >>a")
	r.inside("git stash -q; echo popped >>a; git stash -q")
	r.sync()
	r.inside(`git stash pop -q; git checkout -q a
		git switch -q --detach; commit lost; git switch -q main
		git worktree add -q --detach /tmp/w; git worktree add -q -b side /tmp/side
		echo staged >sub/b; echo same >c; git add sub/b c; echo later >sub/b; git notes add -m remark
		cd /tmp/side; commit side; cd /tmp/w; commit worktree; echo there >e; git add e`)
	notes := r.finish("kept 1 commit", "staged content of 1 file", "staged content of 1 file", "refs/notes/commits", "left a stash", "a worktree",
		"/tmp/side outside your folder", "/tmp/w outside your folder")
	r.finish()
	r.must(os.RemoveAll(r.repo.dir))
	r.user("git gc -q --prune=now; git fsck")
	r.obey(notes[4])
	r.equal(r.user("tail -1 a; git log -1 --format=%s side"), "uncommitted\nside")
	kept := r.user("git log -p --glob=refs/agentbox")
	for _, line := range []string{"+lost ", "+worktree ", "+staged\n", "+there", "+remark"} {
		if !strings.Contains(kept, line) {
			t.Errorf("%q is lost", line)
		}
	}
	if strings.Contains(kept, "popped") {
		t.Error("a stash that was applied is still kept")
	}
}

func TestTheUsersGCDoesNotBreakTheSandbox(t *testing.T) {
	r := start(t, "git switch -qc doomed; commit c; git switch -qc doomed2 main; commit d; git switch -q doomed")
	r.inside("echo more >>c; git stash -q; git switch -q main; git worktree add -q /tmp/w doomed2")
	r.sync()
	r.user("git branch -qD doomed doomed2")
	r.sync()
	r.user("git reflog expire --expire=now --all; git gc -q --prune=now")
	r.equal(r.inside("git gc -q; git stash show --name-only; git -C /tmp/w show --format= --name-only"), "c\nd")
}

func TestAReadOnlyFolderFollowsTheUser(t *testing.T) {
	t.Parallel()
	r := newRepository(t, "")
	r.source.ReadOnly = true
	r.boot()
	r.user("commit c")
	r.sync()
	r.inStep("")
	r.inside("! git branch new")
}

func TestTheUsersHeadDoesNotFollowToWhereAHiddenFileIsTracked(t *testing.T) {
	t.Parallel()
	r := newRepository(t, "git switch -qc old; commit .env; git switch -q main; echo secret >.env; echo .env >>.git/info/exclude")
	r.source.Hidden = []string{r.top + "/.env"}
	r.boot()
	r.inside("git symbolic-ref HEAD refs/heads/old")
	r.sync(`tracks ".env"`)
	r.inside("git symbolic-ref HEAD refs/heads/main; git update-ref HEAD old")
	r.sync(`tracks ".env"`)
	r.equal(r.user("git status -sb; git ls-files .env"), "## main")
}
