package trace

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/action"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// begin starts a run with one performed and one refused step.
func begin(t *testing.T) *Writer {
	w := must(Create(Root, Run{Task: "t", Application: "game"}))
	seen := Observation{Screenshot: must(w.Screenshot([]byte("png")))}
	check(t, w.Append(&Step{Observation: seen, Action: &action.Action{Type: action.TypeText, Text: "hunter2", Secret: "PW"}}))
	check(t, w.Append(&Step{Observation: seen, Action: &action.Action{Type: action.Wait}, Error: "refused"}))
	return w
}

func TestActionsFileHasWhatWasPerformedAndNoSecret(t *testing.T) {
	t.Chdir(t.TempDir())
	w := begin(t)
	check(t, w.Finish(Succeeded, "bye"))
	run := must(Find(Root, "latest"))
	if got := string(must(run.ReadFile(ActionsFile))); got != `{"type":"type","secret":"PW"}`+"\n" {
		t.Errorf("actions are %s", got)
	}
	if run.StepCount != 2 || run.Status != Succeeded || bytes.Contains(must(run.ReadFile(StepsFile)), []byte("hunter2")) {
		t.Errorf("run is %+v", run)
	}
	if mode := must(os.Stat(w.Dir)).Mode().Perm(); mode != 0o700 || string(must(os.ReadFile(Root+"/.gitignore"))) != "*\n" {
		t.Errorf("the run has mode %v, or git does not ignore it", mode)
	}
}

func TestInAFolderOfTheUsersGitIgnoresTheRunAloneUntilItIsKept(t *testing.T) {
	t.Chdir(t.TempDir())
	w := must(Create(".", Run{Task: "t"}))
	check(t, w.Finish(Succeeded, ""))
	must(must(Open(w.Dir)).Keep("kept", approve))
	for dir, want := range map[string]bool{".": false, w.Dir: true, "kept": false} {
		if rules, err := os.ReadFile(dir + "/.gitignore"); (string(rules) == "*\n") != want {
			t.Errorf("that git ignores all of %s should be %v: %v", dir, want, err)
		}
	}
}

func TestRunWhoseWriterDiedIsInterrupted(t *testing.T) {
	t.Chdir(t.TempDir())
	w := begin(t)
	must(w.steps.WriteString("{\"step\":3,\"message\":\"caf\xc3"))
	if run := must(Open(w.Dir)); run.Status != Running || run.StepCount != 2 {
		t.Errorf("with its writer, the run is %s with %d steps", run.Status, run.StepCount)
	}
	w.close()
	if run := must(List(Root))[0]; run.Status != Interrupted || run.StepCount != 2 {
		t.Errorf("without its writer, the run is %s with %d steps", run.Status, run.StepCount)
	}
}

func TestFindTakesAnIDAPrefixOrAFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	first, second := begin(t), begin(t)
	defer first.close()
	defer second.close()
	for ref, want := range map[string]*Writer{"latest": second, first.Run.ID: first, first.Dir: first} {
		if got := must(Find(Root, ref)).ID; got != want.Run.ID {
			t.Errorf("%s is %s, want %s", ref, got, want.Run.ID)
		}
	}
	if _, err := Find(Root, "2"); err == nil || !strings.Contains(err.Error(), "matches 2 runs") {
		t.Errorf("an ambiguous prefix gives %v", err)
	}
	check(t, os.RemoveAll(second.Dir))
	if got := must(Find(Root, "2")).ID; got != first.Run.ID {
		t.Errorf("a unique prefix gives %s", got)
	}
	if _, err := Find(Root, "x"); !errors.Is(err, ErrNotFound) {
		t.Errorf("an unknown name gives %v", err)
	}
}

func TestFloodedLogKeepsItsStartAndEnd(t *testing.T) {
	t.Chdir(t.TempDir())
	w := begin(t)
	must(w.Stdout.Write([]byte("first\n")))
	chunk := bytes.Repeat([]byte("x"), 32<<10)
	for range 1000 {
		must(w.Stdout.Write(chunk))
	}
	must(w.Stdout.Write([]byte("last\n")))
	if size := cap(w.Stdout.tail); size > 4*logTail {
		t.Errorf("the log holds %d bytes of memory", size)
	}
	kept := must(w.Stdout.Kept())
	check(t, w.Finish(Succeeded, ""))
	log := must(os.ReadFile(filepath.Join(w.Dir, StdoutFile)))
	if len(log) > logHead+logTail+100 || !bytes.HasPrefix(log, []byte("first\n")) || !bytes.HasSuffix(log, []byte("last\n")) ||
		!bytes.Contains(log, []byte("bytes left out")) || !bytes.Equal(log, kept) {
		t.Errorf("the log has %d bytes, from %q to %q", len(log), log[:10], log[len(log)-10:])
	}
}

func TestNoNameLeadsOutOfARun(t *testing.T) {
	t.Chdir(t.TempDir())
	w := begin(t)
	check(t, w.Finish(Succeeded, ""))
	outside := t.TempDir()
	check(t, os.WriteFile(filepath.Join(outside, "private"), []byte("mine"), 0o600))
	check(t, os.Symlink(outside, filepath.Join(w.Dir, "link")))
	run := must(Open(w.Dir))
	check(t, run.WriteFile("inside/file", nil))
	must(run.ReadFile("inside/file"))
	for _, name := range []string{"link/private", "../.gitignore"} {
		if _, err := run.ReadFile(name); err == nil {
			t.Errorf("%s was read", name)
		}
		if run.WriteFile(name, nil) == nil {
			t.Errorf("%s was written", name)
		}
	}
}

func TestKeptRunFindsItsApplicationAfterTheRepositoryMoves(t *testing.T) {
	parent := must(filepath.EvalSymlinks(t.TempDir()))
	check(t, os.MkdirAll(filepath.Join(parent, "here", "game"), 0o700))
	t.Chdir(filepath.Join(parent, "here"))
	w := begin(t)
	check(t, w.Finish(Succeeded, ""))
	run := must(Open(w.Dir))
	check(t, run.WriteFile(ReplaysDir+"/old/file", nil))
	must(run.Keep("tests/login", approve))
	if _, err := run.Keep("tests/login", approve); err == nil {
		t.Error("a kept run was overwritten")
	}

	t.Chdir(parent)
	check(t, os.Rename("here", "there"))
	kept := must(Open("there/tests/login"))
	if got, want := kept.ApplicationPath(), filepath.Join(parent, "there", "game"); got != want {
		t.Errorf("the application is %s, want %s", got, want)
	}
	if _, err := kept.ReadFile(ReplaysDir + "/old/file"); err == nil || string(must(kept.ReadFile(kept.Steps[0].Observation.Screenshot))) != "png" {
		t.Error("the copy must have the screenshots and not the replays")
	}
}

func TestNewerSchemaIsRefused(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, RunFile), []byte(`{"schema_version":"3"}`), 0o600))
	if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), `schema_version is "3"`) {
		t.Errorf("error is %v", err)
	}
}

func approve(*Trace) error { return nil }
