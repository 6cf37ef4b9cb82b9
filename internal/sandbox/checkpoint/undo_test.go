package checkpoint

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/testenv"
)

const (
	everyKind = `mkdir -p src/deep empty closed was-folder; echo one >src/a; echo two >src/deep/b; : >nothing; echo x >run; chmod 750 run
		ln -s src/a link; echo p >private; chmod 600 private; echo r >closed/r; chmod 555 closed; echo f >was-file; echo g >was-folder/g
		echo odd >"$(printf 'caf\351 "\n')"`
	everyChange = `echo new >src/a; rm -r src/deep nothing caf*; rmdir empty; chmod 644 run private; ln -sfn run link; chmod 755 closed; rm closed/r
		rm was-file; mkdir was-file; echo h >was-file/h; chmod 500 was-file; rm -r was-folder; echo i >was-folder; mkdir -p new/empty; chmod 700 .`
)

func TestASessionIsUndoneAndThatIsUndoneToo(t *testing.T) {
	for _, script := range []string{everyChange, "chmod -R u+w .; rm -rf ./*", "chmod -R a-w .", "printf x | dd of=large bs=1 seek=1500000 conv=notrunc"} {
		r := newRig(t, everyKind+"; seq 400000 >large; head -c 2097152 /dev/zero >two-pieces")
		before := r.tree()
		r.session(script)
		after := r.tree()
		same(t, r.session("ls"), nil)
		r.undo("")
		same(t, r.tree(), before)
		r.undo("")
		same(t, r.tree(), after)
	}
}

func TestRandomSessionsAreUndoneToAnyCheckpoint(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	r := newRig(t, "")
	name := func() string {
		path := r.dir
		for range 1 + random.IntN(3) {
			path += "/" + string("abc"[random.IntN(3)])
			if info, err := os.Lstat(path); err != nil || !info.IsDir() {
				break
			}
		}
		return path
	}
	trees := map[string]map[string]string{}
	for round := range 25 {
		s, _ := r.begin()
		trees[s.log.first().ID] = r.tree()
		for range 12 { // an edit that is not possible does nothing
			switch path := name(); random.IntN(8) {
			case 0:
				_ = os.RemoveAll(path)
			case 1, 2, 3:
				_ = errors.Join(os.Remove(path), os.Mkdir(path, 0o700|os.FileMode(random.IntN(64))))
			case 4:
				_ = os.Symlink("nowhere", path)
			case 5:
				_ = os.Rename(path, name())
			default:
				_ = errors.Join(os.Remove(path), os.WriteFile(path, fmt.Append(nil, random.IntN(3)), 0o600|os.FileMode(random.IntN(128))))
			}
		}
		r.end(s)
		if all := r.history(); round%2 == 1 {
			if to := all[random.IntN(len(all))].ID; trees[to] != nil {
				r.undo(to)
				same(t, r.tree(), trees[to])
			}
		}
	}
}

func TestACrashAtAnyStepOfAnUndoLeavesAllOrNothing(t *testing.T) {
	r := newRig(t, everyKind+"; mkdir config; echo secret >config/.env; echo text >was-text")
	r.folder.Skip = func(path string, _ bool) bool { return path == r.dir+"/config/.env" }
	r.session(everyChange + "; mv config moved; rm was-text; mkfifo was-text")
	to, after := r.history()[0].ID, r.tree()
	plan := r.planned(to)
	var takenBack int
	for n := 0; ; n++ {
		crashAt(n, func() { _, err := r.Undo(t.Context(), plan, ""); must(t, err) })
		// The clean-up is cut short too, at a step that varies.
		crashAt(n*7%23, func() { _, _ = r.recover(t.Context(), []string{r.dir}) })
		s, _ := r.begin()
		if r.end(s); !maps.Equal(r.tree(), after) {
			break
		}
		takenBack++
	}
	r.sh("rm was-text.before-undo")
	whole := newRig(t, everyKind+"; mkdir config; echo secret >config/.env; echo text >was-text")
	if same(t, r.tree(), whole.tree()); takenBack < 30 {
		t.Errorf("only %d crashes were taken back", takenBack)
	}
}

func TestACrashAfterAnUndoIsDoneLeavesItDoneAndUndoable(t *testing.T) {
	for n, crashed := 8, true; crashed; n++ {
		r := newRig(t, "mkdir closed; echo old >closed/a; chmod 555 closed")
		before := r.tree()
		r.session("chmod 700 closed; echo new >closed/a; chmod 500 closed")
		after := r.tree()
		crashed = crashAt(n, func() { r.undo("") })
		r.session("")
		same(t, r.tree(), before)
		r.undo("")
		same(t, r.tree(), after)
	}
}

