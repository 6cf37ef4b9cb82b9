package gitbox

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
	"github.com/agentbox/agentbox/internal/testenv"
)

// A pair is the user's repository and one that borrows its objects, as a sandbox's does.
type pair struct {
	*testing.T
	dir string
	// drivers are settings that the user has besides those in the repository.
	drivers gitrepo.Config
}

// newPair runs setUp in the user's repository before its first commit.
func newPair(t *testing.T, setUp string, initFlags ...string) *pair {
	testenv.Need(t, "git")
	p := &pair{T: t, dir: must(filepath.EvalSymlinks(t.TempDir()))}
	p.sh(".", `git init -qb main `+strings.Join(initFlags, " ")+` user; cd user; echo 1 >file
		`+setUp+`
		git add .; git commit -qm first; git clone -q --shared . ../box`)
	return p
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (p *pair) sh(dir, script string) string {
	p.Helper()
	const prelude = `save() { git add -A; git commit -qm change; git rev-parse HEAD; }
		fresh() { git checkout -qf --detach origin/main; }
		`
	cmd := exec.Command("bash", "-euc", prelude+script)
	cmd.Dir = filepath.Join(p.dir, dir)
	cmd.Env = append(os.Environ(), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null",
		"GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@example.com")
	var said bytes.Buffer
	cmd.Stderr = &said
	out, err := cmd.Output()
	if err != nil {
		p.Fatalf("%s\n%v: %s%s", script, err, out, &said)
	}
	return strings.TrimSpace(string(out))
}

// take imports from the other repository's objects, unless in has a pack.
func (p *pair) take(in Incoming) (refused map[string]error) {
	p.Helper()
	user, box := filepath.Join(p.dir, "user"), filepath.Join(p.dir, "box/.git")
	in.Repo, in.GitDir = must(gitrepo.At(user)), box
	for _, setting := range must(gitrepo.ReadConfig(p.Context(), in.Repo)) {
		if setting.Scope == "local" {
			in.Config = append(in.Config, setting)
		}
	}
	if in.Config = append(in.Config, p.drivers...); in.Pack == nil {
		in.Objects = "/mnt/box/objects"
	}
	mounts := []agentbox.Mount{{Source: user, Target: "/mnt/user", Access: agentbox.ReadWrite}, {Source: box, Target: "/mnt/box"}}
	if err := With(p.Context(), testenv.Pool(p, agentbox.Config{}), "/mnt/user", mounts, func(g Git) (err error) {
		refused, err = g.Import(p.Context(), in)
		return err
	}); err != nil {
		p.Fatal(err)
	}
	return refused
}

// A verdict is a script that prints a tip, and part of the reason to refuse it, or "".
type verdict struct{ script, reason string }

// judge imports all the tips at once. The user must then have exactly what the accepted ones need.
func (p *pair) judge(verdicts ...verdict) {
	p.Helper()
	var tips []string
	for _, v := range verdicts {
		lines := strings.Fields(p.sh("box", "fresh; "+v.script))
		tips = append(tips, lines[len(lines)-1])
	}
	refused := p.take(Incoming{Tips: tips})
	for i, v := range verdicts {
		if err := refused[tips[i]]; (err == nil) != (v.reason == "") || err != nil && !strings.Contains(err.Error(), v.reason) {
			p.Errorf("%s\ngot %v, want %q", v.script, err, v.reason)
		} else if err == nil {
			p.sh("user", fmt.Sprintf("git update-ref refs/taken/%[1]s %[1]s", tips[i]))
		}
	}
	if left := p.sh("user", `git fsck --strict --unreachable --no-progress 2>&1`); left != "" {
		p.Errorf("the user's repository has more than it needs:\n%s", left)
	}
}

func TestImportTakesSoundTipsAndNothingOfTheOthers(t *testing.T) {
	const loose = `loose() { echo ".git/objects/${1:0:2}/${1:2}"; }; `
	newPair(t, "").judge(
		verdict{`echo 2 >file; save; echo 3 >file; save`, ""},
		verdict{`echo 4 >file; save; git tag -am note v1; git rev-parse v1`, ""},
		verdict{`git rev-parse HEAD`, ""},
		verdict{`blob=$(echo hook | git hash-object -w --stdin)
			git commit-tree -m dot -p HEAD "$(printf '100644 blob %s\t.GIT\n' "$blob" | git mktree)"`, ".git"},
		verdict{loose + `echo lost >file; save; blob=$(git rev-parse HEAD:file); git checkout -q main; rm -f "$(loose "$blob")"`, "git does not accept"},
		verdict{loose + `echo true >file; save; blob=$(git rev-parse HEAD:file); git checkout -q main
			cp -f "$(loose "$(echo false | git hash-object -w --stdin)")" "$(loose "$blob")"`, "git does not accept"},
		verdict{`printf '100644 blob %s\tname\n' "$(echo bare | git hash-object -w --stdin)" | git mktree`, "git does not accept"},
		verdict{`printf '%040d' 7`, "git does not accept"},
	)
}

func TestImportTakesOnlyWhatTheTipsNeedOfAPack(t *testing.T) {
	p := newPair(t, "", "--object-format=sha256")
	tip := p.sh("box", `echo 2 >file; save; echo unwanted >file; save >/dev/null; git pack-objects -q --all --stdout </dev/null >../pack`)
	if refused := p.take(Incoming{Pack: strings.NewReader("PACK and no more"), Tips: []string{tip}}); refused[tip] == nil {
		t.Error("a broken pack was taken")
	}
	if refused := p.take(Incoming{Pack: bytes.NewReader(must(os.ReadFile(p.dir + "/pack"))), Tips: []string{tip}}); len(refused) > 0 {
		t.Fatal(refused)
	}
	if got := p.sh("user", `git branch taken `+tip+`; git fsck --unreachable; git show taken:file`); got != "2" {
		t.Errorf("got %q", got)
	}
}

func TestImportMakesAPackOnlyOfManyObjectsAndAsTheOwner(t *testing.T) {
	p := newPair(t, "")
	tips := strings.Fields(p.sh("box", `echo 2 >file; save; for i in {1..100}; do echo many $i >$i; done; save`))
	owner := os.Geteuid()
	if owner == 0 {
		owner = 12345
		p.sh(".", "chown -R 12345 user")
	}
	for packs, tip := range tips {
		if refused := p.take(Incoming{Tips: []string{tip}}); len(refused) > 0 {
			t.Fatal(refused)
		}
		if got := must(filepath.Glob(p.dir + "/user/.git/objects/pack/*.pack")); len(got) != packs {
			t.Errorf("there are the packs %v, want %d", got, packs)
		}
	}
	p.sh("user", "git --git-dir=.git rev-list --objects "+tips[1])
	must(0, filepath.Walk(p.dir+"/user", func(name string, info fs.FileInfo, err error) error {
		if err == nil && int(info.Sys().(*syscall.Stat_t).Uid) != owner {
			t.Errorf("%s is not its owner's", name)
		}
		return err
	}))
}

func TestImportIntoAShallowPartialCloneRunsAndFetchesNothing(t *testing.T) {
	p := newPair(t, `mkdir far; echo absent >far/file; git add .; git commit -qm older; echo 2 >file; git config uploadpack.allowFilter true`)
	p.sh(".", `mv user origin; rm -rf box; git clone -q origin box
		git clone -q --depth 1 --filter=blob:none --sparse "file://$PWD/origin" user`)
	tips := strings.Fields(p.sh("box", `echo 3 >file; echo new >far/new; save
		git commit-tree -m lacking -p HEAD "$(printf '100644 blob %040d\tname\n' 7 | git mktree --missing)"`))
	for _, side := range []string{"user", "box"} {
		p.sh(side, `run='touch /mnt/user/ran; false'
			git config remote.origin.url ssh://localhost/none; git config remote.origin.promisor true
			for key in core.sshCommand core.fsmonitor core.alternateRefsCommand filter.x.smudge diff.external; do git config $key "$run"; done`)
	}
	p.drivers = gitrepo.Config{{Key: "filter.git-crypt.clean", Value: "git-crypt clean"}}
	if refused := p.take(Incoming{Tips: tips}); refused[tips[0]] != nil || refused[tips[1]] == nil {
		t.Errorf("of %v, it refused %v", tips, refused)
	}
	p.sh("user", "test ! -e ran; git cat-file -e "+tips[0]+":far/new")
}

func TestImportDoesNotWaitOnAFIFO(t *testing.T) {
	p := newPair(t, "")
	tip := p.sh("box", `echo 2 >file; save; tip=$(git rev-parse HEAD); name=.git/objects/${tip:0:2}/${tip:2}; rm -f $name; mkfifo $name`)
	if err := p.take(Incoming{Tips: []string{tip}})[tip]; err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Errorf("got %v", err)
	}
}

