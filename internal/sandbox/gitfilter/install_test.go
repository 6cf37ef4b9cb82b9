package gitfilter_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/sandbox/gitfilter"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
	"github.com/agentbox/agentbox/internal/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newSource returns a repository whose files *.s are stored in ROT13, and a git folder
// that has its history and none of its settings.
func newSource(t *testing.T, setUp string) (s gitfilter.Source, private string) {
	testenv.Need(t, "git")
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	dir := must(filepath.EvalSymlinks(t.TempDir()))
	cmd := exec.Command("bash", "-euc", `git init -qb main user; cd user; git config user.name a; git config user.email a@example.com
		cp .git/config ../config; git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'
		echo '*.s filter=rot' >.gitattributes; echo 1 >file
		`+setUp+`
		git add .; git commit -qm first; cp -a .git ../private; mv ../config ../private`)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	s.Repo = must(gitrepo.At(dir + "/user"))
	s.Config = must(gitrepo.ReadConfig(t.Context(), s.Repo))
	return s, dir + "/private"
}

func install(t *testing.T, s gitfilter.Source, private string) []agentbox.Mount {
	t.Helper()
	mounts, _, err := gitfilter.Install(t.Context(), s, private)
	if err != nil {
		t.Fatal(err)
	}
	return mounts
}

// inside runs a script in a sandbox that has the working tree and the private folder.
func inside(t *testing.T, s gitfilter.Source, private, script string) {
	t.Helper()
	mounts := append(install(t, s, private),
		agentbox.Mount{Source: s.Repo.Top, Target: "/mnt/w", Access: agentbox.ReadWrite},
		agentbox.Mount{Source: private, Target: "/mnt/w/.git", Access: agentbox.ReadWrite})
	lease := testenv.Acquire(t, nil, agentbox.Request{Dir: "/mnt/w", Mounts: mounts})
	testenv.Sh(t, lease.Runner(), `exec bash -xeuc "$1"`, `is() { [ "$1" = "$2" ]; }; fails() { ! "$@" 2>/tmp/said; }
		`+script)
}

func TestAFileWhoseFilterCannotRunKeepsItsBlobOrIsRefused(t *testing.T) {
	s, private := newSource(t, `echo secret >a.s; echo odd >$'*["\\ \xff\n.s'`)
	inside(t, s, private, `
		touch ./*.s; is "$(git status --short)" ""; git add -A; is "$(git diff --cached)" ""
		rm a.s; git checkout -q .; is "$(cat a.s)" secret
		git mv a.s b.s; touch b.s; git add -A; is "$(git cat-file blob :b.s)" frperg; git reset -q --hard

		echo edited >a.s; echo 2 >file
		is "$(git status --short a.s)" " M a.s"; git diff >/dev/null
		for command in 'add -A' 'commit -am x' 'commit -m x a.s' stash; do fails git $command; grep -q 'runs only outside' /tmp/said; done
		eval "$(sed -n 's/^To add all else: //p' /tmp/said)"; git commit -qm rest
		is "$(git show --format= --name-only)" file; is "$(cat a.s)" edited
		git reset -q --hard; is "$(cat a.s)" secret
		echo new >c.s; fails git add c.s; rm c.s

		rm .gitattributes; touch ./*.s; git add -A; is "$(git diff --cached --name-only)" .gitattributes
		echo edited >a.s; fails git add -A
		git cat-file --batch-all-objects --batch | fails grep -aE 'secret|edited|odd|agentbox'`)
}

func TestTheUsersUncommittedEditIsAChange(t *testing.T) {
	s, private := newSource(t, `echo secret >a.s; touch -d @1 a.s`)
	must(0, os.WriteFile(s.Repo.Top+"/a.s", []byte("edited\n"), 0o644))
	inside(t, s, private, `is "$(git status --short)" " M a.s"; fails git add -A`)
}

