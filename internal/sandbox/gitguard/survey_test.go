//go:build linux

package gitguard

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/testenv"
)

// Each layout has a write that makes the user's git run a program. The survey must put that write out of reach.
func TestSurveyCoversAllThatGitWouldRun(t *testing.T) {
	const submodule = `repo ../lib; git submodule -q add ../lib libs/a; commit; `
	const filter = `echo 'file filter=f' > .gitattributes; git config filter.f.clean `
	const change = `echo more >> file; git diff`
	for name, c := range map[string]struct {
		user, write, trigger, in  string
		private, readOnly, unsafe string
	}{
		"husky": {user: `mkdir -p .husky/_; printf '#!/bin/sh\nsh .husky/pre-commit\n' > .husky/_/pre-commit; chmod +x .husky/_/*; git config core.hooksPath .husky/_`,
			write: `arm .husky/pre-commit`, trigger: `commit`, private: ".husky"},
		"hooks that do not exist yet": {user: `git config core.hooksPath tools/hooks`, write: `arm tools/hooks/pre-commit`, trigger: `commit`, private: "tools/hooks"},
		"hooks by way of a link outside": {user: `mkdir h; ln -s folder/h ../link; git config core.hooksPath "$BASE/link"`,
			write: `arm h/pre-commit`, trigger: `commit`, private: "h"},
		"hooks by way of a link inside": {user: `mkdir a h; ln -s ../h a/link; git config core.hooksPath a/link`,
			write: `arm new/pre-commit; ln -sfn ../new a/link`, trigger: `commit`, private: "a h"},
		"hooks by way of a link at the top": {user: `mkdir h; ln -s h link; git config core.hooksPath link`,
			write: `arm new/pre-commit; ln -sfn new link`, trigger: `commit`, private: "h", unsafe: "by way of a link"},
		"hooks at the top":     {user: `git config core.hooksPath "$PWD"`, write: `arm pre-commit`, trigger: `commit`, unsafe: "git runs the hooks in"},
		".git/hooks is a link": {user: `mkdir h; rm -rf .git/hooks; ln -s ../h .git/hooks`, write: `arm h/pre-commit`, trigger: `commit`, private: "h"},
		"a hook is a link":     {user: `mkdir -p .git/hooks; ln -s ../../scripts/check .git/hooks/pre-commit`, write: `arm scripts/check`, trigger: `commit`, private: "scripts"},
		"a hook is a link to the top": {user: `mkdir -p .git/hooks; ln -s ../../check .git/hooks/pre-commit`, write: `arm check`, trigger: `commit`,
			unsafe: "the hook .git/hooks/pre-commit is a link to check"},
		"a hook is a link into a large folder": {user: `mkdir -p .git/hooks src; (cd src; touch $(seq 501)); ln -s ../../src/check .git/hooks/pre-commit`,
			write: `arm src/check`, trigger: `commit`, unsafe: "src is too large"},
		"hooks of a linked worktree in a generated folder": {user: `git config core.hooksPath h; git worktree add -q node_modules/w`,
			write: `arm node_modules/w/h/pre-commit`, trigger: `cd node_modules/w; commit`, private: "h node_modules/w/h"},
		"hooks of the repository further up": {user: `repo app; git config core.hooksPath app/h`, in: "app", write: `arm h/pre-commit`, trigger: `cd ..; commit`, private: "h"},
		"hooks in a mounted subfolder":       {user: `mkdir app; git config core.hooksPath app/h`, in: "app", write: `arm h/pre-commit`, trigger: `commit`, private: "h"},
		"an include":                         {user: `git config include.path ../conf/git`, write: `settings conf/git`, trigger: `git status`, private: "conf"},
		"an include at the top":              {user: `git config include.path ../.gitconfig`, write: `settings .gitconfig`, trigger: `git status`, unsafe: "git reads settings from .gitconfig"},
		"an include in an include for another branch": {user: `git config includeIf.onbranch:next.path ../../outer; git config -f ../outer include.path folder/conf/git`,
			write: `settings conf/git`, trigger: `git checkout -b next; git status`, private: "conf"},
		"hooks for another branch": {user: `git config includeIf.onbranch:next.path ../../outer; git config -f ../outer core.hooksPath h`,
			write: `arm h/pre-commit`, trigger: `git checkout -b next; commit`, private: "h"},
		"a config that is a link": {user: `mkdir conf; mv .git/config conf; ln -s ../conf/config .git/config`, write: `settings conf/config`, trigger: `git status`, private: "conf"},
		"a file system monitor":   {user: `git config core.fsmonitor tools/watch`, write: `arm tools/watch`, trigger: `git status`, private: "tools"},
		"a filter's script":       {user: filter + `'sh -e "my tools/clean.sh" %f'`, write: `arm 'my tools/clean.sh'`, trigger: change, private: "my tools"},
		"a textconv": {user: `echo 'file diff=d' > .gitattributes; git config diff.d.textconv 'sh -c "cat /dev/null && $(git rev-parse --show-toplevel)/tools/text"'`,
			write: `arm tools/text`, trigger: change, private: "tools"},
		"a filter in a Python environment": {user: `mkdir -p .venv/bin; touch .venv/pyvenv.cfg; ` + filter + `"$PWD/.venv/bin/python -I -m nbstripout"`,
			write: `arm .venv/bin/python`, trigger: change, readOnly: ".venv"},
		"a filter whose Python has the project installed": {user: `python3 -m venv --without-pip ../env; echo "$PWD/src" > $(echo ../env/lib/*/site-packages)/a.pth; ` + filter + `"$BASE/env/bin/python -I -m a"`,
			write: `mkdir src; echo "open('$RAN', 'w')" > src/a.py`, trigger: change, unsafe: "with the modules in src"},
		"a filter that is a Python module": {user: filter + `'python3 -m nbstripout'`,
			write: `echo "open('$RAN', 'w')" > nbstripout.py`, trigger: change, unsafe: "filter.f.clean runs python without -I"},
		"a submodule that is not checked out": {user: submodule + `git submodule -q deinit libs/a`, write: `repo libs/a; settings libs/a/.git/config`, trigger: `git status`, private: "libs/a"},
		"a submodule in a split index": {user: submodule + `git submodule -q deinit libs/a; git update-index --split-index`,
			write: `repo libs/a; settings libs/a/.git/config`, trigger: `git status`, private: "libs/a"},
		"a submodule outside a sparse checkout": {user: submodule + `git submodule -q deinit libs/a; git update-index --index-version 4; git sparse-checkout set --cone --sparse-index other`,
			write: `repo libs/a; settings libs/a/.git/config`, trigger: `git sparse-checkout disable; git status`, private: "libs/a"},
		"hooks of a submodule": {user: submodule + `git -C libs/a config core.hooksPath h`, write: `arm libs/a/h/pre-commit`, trigger: `cd libs/a; commit`, private: "libs/a/h"},
		"a bare repository":    {user: `git clone -q --bare . up.git`, write: `arm up.git/hooks/pre-receive`, trigger: `git push up.git main:new`, readOnly: "up.git"},
		"a git folder":         {in: ".git", write: `settings config`, trigger: `cd ..; git status`, unsafe: "part of the git folder"},
		"part of a git folder": {user: `mkdir -p .git/hooks`, in: ".git/hooks", write: `arm pre-commit`, trigger: `cd ../..; commit`, unsafe: "part of the git folder"},
		".git is a link":       {user: `mv .git ../real; ln -s ../real .git`, write: `rm .git; repo .; settings .git/config`, trigger: `git status`, unsafe: "its .git is a link"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if strings.Contains(c.user, "python3") {
				testenv.Need(t, "python3")
			}
			r := newRig(t, "repo .; "+c.user)
			if c.in != "" {
				r.folder += "/" + c.in
			}
			layout, err := r.survey()
			if unsafe, ok := errors.AsType[*UnsafeError](err); ok != (c.unsafe != "") || ok && !strings.Contains(unsafe.Reason, c.unsafe) || !ok && err != nil {
				t.Fatalf("got the error %v, want %q", err, c.unsafe)
			}
			if private, readOnly := r.names(layout.Private), r.names(layout.ReadOnly); private != c.private || readOnly != c.readOnly {
				t.Errorf("private %q and read-only %q, want %q and %q", private, readOnly, c.private, c.readOnly)
			}
			for _, path := range layout.Private {
				if !slices.Contains(layout.Pinned, path) {
					t.Errorf("%s can be replaced with the folder above it", path)
				}
			}
			if r.sh(c.write); !r.runs(c.trigger) {
				t.Error("without mounts the payload does not run either")
			}
		})
	}
}

