package hide

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/fault"
)

func TestWhatIsHidden(t *testing.T) {
	for name, c := range map[string]struct {
		script, dir, hidden, generated string
		rules                          Rules
	}{
		"every ignore file": {
			script: `ignore .env '*.key' '!public.key'; put a/main ~/.config/git/ignore; echo local >a/.gitignore; commit
				echo mine >.git/info/exclude; echo .envrc >~/.config/git/ignore; put .env a/.env a/local local a/b.key public.key mine .envrc`,
			hidden: ".env .envrc a/.env a/b.key a/local mine",
		},
		"core.excludesFile": {script: `commit; echo key >~/i; git config --global core.excludesFile ~/i; put key new`, hidden: "key"},
		"from above":        {script: `ignore .env /a/x; put a/main; commit; put .env a/.env a/x`, dir: "a", hidden: "a/.env a/x"},
		"no repository":     {script: `ignore .env; put .env a/.env a/b k ~/.config/git/ignore; echo k >~/.config/git/ignore`, hidden: ".env a/.env k"},
		"an ignored folder that is named": {
			script: `ignore scratch; commit; put scratch/a scratch/b; echo b >scratch/.gitignore`, dir: "scratch", hidden: "scratch/b",
		},
		"nested repositories and submodules": {
			script: `mkdir sub; (cd sub; ignore s; put kept.log; commit); ignore '*.log'; commit; mkdir n; (cd n; commit; echo t >.git/info/exclude); put sub/s n/t n/u`,
			hidden: "n/t sub/s",
		},
		"tracked though ignored": {script: `put d/kept kept; commit; ignore d kept; put d/new`, hidden: "d/new"},
		"a folder counts once, if it is ignored itself": {
			script: `ignore data '*.log'; commit; put data/a data/b/c logs/a.log new/x new/deep/y.log`, hidden: "data logs/a.log new/deep/y.log",
		},
		"dependencies and builds": {
			script: `ignore node_modules 'dist/*' '!.gitkeep' env myenv .terraform .direnv '*.log' target; put dist/.gitkeep src/m; commit
				put node_modules/a.log src/__pycache__/m dist/app env/prod myenv/pyvenv.cfg .terraform/s .direnv/e out/x target; echo '*' >out/.gitignore`,
			hidden: ".direnv .terraform env target", generated: "dist myenv node_modules out src/__pycache__",
		},
		"a build folder that is source": {
			script: `ignore '*.env'; put build/make.sh node_modules/kept; commit; put build/a.env vendor/b.env vendor/new target/CACHEDIR.TAG`,
			hidden: "build/a.env vendor/b.env", generated: "target",
		},
		"compiled files": {
			script: `ignore '*' '!*/'; commit; put a.o b.pyc Cargo.lock run.sh config.h c/config.h c/stamp-h1 .husky/_/h
				printf '\177ELF' >app; cp app core; chmod +x app run.sh`,
			hidden: "config.h core run.sh",
		},
		"links": {
			script: `ignore '*.link'; put example; commit; put real d/f ../outside
				ln -s real a.link; ln -s example b.link; ln -s d c.link; ln -s ../outside d.link; ln -s gone e.link; ln -s .. up`,
			hidden: "real",
		},
		"a link that is named": {script: `put real; ln -s real link; commit`, rules: Rules{Hide: []string{"link"}}, hidden: "real"},
		"odd names": {
			script: `ignore '*.key'; commit; put ':(top)a.key' '-b.key' '*' 'c"é.key' "$(printf 'd\n.key')"; mkfifo e.key`,
			hidden: "-b.key :(top)a.key c\"é.key d\n.key e.key",
		},
		"hide": {
			script: `ignore node_modules; put a/x.pem docs/y a/docs; commit; put node_modules/p/z.pem`,
			rules:  Rules{Hide: []string{"*.pem", "docs/"}}, hidden: "a/x.pem docs node_modules/p/z.pem", generated: "node_modules",
		},
		"include": {
			script: `ignore '.env*' secrets data; commit; put .env .env.test secrets/prod secrets/dev/key secrets/dev/other secrets/more/x data/a`,
			rules:  Rules{Include: []string{".env.test", "secrets/dev/key", "./data"}}, hidden: ".env secrets/dev/other secrets/more secrets/prod",
		},
		"the more exact rule decides": {
			script: `ignore '.env*' data; put a.pem public.pem; commit; put .env .env.prod data/a data/b.pem`,
			rules:  Rules{Include: []string{".env*", "public.pem", "data"}, Hide: []string{".env.prod", "*.pem"}}, hidden: ".env.prod a.pem data/b.pem",
		},
		"lasting settings": {
			script: `ignore '*.env'; put a/x a/y y z; commit; put a/t.env t.env u.env
				printf 'include: [u.env]\nhide: [x, z]\nfolders:\n  %s/a: {include: [t.env], hide: [/y]}' "$PWD" >../config/config.yaml`,
			rules: Rules{Include: []string{"z"}}, hidden: "a/x a/y t.env",
		},
		"lasting settings of the folder above": {
			script: `put a/x a/y; printf 'folders:\n  %s: {hide: [a/x]}' "$PWD" >../config/config.yaml`, dir: "a", hidden: "a/x",
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, c.script)
			for range 2 { // the memory changes nothing
				s := p.open(c.dir, c.rules)
				p.same(s.Hidden(), c.hidden)
				p.same(s.Generated(), c.generated)
				s.Close()
			}
		})
	}
}