func TestNoFileThatTheSandboxCannotSeeIsCopied(t *testing.T) {
	s, private := newSource(t, `mkdir -p sub/hidden sub/linked; echo shown >sub/a.s; echo outside >a.s; echo hidden >sub/hidden/a.s
		echo hidden >sub/linked/a.s; touch -r sub/hidden/a.s sub/linked/a.s`)
	must(0, os.RemoveAll(s.Repo.Top+"/sub/linked"))
	must(0, os.Symlink("hidden", s.Repo.Top+"/sub/linked"))
	s.Folders, s.Hidden = []string{s.Repo.Top + "/sub"}, []string{s.Repo.Top + "/sub/hidden"}
	install(t, s, private)
	if copies := must(filepath.Glob(private + "/agentbox-filters/content/*")); len(copies) != 1 || string(must(os.ReadFile(copies[0]))) != "shown\n" {
		t.Errorf("the copies are %v", copies)
	}
	hiding, locked := s, s
	hiding.Hidden, locked.Config = s.Folders, nil
	for _, later := range []gitfilter.Source{hiding, locked} {
		install(t, s, private)
		install(t, later, private)
		if copies := must(filepath.Glob(private + "/agentbox-filters/content/*")); len(copies) != 0 {
			t.Errorf("the copies %v outlast the sandbox's right to see them", copies)
		}
	}
}

var lfsDriver = gitrepo.Setting{Scope: "system", Key: "filter.lfs.process", Value: "git-lfs filter-process"}

func TestLFSFilesBecomePointersAndComeBack(t *testing.T) {
	s, private := newSource(t, `echo '*.bin filter=lfs' >.gitattributes`)
	s.Config = append(s.Config, lfsDriver)
	inside(t, s, private, `
		head -c 200K /dev/urandom >/tmp/first; cp /tmp/first a.bin; : >empty.bin; git add -A; git commit -qm lfs
		oid=$(sha256sum <a.bin | cut -c-64)
		is "$(git cat-file blob :a.bin)" "$(printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 204800' $oid)"
		cmp a.bin .git/lfs/objects/${oid:0:2}/${oid:2:2}/$oid
		echo second >a.bin; git stash -q; cmp a.bin /tmp/first; git stash pop -q; is "$(cat a.bin)" second
		rm -r .git/lfs a.bin; git checkout -q a.bin 2>/tmp/said; grep -q 'as a pointer' /tmp/said; is "$(git status --short)" ""`)
}

func TestGitLFSAloneCostsNoCallOfGit(t *testing.T) {
	s, private := newSource(t, "")
	s.Config = gitrepo.Config{lfsDriver, {Key: "filter.off.clean", Value: "cat"}, {Key: "filter.off.clean"}, {Key: "filter.reads.smudge", Value: "cat"}}
	t.Setenv("PATH", "")
	for range 2 {
		install(t, s, private)
	}
	if config := string(must(os.ReadFile(private + "/config"))); strings.Count(config, "[include]") != 1 {
		t.Errorf("the config is %s", config)
	}
}

func TestARepositoryCannotNameAnotherFolderAsItsLFSStore(t *testing.T) {
	s, private := newSource(t, "")
	other := must(filepath.EvalSymlinks(t.TempDir()))
	must(0, os.Mkdir(other+"/objects", 0o755))
	must(0, os.Symlink(other, s.Repo.Common+"/lfs"))
	for scope, want := range map[string]int{"": 0, "local": 0, "global": 1} {
		s.Config = gitrepo.Config{lfsDriver}
		if scope != "" {
			s.Config = append(s.Config, gitrepo.Setting{Scope: scope, Key: "lfs.storage", Value: other})
		}
		if mounts := install(t, s, private); len(mounts) != want {
			t.Errorf("with the scope %q, the mounts are %v", scope, mounts)
		}
	}
}

func TestInstallWritesThroughNoLink(t *testing.T) {
	s, private := newSource(t, `echo secret >a.s`)
	outside := t.TempDir()
	must(0, os.Symlink(outside, private+"/agentbox-filters"))
	must(0, os.Symlink(outside, private+"-link"))
	for _, dir := range []string{private, private + "-link"} {
		if _, _, err := gitfilter.Install(t.Context(), s, dir); err == nil || len(must(os.ReadDir(outside))) > 0 {
			t.Errorf("%s: got %v, and %v outside", dir, err, must(os.ReadDir(outside)))
		}
	}
}
