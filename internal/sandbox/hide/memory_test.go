package hide

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/fspath"
)

const withKey = "ignore /a/conf/key node_modules; put a/conf/m b/m; commit; put a/conf/key"

func TestASandboxCannotShowAFileToALaterOne(t *testing.T) {
	for name, c := range map[string]struct{ first, script, next, want string }{
		"edit the ignore file":    {"", ": >.gitignore", "", "a/conf/key"},
		"commit the path":         {"", "git add -f a/conf/key; commit", "", "a/conf/key"},
		"make a repository":       {"", "cd a; commit", "", "a/conf/key"},
		"rename a folder":         {"", "mv a c", "", "c/conf/key"},
		"leave a decoy":           {"", "mv a c; put a/conf/key", "", "a/conf/key c/conf/key"},
		"leave a link":            {"", "mv a c; ln -s c a", "", "c/conf/key"},
		"move into dependencies":  {"", "mkdir node_modules; mv a node_modules/", "", "node_modules/a/conf/key"},
		"move into a git folder":  {"", "mkdir b/.git; mv a b/.git/", "", "b/.git/a/conf/key"},
		"the user edits it next":  {"", "mv a c; sed -i s/s/S/ c/conf/key", "", "c/conf/key"},
		"then a folder below":     {"", "mv a/conf b/", "b", "b/conf/key"},
		"then the folder above":   {"a", "mv a/conf a/other", "", "a/other/key"},
		"the user copies it back": {"", ": >.gitignore; cp -a a c; rm -r a; mv c a", "", "a/conf/key"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, withKey)
			p.hides(c.first, Rules{}, "a/conf/key")
			p.sh(c.script)
			for range 2 {
				p.hides(c.next, Rules{}, c.want)
			}
		})
	}
}

func TestAFolderThatCannotBeListedIsHiddenWhole(t *testing.T) {
	p := newProject(t, withKey)
	p.hides("", Rules{}, "a/conf/key")
	deep := "node_modules" + strings.Repeat("/"+strings.Repeat("d", 200), 16)
	p.sh("mkdir -p " + deep + "; mv a " + deep)
	for range 2 {
		s := p.open("", Rules{})
		if hidden := s.Hidden(); len(hidden) != 1 || !fspath.Within(hidden[0], p.top+"/"+deep) {
			t.Errorf("hidden: %.80q", hidden)
		}
		s.Close()
	}
	p.sh("mv " + deep + "/a c; rm -r node_modules")
	if os.Geteuid() != 0 {
		p.sh("chmod 0 c")
		p.hides("", Rules{}, "c")
		p.sh("chmod 700 c")
	}
	p.hides("", Rules{}, "c/conf/key")
}

func TestAFileThatASandboxStillHasIsNotForgotten(t *testing.T) {
	p := newProject(t, withKey)
	p.open("", Rules{})
	p.sh("mv a ../out-of-sight") // as if it were moved during each search
	p.hides("", Rules{}, "")
	p.hides("b", Rules{}, "")
	p.sh("mv ../out-of-sight c")
	p.hides("", Rules{}, "c/conf/key")
}

func TestADeletedFileIsForgotten(t *testing.T) {
	p := newProject(t, withKey)
	p.hides("", Rules{}, "a/conf/key")
	p.sh("rm a/conf/key .gitignore")
	p.hides("", Rules{}, "")
	p.sh("put a/conf/key")
	p.hides("", Rules{}, "")
}

func TestIncludeReleasesOnlyWhatIsNoLongerIgnored(t *testing.T) {
	p := newProject(t, withKey)
	include := Rules{Include: []string{"key"}}
	p.hides("", include, "")
	p.sh(": >.gitignore")
	p.hides("", Rules{}, "a/conf/key")
	p.hides("", include, "")
	p.hides("", Rules{}, "")
}

func TestWhatARuleHidStaysHiddenWhileTheRuleIsGiven(t *testing.T) {
	p := newProject(t, "put a/prod a/args; commit")
	rules := Rules{Hide: []string{"a/prod"}, Always: []string{p.top + "/a/args"}}
	p.hides("", rules, "a/args a/prod")
	p.sh("mv a b")
	p.hides("", Rules{}, "b/args") // it holds a kit's secrets, whichever kit comes next
	p.hides("", rules, "b/args b/prod")
	p.hides("", Rules{Include: []string{"args"}}, "")
	p.hides("", Rules{}, "")
}

func TestMemoryOfVersion1Opens(t *testing.T) {
	fixture, _ := os.ReadFile("testdata/v1/paths.json")
	p := newProject(t, "put config/key notes run.log; ignore run.log; mkdir -p ../state/hidden")
	store := func(text string) {
		if err := os.WriteFile(p.dirs.State+"/hidden/paths.json", []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	store(strings.ReplaceAll(string(fixture), "/folder", p.top))
	p.hides("", Rules{Hide: []string{"old/notes"}}, "config/key notes run.log")
	store(`{"version": 2}`)
	if _, err := p.find("", Rules{}); !errors.Is(err, fault.ErrNewer) {
		t.Error(err)
	}
}
