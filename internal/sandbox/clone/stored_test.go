package clone

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/testenv"
)

// The fixture is a user's repository, with an edit and an untracked file, and a clone of it. The
// agent's first change was applied. It then committed everything, and made one more file.
func TestACloneOfFormat1DoesAllThatANewOneDoes(t *testing.T) {
	testenv.Need(t, "git")
	dir, ctx, pool := t.TempDir(), t.Context(), testenv.Pool(t, agentbox.Config{})
	run := func(script string) string {
		t.Helper()
		shell := exec.Command("sh", "-ec", script, "sh", dir)
		shell.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull)
		out, err := shell.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v: %s", script, err, out)
		}
		return string(out)
	}
	run(`tar -xzf testdata/v1-worked.tar.gz -C "$1"; sed -i "s,/srv/api,$1/user," "$1/clone/clone.json"`)
	c := reopen(t, &Clone{dir: dir + "/clone"})
	review := func() Review {
		t.Helper()
		r, err := c.Review(ctx, pool)
		if err != nil {
			t.Fatal(err)
		}
		return r
	}
	added := func(patch string) string {
		return strings.Join(regexp.MustCompile(`(?m)^[-+]\w+$`).FindAllString(patch, -1), " ")
	}

	if _, err := c.Branch(ctx, pool, review(), "b", "rest"); err != nil {
		t.Fatal(err)
	}
	if got := added(run(`git -C "$1/user" diff main b`)); got != "-15 +agent -15 +agent -15 +agent +agent" {
		t.Errorf("the branch has %s", got)
	}

	run(`cd "$1/user"; sed -i s/^5$/later/ clean dirty; git -c user.name=a -c user.email=a@localhost commit -qm later clean`)
	c = reopen(t, c)
	plan, err := c.PlanSync(ctx, pool, home.Dirs{State: t.TempDir(), Config: t.TempDir()}, review())
	if err != nil {
		t.Fatal(err)
	}
	if err := c.Sync(ctx, plan); err != nil || !strings.Contains(readFiles(c.path("tree"))["clean"], "later") {
		t.Fatalf("the sync gave %v, and %+v", err, plan.Changes)
	}

	var patch strings.Builder
	r := review()
	if err := c.Diff(&patch, r); err != nil || added(patch.String()) != "-15 +agent -15 +agent +agent" {
		t.Errorf("got %v, and\n%s", err, &patch)
	}
	if err := c.Apply(ctx, r); err != nil {
		t.Fatal(err)
	}
	if got := run(`grep '[a-zA-Z]' "$1/user/dirty"`); got != "USER\nlater\nagent\n" {
		t.Errorf("the merged file has %q", got)
	}
}

func TestACloneOfFormat2Opens(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/v2")); err != nil {
		t.Fatal(err)
	}
	c := reopen(t, &Clone{dir: dir})
	stored := readFiles(dir)["clone.json"]
	if again, err := json.Marshal(c.state); err != nil || string(again) != stored {
		t.Errorf("got %v, and\n%s\nfrom\n%s", err, again, stored)
	}
	if kept, ok := c.kept(c.state.start("a")); !ok || string(kept.Text) != "1\nuser\n" {
		t.Errorf("the user's file was %q", kept.Text)
	}
	if mounts := Mounts(dir, c.Top(), agentbox.ReadWrite); len(mounts) != 3 || mounts[2].Source != "/usr" || mounts[2].Access != agentbox.ReadOnly {
		t.Errorf("got %+v, want the one LFS store that exists", mounts)
	}
}

func TestACrashAtAnyStepOfASyncLeavesAllOrNothing(t *testing.T) {
	old := files{"a": "old", "gone": "old", ".git/index": "old", ".git/refs/heads/main": "old"}
	synced := files{"a": "new", "new": "new", ".git/index": "new", ".git/refs/heads/main": "new"}
	outcomes := map[string]int{}
	for n, crashed := 0, true; crashed; n++ {
		c := worked(t, files{"users": "own"}, old)
		synced.write(t, c.path("scratch"))
		plan := &Sync{next: c.state, from: scanAll(t, c.path("tree")), to: scanAll(t, c.path("scratch"))}
		plan.to["gone"], plan.next.Origin = "", []string{"new"}
		crashed = crashIn(t, n, func() error { return c.Sync(t.Context(), plan) })
		c = reopen(t, c)
		switch got := readFiles(c.path("tree")); {
		case !maps.Equal(readFiles(c.Top()), files{"users": "own"}):
			t.Fatalf("a crash at step %d changed the user's files", n)
		case maps.Equal(got, old) && len(c.state.Origin) == 0:
			outcomes["undone"]++
		case maps.Equal(got, synced) && len(c.state.Origin) == 1:
			outcomes["done"]++
		default:
			t.Fatalf("a crash at step %d left %q, with %v", n, got, c.state.Origin)
		}
	}
	if outcomes["undone"] < 10 || outcomes["done"] < 2 {
		t.Errorf("got %v", outcomes)
	}
}