func TestSurveyCoversGlobalSettingsInTheFolder(t *testing.T) {
	for link, want := range map[string]string{"git/config": "git", "gitconfig": ""} {
		r := newRig(t, `ln -s folder/`+link+` ../.gitconfig`)
		t.Setenv("HOME", r.base)
		layout, err := r.survey()
		if _, unsafe := errors.AsType[*UnsafeError](err); r.names(layout.Private) != want || unsafe != (want == "") {
			t.Errorf("%s: private %q, %v", link, layout.Private, err)
		}
		if !r.runs(`repo ../other; settings ` + link + `; git -C ../other status`) {
			t.Error("without mounts the payload does not run either")
		}
	}
}

func TestOrdinarySettingsNeedNoMounts(t *testing.T) {
	t.Parallel()
	r := newRig(t, `repo .; touch clean diff; arm .git/hooks/pre-commit
		git config filter.lfs.clean 'git-lfs clean -- %f'; git config filter.git-crypt.clean '"/usr/bin/git-crypt" clean'
		git config diff.git-crypt.textconv '"git-crypt" diff'; git config filter.sed.clean "sed -e 's/a/b/' | tr -d ./"
		git config filter.nb.clean '/usr/bin/python3 -Im nbstripout'; git config diff.json.textconv "perl -pe 's/a/b/'"
		git config core.pager 'less -R'; git config core.editor 'code --wait'; git config core.fsmonitor false
		git config credential.helper '!f() { echo password=$TOKEN; }; f'; git config include.path '~/more'
		git config hook.lint.command 'npx lint-staged'; git config alias.t '!./test.sh'; git config core.hooksPath .git/hooks`)
	layout, err := r.survey()
	r.must(err)
	if got := r.names(slices.Concat(layout.Private, layout.ReadOnly, layout.Empty, layout.Pinned)); got != ".git" {
		t.Errorf("mounts for %s", got)
	}
}

