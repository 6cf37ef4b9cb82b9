package livegit

import "testing"

func TestTheUserIsToldWhatTheirGitDoesNotKnowOf(t *testing.T) {
	r := start(t, "git switch -qc other; commit a; git switch -q main; commit c; commit a; git worktree add -q ../second")
	r.inside("git worktree add -q trees/x; git worktree add -q trees/gone; rm -r trees/gone; git merge other || true")
	r.finish("left a merge of "+r.user("git rev-parse --short=12 other")+" half done", r.top+"/trees/x only in the sandbox")

	r.boot()
	r.inside("git merge --abort; git switch -q second; commit d")
	r.finish("another worktree", "ended on its branch second")
}

func TestTakingASubmoduleThatTheSandboxAddedLeavesGitWorking(t *testing.T) {
	r := start(t, "")
	r.inside("init /tmp/lib; (cd /tmp/lib; commit l); git -c protocol.file.allow=always submodule -q add /tmp/lib 'a lib'; git commit -qm lib")
	r.obey(r.sync("adds the repository")[0])
	r.equal(r.user("git status --porcelain; git log -1 --format=%s"), "?? \"a lib.sandbox/\"\nlib")
}

func TestFollowingTheSandboxToABranchWithASubmoduleLeavesGitWorking(t *testing.T) {
	r := start(t, "git switch -qc linked; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),lib; git commit -qm lib; git switch -q main")
	r.inside("git switch -q linked")
	notes := r.sync("your HEAD did not follow")
	r.inside("echo 'gitdir: ../.git/modules/lib' >lib/.git")
	r.obey(notes[0])
	r.equal(r.user("git status -sb"), "## linked")
}

func TestAWriteThatGitRefusesIsToldWithItsCause(t *testing.T) {
	r := start(t, "rm .git/logs/refs/heads/main; mkdir .git/logs/refs/heads/main; touch .git/logs/refs/heads/main/file")
	r.inside("commit c")
	r.sync("logs/refs/heads/main")
}