func TestRandomTreesHideWhatGitIgnores(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	pick := func(list string) string { words := strings.Fields(list); return words[random.IntN(len(words))] }
	p := newProject(t, "git init -q")
	var tracked []string
	for i := range 60 {
		for range 14 {
			name, text := fmt.Sprint(i), ""
			for range random.IntN(4) {
				name += "/" + pick("p q r")
			}
			if random.IntN(4) == 0 {
				name, text = name+"/.gitignore", pick("p q/ /r * *.x p/* **/q/f")+"\n"+pick("!f !*/ !q g !*.x")
			} else if name += "/" + pick("f g f.x"); random.IntN(4) == 0 {
				tracked = append(tracked, name)
			}
			_ = os.MkdirAll(filepath.Dir(p.top+"/"+name), 0o755)
			if err := os.WriteFile(p.top+"/"+name, []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
	p.sh("git add -f " + strings.Join(tracked, " "))
	want := strings.Fields(p.sh("git ls-files --others --ignored --exclude-standard | grep -v gitignore"))
	var got []string
	for _, path := range p.open("", Rules{}).Hidden() {
		got = append(got, slices.DeleteFunc(filesIn(path, nil), func(f string) bool { return strings.HasSuffix(f, ".gitignore") })...)
	}
	if slices.Sort(got); len(want) < 50 {
		t.Fatalf("git ignores only %d files", len(want))
	}
	p.same(got, strings.Join(want, " "))
}

func TestAnIgnoredSocketIsHidden(t *testing.T) {
	p := newProject(t, "ignore s; commit")
	t.Chdir(p.top)
	listener, err := net.Listen("unix", "s")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	p.hides("", Rules{}, "s")
}

func TestAlwaysAndAbsoluteGlobs(t *testing.T) {
	p := newProject(t, "put build/args a/b c; ignore build c; commit")
	p.hides("", Rules{Always: []string{p.top + "/build/args", "/elsewhere"}, Hide: []string{p.top + "/a/b"}, Include: []string{p.top + "/c"}}, "a/b build/args")
}

func TestRulesKeepTheirMeaningInTheFolderAbove(t *testing.T) {
	p := newProject(t, "put x y b/z '[a]/x' '[a]/y' '[a]/b/z' '[a]/w' '[a]/c/v'")
	rules := Rules{Hide: []string{"/x", "./y", "b/z", "v", p.top + "/[[]a]/w"}}
	p.hides("", rules.From(p.top, p.top+"/[a]"), "[a]/b/z [a]/c/v [a]/w [a]/x [a]/y")
}

func TestAnInnerFolderThatIsNamedIsShownButNotItsSecrets(t *testing.T) {
	p := newProject(t, "ignore data .env; put src/m; commit; put src/.env data/x data/in/a data/in/b; echo b >data/in/.gitignore")
	p.hides("", Rules{}, "data src/.env")
	p.hides("", Rules{Folders: []string{p.top + "/src", p.top + "/data/in"}}, "data/in/b data/x src/.env")
}

func TestGitRunsAtMostTwiceAndNotForAnEmptyFolder(t *testing.T) {
	p := newProject(t, `put ../bin/git; printf '#!/bin/sh\necho >>%s/../calls\nexec %s "$@"' "$PWD" "$(command -v git)" >../bin/git; chmod +x ../bin/git
		mkdir empty; ignore .env; put a/m b/m; commit; put a/.env b/c/.env`)
	t.Setenv("PATH", p.top+"/../bin:"+os.Getenv("PATH"))
	p.hides("empty", Rules{}, "")
	p.sh("! test -e ../calls")
	p.hides("", Rules{}, "a/.env b/c/.env")
	p.sh(`test "$(wc -l <../calls)" = 2`)
}

func TestWithoutGitOnlyRulesHide(t *testing.T) {
	p := newProject(t, "ignore a; put a b")
	t.Setenv("PATH", "")
	p.hides("", Rules{Hide: []string{"b"}}, "b")
}

func TestWhatCannotBeCoveredIsRefused(t *testing.T) {
	for script, want := range map[string]string{
		fmt.Sprintf(`mkdir logs; for i in $(seq 0 %d); do : >logs/$i.log; done`, MaxHidden): "801 in ",
		`put "$(printf '\377')/a.log"`: "not UTF-8",
	} {
		_, err := newProject(t, "ignore '*.log'; "+script).find("", Rules{})
		if !errors.Is(err, ErrTooMany) || !strings.Contains(err.Error(), want) || len(fault.Hints(err)) == 0 {
			t.Errorf("got %v, want %q and a hint", err, want)
		}
	}
}

func TestAPipeForAnIgnoreFileIsRefused(t *testing.T) {
	for _, dir := range []string{"a", "build"} {
		_, err := newProject(t, "put "+dir+"/f; mkfifo "+dir+"/.gitignore").find("", Rules{})
		if err == nil || !strings.Contains(err.Error(), dir+"/.gitignore is not a regular file") {
			t.Error(err)
		}
	}
}

func TestSummary(t *testing.T) {
	p := newProject(t, "put src/m")
	if got := p.open("", Rules{}).Summary(); got != "" {
		t.Error(got)
	}
	p.sh(`ignore '*.key' data; put a/b.key data/x z.key "$(printf 'e\033.key')"`)
	got := p.open("", Rules{Include: []string{"typo"}, Hide: []string{"data/x", "*.kee"}}).Summary()
	const want = `Hiding 4 paths: data/, "e\x1b.key", z.key and 1 more. To show one, use --include GLOB. Nothing matches --include "typo". Nothing matches --hide "*.kee".`
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestSkips(t *testing.T) {
	p := newProject(t, "ignore data dist '*.o'; put build/m a/node_modules/m; commit; put data/x dist/y z.o")
	s := p.open("", Rules{})
	for name, want := range map[string]bool{
		"data/x": true, "dist/later": true, "z.o": true, "new/node_modules/later": true,
		"build/m": false, "a/node_modules/m": false, "node_modules": false, "datax": false,
	} {
		if s.Skips(p.top+"/"+name, false) != want {
			t.Errorf("%s: want %v", name, want)
		}
	}
}

func TestIncludedListsWhatAClonesGetsAndLoses(t *testing.T) {
	p := newProject(t, `ignore '.env*' data dist c/key; put docs/a docs/b m; commit; put .env .env.test data/a data/b/c data/x.pem dist/app dist/other c/key`)
	p.hides("", Rules{}, ".env .env.test c/key data")
	p.sh("mv c d; commit")
	include, hide, err := Included(t.Context(), p.dirs, p.top, p.repos(p.top), Rules{Include: []string{".env.test", "data", "dist/app", "m"}, Hide: []string{"docs", "*.pem"}})
	if err != nil {
		t.Fatal(err)
	}
	p.same(include, ".env.test data/a data/b/c dist/app")
	p.same(hide, "d/key docs/a docs/b")
}