func TestImportRefusesWhatIsOverItsLimits(t *testing.T) {
	size, listing := maxImportBytes, maxImportListing
	defer func() { maxImportBytes, maxImportListing = size, listing }()
	maxImportBytes, maxImportListing = 1<<20, 1<<10
	newPair(t, "").judge(
		verdict{`head -c 2M /dev/zero >file; save`, "over the limit of 1 MiB"},
		verdict{`head -c 2M /dev/urandom >file; save`, "exceeds maximum"},
		verdict{`for i in {1..40}; do echo many $i >$i; done; save`, "the list of its objects"},
		verdict{`echo 2 >file; save`, ""},
	)
}

const (
	encrypted = `printf '\0GITCRYPT\0%s' `
	pointer   = `pointer() { oid=$(echo "$1" | sha256sum | cut -c-64); dir=.git/lfs/objects/${oid:0:2}/${oid:2:2}
		printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n' $oid $((${#1}+1))
		[ -z "$2" ] || { mkdir -p $dir; echo "$2" >$dir/$oid; }; }; `
)

func newFilteredPair(t *testing.T) *pair {
	p := newPair(t, `printf '*.key filter=git-crypt\n*.bin filter=lfs\n*.nb filter=strip\n*.txt filter=undefined\n' >.gitattributes; `+encrypted+`1 >a.key`)
	p.drivers = gitrepo.Config{
		{Key: "filter.git-crypt.clean", Value: `"git-crypt" clean`}, {Key: "filter.lfs.process", Value: "git-lfs filter-process"},
		{Key: "filter.strip.clean", Value: "strip-outputs"},
	}
	return p
}