func TestLaterEditsAreLeftOrNamed(t *testing.T) {
	r := newRig(t, "for f in a b c; do echo old >$f; done")
	r.session("echo new >a; echo new >b; mkdir made; echo new >made/d")
	r.sh("echo mine >b; echo mine >c; echo mine >made/e")
	if patch := r.patch(); strings.Contains(patch, "mine") || strings.Count(patch, "\n+new\n") != 3 {
		t.Errorf("the diff is\n%s", patch)
	}
	same(t, steps(r.undo("")), []string{"restore a", "restore b!", "delete made/d"})
	same(t, r.sh("cat a b c made/*"), "old\nold\nmine\nmine")
	r.undo("")
	same(t, r.sh("cat b"), "mine")
	same(t, steps(r.planned(r.history()[0].ID)), []string{"restore a", "restore b!", "restore c!", "delete made/d", "delete made/e!"})
}

func TestPathsAreUndoneOneAtATime(t *testing.T) {
	r := newRig(t, "mkdir -p src/deep; for f in a src/b src/deep/c src/deep/d; do echo old >$f; done")
	before := r.tree()
	r.session("rm -r a src")
	same(t, steps(r.undo("", "src/deep/c")), []string{"restore src/deep/c"})
	same(t, steps(r.undo("", r.dir+"/a")), []string{"restore a"})
	for _, paths := range [][]string{{"typo"}, {"src", "typo"}, {"../outside"}} {
		if _, err := r.Plan(t.Context(), Request{Scope: Scope{Dir: r.dir}, Paths: paths}); err == nil || !strings.Contains(err.Error(), paths[len(paths)-1]) {
			t.Errorf("%q: got %v", paths, err)
		}
	}
	same(t, steps(r.undo("")), []string{"restore src/b", "restore src/deep/d"})
	same(t, r.tree(), before)
}

func TestAllTheFoldersOfASessionAreUndoneOrNone(t *testing.T) {
	r := newRig(t, "mkdir one two; echo old >one/a; echo old >two/b")
	s, _, err := r.Begin(t.Context(), "", "sh", []Folder{{Path: r.dir + "/one"}, {Path: r.dir + "/two"}}, false)
	must(t, err)
	r.sh("echo new >one/a; echo new >two/b")
	changes, _ := r.end(s)
	same(t, changes, []string{"modified a", "modified ../two/b"})
	plan, err := r.Plan(t.Context(), Request{Scope: Scope{Dir: r.dir + "/two/below"}})
	must(t, err)
	lower(t, &filetree.Interrupt, func() { r.sh(`[ "$(cat one/a 2>&1)" != old ] || [ ! -e two/b ] || echo mine >two/b`) })
	if _, err := r.Undo(t.Context(), plan, ""); !errors.Is(err, filetree.ErrConflict) {
		t.Errorf("got %v", err)
	}
	same(t, r.sh("cat one/a two/b; ls -A one two | wc -l"), "new\nmine\n5")
}

func TestAnUndoDoesOnlyWhatWasShown(t *testing.T) {
	r := newRig(t, "echo old >a")
	r.session("echo new >a")
	plan := r.planned("")
	r.sh("echo mine >a")
	if _, err := r.Undo(t.Context(), plan, ""); !errors.Is(err, ErrChanged) || r.sh("cat a") != "mine" {
		t.Errorf("got %v", err)
	}
}

func TestASessionThatWasKilledOrIsRunningIsUndone(t *testing.T) {
	for _, then := range []string{"running", "killed", "killed, and another ran"} {
		r := newRig(t, "echo old >a")
		s, _ := r.begin()
		r.sh("echo new >a")
		if t.Cleanup(func() { s.log.file.Close() }); then != "running" {
			_, err := s.log.file.WriteAt([]byte(`{"id":"torn`), s.log.length)
			must(t, errors.Join(err, s.log.file.Close()))
		}
		want := "a"
		if then == "killed, and another ran" {
			r.session("ls")
			r.sh("echo mine >b")
			want = "a\nb"
		}
		mentions(t, []string{r.patch()}, "-old\n+new\n")
		mentions(t, r.undo("").Notes, strings.Split(then, ",")[0])
		same(t, r.sh("cat a; ls"), "old\n"+want)
	}
}

func TestHiddenFilesAreNeverStoredShownOrDeleted(t *testing.T) {
	r := newRig(t, "mkdir config; echo hunter2 >config/.env; echo a >config/a; echo hunter2 >top.key")
	r.folder.Rules.Hide = []string{"*.key"}
	r.folder.Skip = func(path string, _ bool) bool { return path == r.dir+"/config/.env" || strings.HasSuffix(path, ".key") }
	before := r.tree()
	s, _ := r.begin()
	r.sh("mkdir new; mv config new/moved")
	_, err := s.Turn(t.Context(), false)
	must(t, err)
	changes, _ := r.end(s)
	same(t, changes, []string{"deleted config/a", "added new/moved/a"})
	r.sh("echo hunter2 >later.key")
	patch := r.patch()
	same(t, steps(r.undo(r.history()[0].ID)), []string{"restore config/a", "move new/moved/.env config/.env", "delete new/moved/a"})
	before["./later.key"] = before["./top.key"]
	if same(t, r.tree(), before); strings.Contains(patch+string(r.stored()), "hunter2") {
		t.Error("a secret is in the store or the diff")
	}
}

