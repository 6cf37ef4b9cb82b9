package hide

import (
	"os"
	"strings"
	"testing"
	"time"
)

func TestAFileThatTheHostReplacesIsCoveredAgain(t *testing.T) {
	p := newProject(t, "ignore .env; put a/m; commit; put a/.env")
	s := p.open("", Rules{})
	p.change(s, false, "echo more >>a/.env", "a/.env", "")
	for _, busy := range []bool{false, true} {
		if notes := p.change(s, busy, "sed -i s/s/S/ a/.env", "a/.env", "a/.env"); notes != nil {
			t.Error(notes)
		}
		p.change(s, busy, "rm a/.env", "a/.env", "")
		p.change(s, busy, "put a/.env", "a/.env", "a/.env")
	}
	p.change(s, true, "sed -i s/s/S/ a/.env", "", "a/.env")

	// A mount goes along with its folder.
	p.change(s, true, ": >.gitignore; mv a b", ".gitignore a b", "")
	p.same(s.Hidden(), "b/.env")
	p.sh("mv b c")
	s.newCovers(&listing{}) // a walk that missed it
	p.change(s, true, "mv c b", "", "")
	p.change(s, true, "sed -i s/S/s/ b/.env", "b/.env", "b/.env")
}

func TestAFolderThatIsRenamedDuringTheStartIsCovered(t *testing.T) {
	p := newProject(t, "ignore .env; put a/.env")
	p.change(p.open("", Rules{}), false, "mv a b", "a b", "b/.env")
}

func TestWhatTheHostAddsIsCovered(t *testing.T) {
	p := newProject(t, "ignore .env dist; put notes; commit; put later")
	s := p.open("", Rules{Hide: []string{"*.pem"}})
	notes := p.change(s, false, "put .env new", ".env new", ".env")
	if len(notes) != 1 || !strings.Contains(notes[0], "Hiding 1 path: .env.") {
		t.Error(notes)
	}
	p.change(s, false, "ignore later", ".gitignore", "later")
	p.change(s, false, "put d/.env dist/x", "d dist", "d/.env")
	p.change(s, true, "put dist/a.pem", "dist/a.pem", "dist/a.pem")
	if !s.Skips(p.top+"/dist/x", false) || !s.Skips(p.top+"/d/.env", false) {
		t.Error("what appeared later is not skipped")
	}
}

func TestTheSandboxsOwnFilesStayUntilTheHostChangesThem(t *testing.T) {
	p := newProject(t, "ignore .env tmp '*.log'; commit")
	s := p.open("", Rules{})
	p.change(s, true, "put .env tmp/a a.log", ".env tmp a.log", "")
	p.change(s, true, "echo more >>.env; put tmp/b", ".env tmp/b", "")
	p.change(s, false, "put other", "other", "")
	p.change(s, false, "echo more >>a.log", "a.log", "a.log")
	s.Close()

	s = p.open("", Rules{})
	p.same(s.Hidden(), "a.log")
	if !strings.HasSuffix(s.Summary(), "a session made: .env, tmp.") {
		t.Error(s.Summary())
	}
	s.Close()
	p.sh("echo KEY=1 >>.env; put tmp/key")
	p.hides("", Rules{}, ".env a.log tmp")
}

func TestAFileOfTheUsersIsNotTakenForTheSandboxs(t *testing.T) {
	p := newProject(t, "ignore tmp conf/key; put conf/m; commit; put conf/key notes data/x")
	s := p.open("", Rules{})
	p.change(s, true, "ignore notes data", ".gitignore", "")
	p.change(s, true, "mkdir tmp; mv conf tmp/", "tmp conf", "")
	p.same(s.Hidden(), "tmp/conf/key")
	s.Close()
	p.hides("", Rules{}, "data notes tmp/conf/key")
}

func TestABusySandboxsOutputIsLookedAtOnlyWhenItSettles(t *testing.T) {
	p := newProject(t, "ignore dist; commit")
	s := p.open("", Rules{})
	p.sh("put dist/a")
	if _, _, err := s.Changed(t.Context(), []string{p.top + "/dist"}, true); err != nil || s.Generated() != nil {
		t.Error(err, s.Generated())
	}
	if _, _, err := s.Settle(t.Context()); err != nil || !s.Skips(p.top+"/dist/a", false) {
		t.Error(err, s.Generated())
	}
}

func TestABackupThatTheSandboxMakesIsNotCovered(t *testing.T) {
	p := newProject(t, "put m; ignore '*.bak'; commit")
	s := p.open("", Rules{})
	s.lastIdle = s.lastIdle.Add(time.Hour) // m is older than the command
	p.change(s, true, "sed -i.bak s/s/S/ m", "m m.bak", "")
}

func TestARepositoryThatTheSandboxMakesIsNotRead(t *testing.T) {
	p := newProject(t, "ignore '*.log'; commit")
	s := p.open("", Rules{})
	p.change(s, true, "git init -q theirs; put theirs/f; echo damaged >theirs/.git/index", "theirs", "")
	p.change(s, false, "put mine/tracked.log; cd mine; commit; ignore key; put key", "mine", "mine/key")
}

func TestAFileThatACheckoutIsWritingIsNotHidden(t *testing.T) {
	// This git finishes the checkout just after it has listed the tracked files.
	p := newProject(t, `ignore '*.log'; commit; put ../bin/git; chmod +x ../bin/git
		printf '#!/bin/sh\n%s "$@"; if test -e a.log; then %s add -f a.log; fi' "$(command -v git)" "$(command -v git)" >../bin/git`)
	t.Setenv("PATH", p.top+"/../bin:"+os.Getenv("PATH"))
	p.change(p.open("", Rules{}), false, "put a.log", "a.log", "")
}

func TestAnIdleSandboxDoesNotHideABusyOnesOutput(t *testing.T) {
	p := newProject(t, "ignore '*.log'; commit")
	idle, busy := p.open("", Rules{}), p.open("", Rules{})
	p.change(idle, false, "put a.log", "a.log", "a.log")
	p.change(busy, true, "", "a.log", "")
	idle.Close()
	busy.Close()
	p.hides("", Rules{}, "")
}

func TestAnIgnoreRuleThatComesBackIsNotWarnedOf(t *testing.T) {
	p := newProject(t, "ignore .env key; commit; put .env key")
	s := p.open("", Rules{})
	p.change(s, true, ": >.gitignore", ".gitignore", "")
	p.change(s, true, "ignore .env", ".gitignore", "")
	if notes := s.Unignored(); len(notes) != 1 || !strings.HasSuffix(notes[0], "commit it: key.") {
		t.Error(notes)
	}
	if notes := s.Unignored(); notes != nil {
		t.Error("told twice:", notes)
	}
}