func TestImportRefusesUnfilteredFiles(t *testing.T) {
	newFilteredPair(t).judge(
		verdict{encrypted + `2 >a.key; echo plain >a.txt; : >empty.bin; ln -s file link.key; save`, ""},
		verdict{`echo secret 1 >a.key; save; git revert --no-edit HEAD >/dev/null; git rev-parse HEAD`, `"a.key" in commit`},
		verdict{`echo secret 2 >$'new\nline.key'; rm .gitattributes; save`, "not encrypted"},
		verdict{`mkdir d; echo 'own filter=git-crypt' >d/.gitattributes; save; echo 2 >file; save; echo secret 3 >d/own; save`, `"d/own"`},
		verdict{`git checkout -q --orphan root; echo 'own filter=lfs' >.gitattributes; echo raw 1 >own; save`, "pointer"},
		verdict{`echo 3 >file; side=$(save); fresh; echo 1 >other; save; git merge -q --no-commit $side; echo raw 2 >a.bin; save`, "pointer"},
		verdict{`echo outputs >a.nb; save`, `"strip"`},
	)
}

func TestImportRefusesPlaintextAfterTheAttributeHasGone(t *testing.T) {
	p := newFilteredPair(t)
	p.sh("user", `git rm -q .gitattributes; save`)
	p.sh("box", `git fetch -q; mkdir .git/agentbox-filters
		echo '{"version": 1, "entries": [{"path": "YS5rZXk=", "content": "'$(echo secret | git hash-object --stdin)'"}]}' >.git/agentbox-filters/table.json`)
	p.judge(
		verdict{`echo edited >a.key; save`, "not encrypted"},
		verdict{`rm a.key; echo secret >renamed; save`, `"renamed" in commit`},
		verdict{`rm a.key; echo public >renamed; save`, ""},
	)
}

func TestImportCopiesTheLFSObjectsOfAcceptedTips(t *testing.T) {
	p := newFilteredPair(t)
	p.judge(
		verdict{pointer + `pointer first first >a.bin; save; pointer second second >a.bin; pointer upstream "" >b.bin; save`, ""},
		verdict{pointer + `pointer sound sound >a.bin; pointer right wrong >b.bin; save`, "does not match"},
		verdict{pointer + `pointer third third >a.bin; echo raw >b.bin; save`, "pointer"},
		verdict{pointer + `pointer linked linked >a.bin; mv $dir/$oid ../outside; ln -s "$PWD/../outside" $dir/$oid; save`, "does not match"},
	)
	if got := p.sh("user", `cat .git/lfs/objects/*/*/* | sort`); got != "first\nsecond" {
		t.Errorf("the user's store has %q", got)
	}
}