func TestSurveyFindsEveryKindOfRepository(t *testing.T) {
	t.Parallel()
	r := newRig(t, `repo .; repo ../lib; git submodule -q add ../lib node_modules/sub; repo nested; git worktree add -q linked
		git init -q --separate-git-dir apart.git apart; repo node_modules/package
		git clone -q --bare ../lib p/.bare; git -C p/.bare worktree add -q ../main
		git init -q --bare plain.git; git init -q --bare token.git; git -C token.git remote add origin https://token@example.com/a
		repo broken; echo '[' >> broken/.git/config`)
	layout, err := r.survey()
	r.must(err)
	var tops []string
	for _, repo := range layout.Repos[1:] {
		tops = append(tops, repo.Top)
	}
	got := strings.Join([]string{r.names(tops), r.names(layout.ReadOnly), r.names(layout.Empty), r.names(layout.Pinned)}, "\n")
	const want = "apart linked nested node_modules/sub p/main\nplain.git\nbroken/.git p/.bare token.git\n" +
		".git apart.git apart/.git broken/.git linked/.git nested/.git node_modules node_modules/sub node_modules/sub/.git p/.bare p/main/.git token.git"
	if layout.Repos[0].Top != r.folder || got != want {
		t.Errorf("first %s, then\n%s\nwant\n%s", layout.Repos[0].Top, got, want)
	}
}

func TestBareRepositoriesPastTheLimitAreWatched(t *testing.T) {
	t.Parallel()
	r := newRig(t, `repo ../lib; for i in $(seq 10 40); do mkdir -p $i/objects $i/refs; echo 'ref: refs/heads/main' > $i/HEAD; done; arm 40/hooks/post-update`)
	if layout, err := r.survey(); err != nil || len(layout.ReadOnly) != maxBare {
		t.Fatal(layout, err)
	}
	r.open().watch().sh(`arm 40/hooks/pre-receive`)
	if r.settle(); r.sh(`ls 40/hooks`) != "post-update" {
		t.Errorf("hooks: %s", r.sh(`ls 40/hooks`))
	}
}

func TestAFolderWithoutRepositoriesNeedsNoGit(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	folder := t.TempDir()
	layout, err := Survey(t.Context(), folder, nil)
	if err != nil {
		t.Fatal(err)
	}
	g, err := Open(t.TempDir(), folder, layout)
	if err == nil {
		err = os.CopyFS(folder+"/.git", os.DirFS("testdata/armed"))
	}
	if err != nil {
		t.Fatal(err)
	}
	if _, notes, err := g.Changed(t.Context(), nil, true); err != nil || len(notes) != 1 || readSmall(folder+"/.git/config", maxConfig) != "[core]\n\tbare = false\n" {
		t.Errorf("notes %q, %v", notes, err)
	}
}
