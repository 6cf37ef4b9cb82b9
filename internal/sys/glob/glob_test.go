package glob_test

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/sys/glob"
)

func TestBadGlobsAreRefusedWithTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"": "must name something", "/": "must name something", "../x": "must name something", "a//b": "must name something",
		"!a": "negated", "a[": "not closed", `a\`: "escapes nothing", "[[:digit:]]": "range", "~/a": "relative",
		" a": "space", "a\nb": "does not print", "\u200ba": "does not print", "\xff": "does not print",
		"**/a/**/b/**/c/**/d": "more than 3", strings.Repeat("a", glob.MaxLength+1): "limit",
	} {
		if _, err := glob.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", text, err, want)
		}
	}
}

// matchesAbove reports whether g names a file or a folder above it, which is what git answers.
func matchesAbove(g glob.Glob, file string) bool {
	for name := file; name != "."; name = path.Dir(name) {
		if g.Match(name, name != file) {
			return true
		}
	}
	return false
}

func TestRandomGlobsMatchWhatGitMatches(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	random := rand.New(rand.NewPCG(1, 2))
	join := func(parts []string, most int, separator string) string {
		picked := make([]string, 1+random.IntN(most))
		for i := range picked {
			picked[i] = parts[random.IntN(len(parts))]
		}
		return strings.Join(picked, separator)
	}
	top := t.TempDir()
	globs := map[string]glob.Glob{}
	var files []string
	for i := 0; len(globs) < 400; i++ {
		text := join([]string{"a", "b", "ab", ".", "*", "*", "?", "/", "/", "/**/", "[ab]", "[!a]", "[a-c]", "{a,b}", `\*`, "x y"}, 4, "")
		text = []string{"", "", "**/"}[random.IntN(3)] + text + []string{"", "", "", "/**"}[random.IntN(4)]
		g, err := glob.Parse(text)
		if err != nil || strings.HasPrefix(text, "./") || strings.Contains(strings.ReplaceAll("/"+text+"/", "/**/", "/"), "**") {
			continue // git's versions differ on ** next to a letter
		}
		dir := strconv.Itoa(i)
		globs[dir] = g
		if err := os.Mkdir(filepath.Join(top, dir), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(top, dir, ".gitignore"), []byte(text+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		for range 40 {
			files = append(files, dir+"/"+join([]string{"a", "b", "c", "ab", ".a", "a.b", "{a,b}", "*", "x y"}, 4, "/"))
		}
	}
	git := exec.Command("sh", "-c", "git init -q && git -c core.excludesFile= check-ignore -z --stdin")
	git.Dir, git.Stdin = top, strings.NewReader(strings.Join(files, "\x00"))
	out, err := git.Output()
	ignored := strings.Split(string(out), "\x00")
	if slices.Sort(ignored); err != nil || len(ignored) < len(files)/20 {
		t.Fatalf("git ignores %d of %d: %v", len(ignored), len(files), err)
	}
	for _, file := range files {
		dir, name, _ := strings.Cut(file, "/")
		if _, want := slices.BinarySearch(ignored, file); matchesAbove(globs[dir], name) != want {
			t.Fatalf("%+v on %q: git says %v", globs[dir], name, want)
		}
		checkBelow(t, globs[dir], name)
	}
}

func checkBelow(t *testing.T, g glob.Glob, name string) {
	for dir := path.Dir(name); dir != "." && g.Match(name, true); dir = path.Dir(dir) {
		if !g.MayMatchBelow(dir) {
			t.Fatalf("%+v matches %q, but supposedly nothing in %q", g, name, dir)
		}
	}
}

func TestAnAnchoredGlobRulesOutOtherFolders(t *testing.T) {
	g, _ := glob.Parse("./a/*/c")
	for dir, want := range map[string]bool{"a": true, "a/b": true, "a/b/c": false, "b": false} {
		if g.MayMatchBelow(dir) != want {
			t.Errorf("%s: want %v", dir, want)
		}
	}
}

func FuzzAMatchIsNeverRuledOut(f *testing.F) {
	f.Add("a/**/[b-c]*", "a/x/b1")
	f.Add(`/{a}\*/**`, "{a}*/b")
	f.Fuzz(func(t *testing.T, text, name string) {
		if g, err := glob.Parse(text); err == nil && filepath.IsLocal(name) && len(name) < 200 {
			checkBelow(t, g, path.Clean(name))
		}
	})
}