func TestASandboxCannotKeepItsChangesByHavingThemIgnored(t *testing.T) {
	testenv.Need(t, "git")
	for _, flood := range []string{"", "for i in $(seq 900); do : >$i.log; done"} {
		r := newRepo(t, "echo old >untracked")
		r.session("echo new >untracked; printf 'untracked\\n*.log\\n' >.gitignore\n" + flood)
		r.undo("")
		same(t, r.sh("cat untracked; ls -A | grep -v .git$ | xargs"), "old\na b c untracked")
	}
}

func TestWhatIsNotCoveredIsNamedAndNeverDeleted(t *testing.T) {
	r := newRig(t, "head -c 200000 /dev/zero >big; echo old >grows; echo old >was-file")
	r.limit(`{"size": "1MiB"}`)
	s, notes := r.begin()
	mentions(t, notes, "big (over the limits")
	r.sh("echo more >>big; head -c 200000 /dev/zero | tee new >>grows; rm was-file; mkdir was-file; cp new was-file/big")
	changes, notes := r.end(s)
	same(t, changes, []string{"modified big", "modified grows", "added new", "deleted was-file", "added was-file/big"})
	mentions(t, notes, "cannot be undone: big.")
	mentions(t, r.undo("").Notes, "no checkpoint covers them: new")
	same(t, r.sh("cat grows was-file; cat big new grows.before-undo was-file.before-undo/big | wc -c"), "old\nold\n800009")
}

func TestWhatCannotBeReadIsNamed(t *testing.T) {
	r := newRig(t, "mkdir locked; echo a >locked/a; chmod 0 locked")
	if os.Geteuid() == 0 { // who can read anything, but cannot go deeper than the limit either
		r.sh("cd locked; mkdir -p " + strings.Repeat("d/", maxDepth+1))
	}
	_, notes := r.begin()
	mentions(t, notes, "undone: locked")
}

func TestAFolderThatASessionLockedIsRestored(t *testing.T) {
	if os.Geteuid() == 0 {
		lower(t, &canList, func(int, string) bool { return false })
	}
	r := newRig(t, "mkdir src; echo old >src/a")
	s, _ := r.begin()
	r.sh("echo new >src/a; chmod 0 src")
	s.folders[0].Skip = func(path string, _ bool) bool { return path == r.dir+"/src" }
	changes, notes := r.end(s)
	same(t, changes, []string{"modified src/"})
	mentions(t, notes, "not shown: src/.")
	same(t, steps(r.undo("")), []string{"move src src.before-undo", "restore src/a"})
	same(t, r.sh("cat src/a; stat -c %a src"), "old\n755")
}

func TestALinkPutInPlaceDuringAnUndoLeadsNowhere(t *testing.T) {
	for n, reached := 0, true; reached; n++ {
		r := newRig(t, "mkdir -p x guarded; echo run >x/hook; echo old >x/config; echo hunter2 >guarded/config")
		r.folder.Skip = func(path string, _ bool) bool { return filepath.Base(path) == "guarded" }
		r.session("rm x/hook; echo new >x/config")
		plan, step := r.planned(""), 0
		lower(t, &filetree.Interrupt, func() {
			if step++; step == n+1 {
				r.sh("mv x y; ln -s guarded x")
			}
			same(t, r.sh("ls guarded; cat guarded/config"), "config\nhunter2")
		})
		_, _ = r.Undo(t.Context(), plan, "")
		filetree.Interrupt()
		filetree.Interrupt, reached = func() {}, step > n+1
	}
}

func TestAFolderThatIsMovedIntoStagingIsNotDeleted(t *testing.T) {
	r := newRig(t, "mkdir config; echo hunter2 >config/.env; echo old >a")
	r.session("echo new >a")
	lower(t, &filetree.Interrupt, func() { r.sh("mv config $(ls -d .agentbox-apply-*)/old/7 2>/dev/null || true") })
	r.undo("")
	same(t, r.sh("cat a .agentbox-apply-*/old/7/.env"), "old\nhunter2")
}

func TestRestoredFilesBelongToTheFoldersOwner(t *testing.T) {
	r := newRig(t, "mkdir src; echo a >src/a; ln -s a src/link")
	owner := os.Geteuid()
	if owner == 0 {
		owner = 4321
		r.sh("chown -hR 4321 .")
	}
	r.session("rm -r src")
	r.undo("")
	for _, name := range []string{"src", "src/a", "src/link"} {
		info, err := os.Lstat(r.dir + "/" + name)
		must(t, err)
		same(t, int(info.Sys().(*syscall.Stat_t).Uid), owner)
	}
}

func TestAPathThatIsNotCoveredIsRefused(t *testing.T) {
	r := newRig(t, "echo hunter2 >top.key")
	r.folder.Skip = func(path string, _ bool) bool { return strings.HasSuffix(path, ".key") }
	r.session("echo a >a; rm top.key")
	_, err := r.Plan(t.Context(), Request{Scope: Scope{Dir: r.dir}, To: r.history()[0].ID, Paths: []string{"top.key"}})
	if err == nil || !strings.Contains(err.Error(), `does not cover "top.key"`) {
		t.Errorf("got %v", err)
	}
}
