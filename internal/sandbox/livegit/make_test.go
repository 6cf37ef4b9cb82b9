package livegit

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// copied makes a copy of the working tree with a private git folder, and moves the rig there.
func (r *rig) copied() {
	r.Helper()
	repo, config := r.find()
	r.user("cp -pR . ../copy; rm -rf ../copy/.git")
	r.top = filepath.Join(r.root, "copy")
	r.must(Make(repo, config, filepath.Join(r.top, ".git"), filepath.Join(repo.Common, "objects")))
}

func TestMakeCarriesNoCredentialAndNoProgram(t *testing.T) {
	r := newRepository(t, `cat >>.git/config <<'END'
[remote "origin"]
	url = https://me:SECRET@example.com/a.git
	pushurl = https://SECRET@example.com/a.git?key=SECRET
	fetch = +refs/heads/*:refs/remotes/origin/*
	proxy = http://me:SECRET@proxy
	uploadpack = SECRET
[remote "short"]
	url = work:b.git
[remote "https://SECRET@example.com/c"]
	promisor = true
[url "https://SECRET@example.org/"]
	insteadOf = work:
	insteadOf = https://example.com/
[http]
	extraHeader = Authorization: SECRET
[branch "we\"ird"]
	remote = https://SECRET@example.com/d
	merge = refs/heads/main
[submodule "s"]
	url = https://me:SECRET@example.com/s
	update = !SECRET
[core]
	sshCommand = SECRET
	autocrlf = input
[credential]
	helper = SECRET
END
echo SECRET >.git/FETCH_HEAD; echo SECRET >.git/hooks/pre-push; echo more >>a; git stash -q`)
	r.copied()
	r.equal(r.user("grep -r SECRET .git || true; git stash list"), "")
	r.equal(r.user(`git config --local --get-regexp '^(remote|branch|submodule)|autocrlf'`), `branch.we"ird.merge refs/heads/main
branch.we"ird.remote https://example.com/d
core.autocrlf input
remote.origin.fetch +refs/heads/*:refs/remotes/origin/*
remote.origin.pushurl https://example.com/a.git
remote.origin.url https://example.com/a.git
remote.short.url https://example.org/b.git
submodule.s.url https://example.com/s`)
}

var addresses = map[string]string{
	"https://example.com:8443/a@b.git":  "https://example.com:8443/a@b.git",
	"https://me:p@ss@example.com/a":     "https://example.com/a",
	"https://me:p/ss@example.com/a":     "https://example.com/a",
	"HTTPS://token@[::1]:80/a#token":    "HTTPS://[::1]:80/a",
	"ssh://git:pass@example.com:22/a":   "ssh://git@example.com:22/a",
	"git@example.com:a/b.git":           "git@example.com:a/b.git",
	"me:pass@example.com:a":             "me@example.com:a",
	"hg::https://token@example.com/a":   "hg::https://example.com/a",
	"ext::sh -c 'x https://a?token' %S": "",
	"helper::token":                     "",
	"../local":                          "../local",
}

func TestAddressesLoseTheirCredentials(t *testing.T) {
	for address, want := range addresses {
		if got := withoutCredentials(address); got != want {
			t.Errorf("%s became %q, want %q", address, got, want)
		}
	}
}

func FuzzNoPasswordIsLeftInAnAddress(f *testing.F) {
	for address := range addresses {
		f.Add("me", address)
	}
	f.Fuzz(func(t *testing.T, user, rest string) {
		address := "https://" + user + ":SECRET@" + rest
		if !strings.ContainsAny(user, "/@[") && !strings.Contains(user+rest, "SECRET") && strings.Contains(withoutCredentials(address), "SECRET") {
			t.Errorf("%q became %q", address, withoutCredentials(address))
		}
	})
}

func TestMakeCarriesTheIdentityAndRulesThatGitUsesThere(t *testing.T) {
	r := newRepository(t, `git config --remove-section user
		printf '[user]\nname = Home\nemail = home@example.com\n[includeIf "gitdir:%s/"]\npath = work\n' "$PWD" >../global
		printf '[user]\nname = "Work \\"#1\\" B"\n[committer]\nemail = bot@example.com\n' >../work
		mkdir -p ../xdg/git; printf '*.key\n*.tmp\n' >../xdg/git/ignore; echo '* kind=users other' >../xdg/git/attributes
		echo '!wanted.tmp' >>.git/info/exclude; echo 'a kind=projects' >.gitattributes; touch x.key x.tmp wanted.tmp`)
	t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(r.root, "global"))
	t.Setenv("XDG_CONFIG_HOME", filepath.Join(r.root, "xdg"))
	t.Setenv("GIT_AUTHOR_EMAIL", "variable@example.com")
	const ask = `git var GIT_AUTHOR_IDENT | cut -d'>' -f1; git var GIT_COMMITTER_IDENT | cut -d'>' -f1; git status --porcelain; cd sub; git check-attr -a ../a b | sort`
	want := r.user(ask)
	r.copied()
	r.equal(r.user("unset GIT_AUTHOR_EMAIL; export GIT_CONFIG_GLOBAL=/dev/null XDG_CONFIG_HOME=/none; "+ask), want)
	if !strings.HasPrefix(want, "Work \"#1\" B <variable@example.com\nWork \"#1\" B <bot@example.com\n") {
		t.Errorf("the user's git says:\n%s", want)
	}
}

func TestGitTrustsTheCopiedIndexWithoutReadingTheFiles(t *testing.T) {
	r := newRepository(t, "touch -t 200001010000 a; git status")
	r.copied()
	// Only a git that read the file could tell.
	r.equal(r.user("tr a b <../repo/a >a; touch -t 200001010000 a; git status --porcelain"), "")
}

func TestMakeRefusesReftable(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "git")
	err := Make(gitrepo.Repo{}, gitrepo.Config{{Key: "extensions.refstorage", Value: "reftable"}}, dir, "")
	if _, missing := os.Stat(dir); !errors.Is(err, ErrUnsupported) || missing == nil {
		t.Errorf("Make: %v", err)
	}
}
