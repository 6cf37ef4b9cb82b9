//go:build integration

package workspace

import (
	"bytes"
	"flag"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agentbox/agentbox/internal/testenv"
	"github.com/agentbox/agentbox/internal/testenv/gitmix"
)

var (
	mixSeed   = flag.Uint64("mix-seed", 1, "the seed of the random mix of git commands")
	mixRounds = flag.Int("mix-rounds", 4, "how many sandboxes the random mix starts")
)

// A liveUser has a repository with one commit, and runs the real agentbox on it.
type liveUser struct {
	*testing.T
	top string
	env []string
}

func newLiveUser(t *testing.T) *liveUser {
	testenv.Need(t, "git")
	program, root := testenv.Program(t, "cmd/agentbox"), t.TempDir()
	u := &liveUser{T: t, top: filepath.Join(root, "repo"), env: append(os.Environ(),
		"AGENTBOX_HOME="+testenv.Home(t), "PATH="+filepath.Dir(program)+":"+os.Getenv("PATH"),
		"GIT_CONFIG_GLOBAL="+os.DevNull, "PRE_COMMIT_HOME="+filepath.Join(root, "cache"))}
	if err := os.Mkdir(u.top, 0o755); err != nil {
		t.Fatal(err)
	}
	u.sh("git init -q -b main; git config user.name User; git config user.email user@example.com; echo a >a; git add a; git commit -qm first")
	return u
}

func (u *liveUser) command(script string, args ...string) *exec.Cmd {
	sh := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	sh.Dir, sh.Env = u.top, u.env
	return sh
}

func (u *liveUser) sh(script string, args ...string) string {
	u.Helper()
	out, err := u.command(script, args...).CombinedOutput()
	if err != nil {
		u.Fatalf("%s %s\n%s%v", script, args, out, err)
	}
	return strings.TrimSpace(string(out))
}

// inside runs a script in a new sandbox that has the hooks' tools.
func (u *liveUser) inside(script string) {
	u.Helper()
	u.sh(`agentbox run shell --rm --package nodejs --package pre-commit -- sh -exc "$1"`, script)
}

func (u *liveUser) want(script, want string) {
	u.Helper()
	if got := u.sh(script); got != want {
		u.Fatalf("%s printed:\n%s\nwant:\n%s", script, got, want)
	}
}

// refusesBad is a script that only passes if a hook rejects the file bad and accepts the file good.
const refusesBad = `
	echo FORBIDDEN >bad; git add bad; if git commit -qm bad; then exit 1; fi; git rm -qf bad
	echo $$ >>good; git add good; git commit -qm good
`

func TestHuskyWorksInsideAndItsHooksStayThere(t *testing.T) {
	testenv.Need(t, "npm")
	if out, err := exec.Command("npm", "ci", "--ignore-scripts", "--prefer-offline").CombinedOutput(); err != nil {
		t.Fatalf("npm ci: %v\n%s", err, out)
	}
	modules, _ := filepath.Abs("node_modules")
	u := newLiveUser(t)
	u.sh(`cp -R "$1" .; mkdir .husky; echo '! git grep --cached -q ^FORBIDDEN' >.husky/pre-commit
		echo node_modules >.gitignore; git add .; git commit -qm husky`, modules)

	u.inside("node_modules/.bin/husky" + refusesBad)
	u.want("git log -1 --format=%s; git status --porcelain; git config core.hooksPath || true", "good")

	u.sh("node_modules/.bin/husky")
	u.inside(refusesBad + `echo 'touch pwned' | tee .husky/_/pre-commit >.husky/pre-commit; git commit -nqam hook`)
	u.want("git log -1 --format=%s; git status --porcelain", "good")
	u.sh(refusesBad + "test ! -e pwned")
}

func TestPreCommitWorksInsideAndItsHooksStayThere(t *testing.T) {
	testenv.Need(t, "pre-commit")
	u := newLiveUser(t)
	u.sh(`echo 'repos: [{repo: local, hooks: [{id: forbid, name: forbid, language: pygrep, entry: ^FORBIDDEN}]}]' >.pre-commit-config.yaml
		git add .; git commit -qm pre-commit`)

	u.inside("pre-commit install" + refusesBad)
	u.want("git log -1 --format=%s; git status --porcelain; test ! -e .git/hooks/pre-commit", "good")

	u.sh("pre-commit install; echo unstaged >>a")
	u.inside(refusesBad + "echo 'touch pwned' >.git/hooks/pre-commit")
	u.sh(refusesBad + "test ! -e pwned")
	u.want("git log --format=%s -4; git status --porcelain", "good\ngood\ngood\npre-commit\n M a")
}

func TestGitOnBothSidesAtOnceLosesNothingThoughAgentboxIsKilled(t *testing.T) {
	u := newLiveUser(t)
	mix, random := gitmix.New(*mixSeed, false), rand.New(rand.NewPCG(*mixSeed, 1))
	for round := range *mixRounds {
		var inside, outside string
		for range 8 {
			pause := "sleep 0." + strconv.Itoa(random.IntN(20) + 100)[1:] + "\n"
			inside, outside = inside+mix.Next(true)+pause, outside+pause+mix.Next(false)
		}
		out := &startWatcher{started: make(chan struct{})}
		agentbox := u.command(`exec agentbox run shell --rm -- sh -c "echo started; $1"`, inside)
		agentbox.Stdout, agentbox.Stderr = out, out
		if err := agentbox.Start(); err != nil {
			t.Fatal(err)
		}
		ended, after := make(chan error, 1), time.Duration(random.Int64N(int64(1500*time.Millisecond)))
		go func() { ended <- agentbox.Wait() }()
		select {
		case <-out.started:
		case err := <-ended:
			t.Fatalf("agentbox: %v\n%s", err, &out.text)
		}
		if round%2 == 0 {
			time.AfterFunc(after, func() { _ = agentbox.Process.Kill() })
		}
		mix.Record(false, u.sh("set +e; "+outside)+"\n")
		if err := <-ended; err != nil && agentbox.ProcessState.Exited() {
			t.Errorf("agentbox: %v", err)
		}
		mix.Record(true, out.text.String())
	}
	mix.Record(true, u.sh("agentbox run shell --rm -- true")) // finishes what a killed one left
	mix.Check(t, u.top)
}

// A startWatcher collects output, and closes started when the command has said that word.
type startWatcher struct {
	text    bytes.Buffer
	started chan struct{}
	once    sync.Once
}

func (w *startWatcher) Write(p []byte) (int, error) {
	if w.text.Write(p); bytes.Contains(w.text.Bytes(), []byte("started\n")) {
		w.once.Do(func() { close(w.started) })
	}
	return len(p), nil
}

func TestTwoSubfoldersShareOneRepository(t *testing.T) {
	u := newLiveUser(t)
	u.sh("mkdir one two; echo >one/f; echo >two/f; git add .; git commit -qm folders")
	u.sh(`agentbox run shell --rm one two -- sh -ec 'echo >>f; echo >>../two/f; git commit -qam both'`)
	u.want("git show --format=%s --name-only; git status --porcelain", "both\n\none/f\ntwo/f")
}
