package trace

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func finished(t *testing.T, files map[string]string) *Trace {
	w := must(Create(Root, Run{}))
	for name, content := range files {
		check(t, w.Collect(name, strings.NewReader(content)))
	}
	check(t, w.Finish(Succeeded, ""))
	return must(Open(w.Dir))
}

func TestKeptRunSurvivesGitsRulesAndSettings(t *testing.T) {
	t.Chdir(t.TempDir())
	files := map[string]string{"game.log": "a\r\nb\n", "build/order.txt": "$Id$\n", ".env": ""}
	kept := must(finished(t, files).Keep("tests/it", approve))
	check(t, kept.WriteFile(ReplaysDir+"/1/"+ReportFile, nil))
	check(t, os.WriteFile(".gitignore", []byte("*.log\n*.json*\nbuild/\n.env\n"), 0o600))
	check(t, os.WriteFile(".gitattributes", []byte("* text ident\n"), 0o600))
	for _, args := range []string{"init", "add .", "commit -m test", "clone . clone"} {
		git := exec.Command("git", strings.Fields("-c core.autocrlf=true -c user.name=a -c user.email=a@example.com "+args)...)
		git.Env = []string{"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "PATH=" + os.Getenv("PATH")}
		if out, err := git.CombinedOutput(); err != nil {
			t.Fatalf("git %s: %v\n%s", args, err, out)
		}
	}
	cloned := must(Open("clone/tests/it"))
	for name, want := range files {
		if got, err := cloned.ReadFile(FilesDir + "/" + name); err != nil || string(got) != want {
			t.Errorf("%s is %q, want %q: %v", name, got, want, err)
		}
	}
	if _, err := os.Stat("clone/tests/it/" + ReplaysDir); err == nil {
		t.Error("a replay was committed")
	}
}

func TestRunThatIsNotKeptLeavesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	refusal := errors.New("no")
	if _, err := finished(t, nil).Keep("tests/deep/it", func(*Trace) error { return refusal }); !errors.Is(err, refusal) {
		t.Errorf("the error is %v", err)
	}
	if _, err := finished(t, map[string]string{"a/.git/HEAD": ""}).Keep("tests/it", approve); err == nil {
		t.Error("a run was kept that git could not store")
	}
	if _, err := os.Stat("tests"); err == nil {
		t.Error("a folder is left")
	}
}
