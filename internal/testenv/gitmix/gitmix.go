// Package gitmix draws random git commands for the two sides of a live repository, and
// checks afterwards that none of their commits or edits is lost.
package gitmix

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Every command writes a file of its own, if any, and none deletes one or discards work. In
// them, $n is a new number and $b a branch.
var (
	both = []string{
		`edit; git add f$n && commit`, `edit; git add f$n && commit`, `edit; git add f$n && commit`,
		`edit`, `edit; git add f$n`, `edit; git add f$n && commit --amend`,
		`git switch -c b$n`, `git switch $b`, `git switch main`, `git tag t$n`, `git branch b$n`,
		`git merge --no-edit $b || git merge --abort`, `git rebase $b || git rebase --abort`,
		`git reset --soft HEAD~`, `git reset -q`, `git status`, `git pack-refs --all`, `git gc -q`,
	}
	// Git itself loses what is written while these run.
	stashes = []string{`git stash -u`, `git stash pop`}
	prune   = `git gc -q --prune=now`
	insides = []string{
		`git switch --detach`, `git branch -D $b`, `git branch -m r$n`,
		`git worktree add --detach /tmp/w$n && cd /tmp/w$n && echo w$n >w$n && git add w$n && commit`,
	}
)

// prelude has a command report its edit, and its commit as git names it.
const prelude = `
edit() { echo "edit $n" >f$n && echo "@edit $n"; }
commit() { git commit -m "commit $n" "$@" | sed -n '1s/^\[.* \([0-9a-f]*\)\] .*/@commit \1/p'; }
b=$(git for-each-ref --format='%(refname:short)' refs/heads | awk -v n=$n '{ all[NR] = $0 } END { print all[n % NR + 1] }')
`

// A Mix is one seeded run. Its methods may be called at once.
type Mix struct {
	inTurns bool

	mu      sync.Mutex
	random  *rand.Rand
	count   int
	edits   []string
	commits map[bool][]string // by whether they were made inside
	log     strings.Builder
}

// New returns the mix of a seed. inTurns promises that no two commands run at once.
func New(seed uint64, inTurns bool) *Mix {
	return &Mix{inTurns: inTurns, random: rand.New(rand.NewPCG(seed, 0)), commits: map[bool][]string{}}
}

// Next returns a shell script for one side. It may fail, as git does when it is in the other's way.
func (m *Mix) Next(inside bool) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	commands := slices.Clone(both)
	if inside {
		commands = append(commands, insides...)
	} else if m.inTurns {
		commands = append(commands, prune)
	}
	if m.inTurns {
		commands = append(commands, stashes...)
	}
	m.count++
	command := commands[m.random.IntN(len(commands))]
	fmt.Fprintf(&m.log, "%d, inside %t: %s\n", m.count, inside, command)
	return fmt.Sprintf("(n=%d%s%s); true\n", m.count, prelude, command)
}

var report = regexp.MustCompile(`(?m)^@(edit|commit) (\w+)$`)

// Record takes down what a script has printed.
func (m *Mix) Record(inside bool, output string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.log.WriteString(output)
	for _, match := range report.FindAllStringSubmatch(output, -1) {
		if match[1] == "edit" {
			m.edits = append(m.edits, match[2])
		} else {
			m.commits[inside] = append(m.commits[inside], match[2])
		}
	}
}

// Check fails the test unless the user's repository at top is sound and has all the work.
func (m *Mix) Check(t *testing.T, top string) {
	t.Helper()
	git := func(args ...string) string {
		t.Helper()
		out, err := exec.Command("git", append([]string{"-C", top}, args...)...).CombinedOutput()
		if err != nil {
			t.Errorf("git %s: %v\n%s", args, err, out)
		}
		return string(out)
	}
	if said := git("fsck", "--full", "--strict", "--no-dangling"); strings.Contains(said, "error") || strings.Contains(said, "missing") {
		t.Errorf("git fsck: %s", said)
	}
	// A commit of the sandbox's is on a ref, unless the user has dropped it, which their reflog shows.
	reachable := git("rev-list", "--all", "--reflog")
	for inside, commits := range m.commits {
		for _, commit := range commits {
			if !strings.Contains("\n"+reachable, "\n"+commit) {
				t.Errorf("the commit %s (inside: %t) is lost", commit, inside)
			}
		}
	}
	stored := git("rev-list", "--objects", "--all", "--reflog", "--indexed-objects")
	for _, n := range m.edits {
		if content, _ := os.ReadFile(filepath.Join(top, "f"+n)); string(content) != "edit "+n+"\n" && !strings.Contains(stored, " f"+n+"\n") {
			t.Errorf("the edit of f%s is lost", n)
		}
	}
	if locks, _ := exec.Command("find", filepath.Join(top, ".git"), "-name", "*.lock", "-o", "-name", "index.agentbox*").Output(); len(locks) > 0 {
		t.Errorf("files are left:\n%s", locks)
	}
	// Only a commit from a stale index can delete a file.
	if deletions := git("log", "--all", "--reflog", "--no-merges", "--no-renames", "--diff-filter=D", "--name-status", "--format=%h %s", "--grep=^commit"); m.inTurns && deletions != "" {
		t.Errorf("commits revert others:\n%s", deletions)
	}
	if t.Failed() {
		t.Log(m.log.String())
	}
}
