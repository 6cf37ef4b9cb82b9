package livegit

import (
	"path/filepath"
	"testing"

	"github.com/agentbox/agentbox"
)

func TestGitWorksInEveryLayoutAndTheUsersFolderIsNotSeen(t *testing.T) {
	for name, layout := range map[string]struct{ script, top string }{
		"linked worktree":     {"git worktree add -q ../linked", "linked"},
		"separate git folder": {"git init -q --separate-git-dir ../separate", "repo"},
		"git folder inside":   {"git init -q --separate-git-dir .store; echo .store >.store/info/exclude", "repo"},
		"borrowed objects":    {"git clone -qs . ../middle; git clone -qs ../middle ../last; init ../last", "last"},
		"shallow":             {"commit c; git clone -q --depth 1 file://$PWD ../shallow; init ../shallow", "shallow"},
		"partial":             {"commit a; git config uploadpack.allowFilter true; git clone -q --filter=blob:none file://$PWD ../partial; init ../partial", "partial"},
		"sha256, no commit":   {"init --object-format=sha256 ../new", "new"},
		"split index":         {"git config core.splitIndex true; git update-index --split-index --index-version 4; commit a d", "repo"},
		"sparse index":        {"commit far/c; git sparse-checkout set --sparse-index sub", "repo"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRepository(t, layout.script)
			r.top = filepath.Join(r.root, layout.top)
			r.user("git config x.token hunter2")
			r.boot()
			r.equal(r.inside("git status --porcelain; grep -rs hunter2 "+r.root+" /mnt || true; git config x.own 1; commit a sub/new"), "")
			r.sync()
			r.inStep("")
			r.user("commit sub/mine")
			r.sync()
			r.inside("git gc -q; git fsck --no-dangling")
			r.inStep("")
			r.finish()
			r.user("git fsck")
		})
	}
}

func TestInASubfolderTheRestIsNeitherDeletedNorChanged(t *testing.T) {
	t.Parallel()
	r := newRepository(t, "echo '*.log' >.gitignore; git add .; commit .gitignore 'sub/deep [1]/c' far/d; git switch -qc other; commit a; git switch -q main")
	r.user("printf '.gitignore\n*.tmp\n/deep*/built/\n!keep.tmp\n' >sub/.gitignore")
	r.top += "/sub/deep [1]"
	r.boot()
	r.equal(r.inside("mkdir built; touch x.log x.tmp built/x; echo >>c; git add -A; git stash -q; git stash pop -q; git commit -qam c; git reset -q --hard; git status --porcelain; ls -A ../.."), ".git\nsub")
	r.sync()
	r.inStep("")
	r.user("commit ../../far/e c")
	r.sync()
	r.inStep("")
	r.inside("git switch -q other")
	r.sync(`changes "a", which is outside`)
	r.inside("git switch -q main; git update-index --force-remove ../../a; git commit -qm gone")
	r.sync(`changes "a", which is outside`)
	r.equal(r.user("git status --porcelain -b"), "## main")
}

func TestASubmoduleHasItsOwnPrivateFolder(t *testing.T) {
	t.Parallel()
	r := newRepository(t, "git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib; git commit -qm lib; init lib")
	r.boot()
	lib := &rig{T: t, top: r.top + "/lib", pool: r.pool}
	lib.source.Repo, lib.source.Config = lib.find()
	var err error
	lib.repo, err = Open(t.Context(), r.pool, filepath.Join(r.home, "lib"), lib.source)
	r.must(err)
	r.boot(lib.repo.Mounts()...)
	r.inside("git submodule -q update; (cd lib; commit c); git commit -qam newer")
	lib.sync()
	r.sync()
	r.inStep("")
	r.equal(r.user("git submodule status"), r.inside("git submodule status"))

	r.inside("git clone -q . /tmp/more; git -c protocol.file.allow=always submodule -q add /tmp/more; init more; cd more; commit d")
	if _, err := r.tryFinish(); err == nil {
		t.Error("Finish overlooked the commit in a submodule that only the sandbox has")
	}
}

func TestTheUsersHooksRunInsideAndTheSandboxsDoNotComeOut(t *testing.T) {
	t.Parallel()
	r := newRepository(t, `hook() { printf '#!/bin/sh\n%s\n' "$2" >$1; chmod +x $1; }
		hook .git/hooks/pre-commit 'echo copied'; hook script 'echo linked'; ln -s ../../script .git/hooks/commit-msg
		hook ../private 'echo private'; ln -s ../../../private .git/hooks/prepare-commit-msg
		hook .git/hooks/post-commit 'command -v git-lfs >/dev/null 2>&1 || exit 2
git lfs post-commit "$@"'
		mkdir tools; hook tools/pre-commit 'echo in the tree'`)
	r.boot()
	r.equal(r.inside("commit c; ls .git/hooks; echo 'echo evil' >>.git/hooks/pre-commit"), "copied\nlinked\ncommit-msg\npre-commit")
	r.sync()
	r.equal(r.user("tail -1 .git/hooks/pre-commit; git config core.hooksPath tools"), "echo copied")
	r.sync()
	r.equal(r.inside("commit d"), "in the tree")
}

func TestAHiddenFileIsUnchangedOnlyWhileItIsHidden(t *testing.T) {
	t.Parallel()
	r := newRepository(t, ": >../blank; echo edited >>a")
	r.source.Hidden = []string{r.top + "/a"}
	r.boot(agentbox.Mount{Source: r.root + "/blank", Target: r.top + "/a"})
	r.equal(r.inside("git add -A; git stash -q; git reset -q --hard; git status --porcelain"), "")
	r.source.Hidden = nil
	r.boot()
	r.inStep(" M a")
}
