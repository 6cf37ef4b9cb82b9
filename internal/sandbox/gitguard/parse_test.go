//go:build linux

package gitguard

import (
	"bytes"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentbox/agentbox/internal/testenv"
)

type failer interface{ Fatalf(string, ...any) }

// checkConfig has git read the file that disarming would leave.
func checkConfig(t failer, text string) {
	settings, understood := parseConfig(text)
	canonical := formatConfig(settings)
	if again, ok := parseConfig(canonical); !ok || !slices.Equal(again, settings) {
		t.Fatalf("%q is read back as %q, want %q", canonical, again, settings)
	}
	if understood {
		canonical = text + "\n" + canonical
		settings = slices.Concat(settings, settings)
	}
	git := exec.Command("git", "config", "--file", "-", "--no-includes", "--list", "--null")
	git.Stdin = strings.NewReader(canonical)
	out, err := git.Output()
	var got []setting
	for entry := range strings.SplitSeq(string(out), "\x00") {
		if key, value, ok := strings.Cut(entry, "\n"); ok {
			got = append(got, setting{key, value})
		} else if key != "" {
			got = append(got, setting{key, "true"})
		}
	}
	if err != nil || !slices.Equal(got, settings) {
		t.Fatalf("git reads %q as %q (%v), want %q", canonical, got, err, settings)
	}
}

var configPieces = []string{"[core]\n", `[Remote "a.B"]` + "\n", "[a.b]", "[", "]", "\tname = ", "Key", "=", " ", "\t", "\n", "\n", `"`, `\`, `\"`, `\n`, "#", ";", "\r", "\x00", "\xff", "\ufeff", "v"}

func TestGitReadsADisarmedConfigAsWeDo(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "git")
	rapid.Check(t, func(t *rapid.T) {
		checkConfig(t, "[user]\nname = "+strings.Join(rapid.SliceOfN(rapid.SampledFrom(configPieces), 0, 12).Draw(t, "pieces"), ""))
	})
}

func FuzzConfig(f *testing.F) {
	testenv.Need(f, "git")
	f.Add("[core]\n\tbare = false # no\n[remote \"a\\\"b\"]\n\turl = \" a;b \"\n\tmirror\n")
	f.Fuzz(func(t *testing.T, text string) { checkConfig(t, text) })
}

func TestOnlyHarmlessValuesAreAllowed(t *testing.T) {
	for url, want := range map[string]bool{
		"https://example.com/a": true, "ssh://git@example.com/a": true, "git@example.com:a/b": true, "example.com:/a": true,
		"ext::sh -c a": false, "helper://a": false, "ssh://-oProxyCommand=a/b": false, "-oProxyCommand=a:b": false, "file:///a": false, "/a:b": false,
	} {
		if networkURL.MatchString(url) != want {
			t.Errorf("%s: want %t", url, want)
		}
	}
	for s, want := range map[setting]bool{
		{"filter.lfs.process", "git-lfs filter-process"}: true, {"filter.lfs.process", "git-lfs filter-process; a"}: false,
		{"filter.git-crypt.clean", `"git-crypt" clean`}: true, {"filter.git-crypt.clean", `"./git-crypt" clean`}: false,
		{"submodule.a.update", "none"}: true, {"submodule.a.update", "!a"}: false, {"submodule.a.update", "!a.update=none"}: false,
		{"user.name", "a"}: true, {"remote.a.uploadpack", "a"}: false, {"core.a.bare", "a"}: false,
	} {
		if s.harmless() != want {
			t.Errorf("%q: want %t", s, want)
		}
	}
	const hook = "#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 || { echo >&2 \"\\nIt's missing.\\n\"; exit 2; }\ngit lfs pre-push \"$@\"\n"
	for _, inserted := range []string{"", "$(a)", "`a`", `"; a; "`, `\"`} {
		if lfsHook.MatchString(strings.Replace(hook, "missing", inserted, 1)) != (inserted == "") {
			t.Errorf("a hook of LFS with %s", inserted)
		}
	}
}

func TestIndexEntriesAreThoseThatGitLists(t *testing.T) {
	t.Parallel()
	r := newRig(t, `git init -q sha1; git init -q --object-format=sha256 sha256`)
	part := rapid.SampledFrom([]string{"a", "ab", ".gitignore", "..a", "é", strings.Repeat("long", 60)})
	files := rapid.SliceOfN(rapid.SliceOfN(part, 0, 18), 1, 8)
	for seed := range 12 {
		format, size := "sha1", 20
		if seed%2 == 1 {
			format, size = "sha256", 32
		}
		var entries, name string
		for _, parts := range files.Example(seed) {
			name = strings.Join(append(parts, "file"), "/")
			entries += "160000 " + strings.Repeat("1", 2*size) + "\t" + name + "\n"
		}
		r.must(os.WriteFile(r.base+"/entries", []byte(entries), 0o644))
		want := r.sh("cd " + format + "; rm -f .git/index; git update-index --index-info < ../../entries; " +
			[]string{"", "git update-index --skip-worktree " + name + ";", "git update-index --index-version 4;"}[seed%3] + " git -c core.quotePath=false ls-files")
		index, err := os.ReadFile(r.folder + "/" + format + "/.git/index")
		r.must(err)
		var got []string
		rest, ok := scanIndex(index, size, func(name []byte, mode uint32) {
			if mode == modeGitlink {
				got = append(got, string(name))
			}
		})
		if !ok || len(rest) != size || strings.Join(got, "\n") != want {
			t.Fatalf("seed %d: %q with %d bytes left, want %q", seed, got, len(rest), want)
		}
		if !isSafeIndex(index, size) || !isSafeIndex(index[:len(index)-size-1], size) || isSafeIndex(bytes.ReplaceAll(index, []byte("file"), []byte(".Git")), size) {
			t.Errorf("seed %d: wrongly judged", seed)
		}
	}
}

func FuzzIndex(f *testing.F) {
	f.Add([]byte("DIRC\x00\x00\x00\x04\x00\x00\x00\x01" + strings.Repeat("\x00", 61) + "\x04\x00../a\x00"))
	f.Fuzz(func(t *testing.T, index []byte) {
		scanIndex(index, 20, func(name []byte, _ uint32) {
			if bytes.HasPrefix(name, []byte("../")) && isSafeIndex(index, 20) {
				t.Errorf("%q is safe", name)
			}
		})
	})
}

func checkQuoted(t failer, word string) {
	quoted := "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	if got := splitCommands("a " + quoted + "|b"); word != "" && (len(got) != 2 || !slices.Equal(got[0], []string{"a", word})) {
		t.Fatalf("%s is split into %q", quoted, got)
	}
	readCommand(word)
}

func TestAQuotedWordStaysOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		checkQuoted(t, rapid.StringOf(rapid.RuneFrom([]rune(`a/ '"\;|$()`))).Draw(t, "word"))
	})
}

func FuzzCommand(f *testing.F) {
	f.Add(`sh -c "python3 -m a" | ./b`)
	f.Fuzz(func(t *testing.T, word string) { checkQuoted(t, word) })
}
