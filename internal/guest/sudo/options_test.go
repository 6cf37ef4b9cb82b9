//go:build linux

package sudo

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestParseReadsWhatScriptsWrite(t *testing.T) {
	for line, want := range map[string]string{
		"apt-get -y install":        "{    [] [apt-get -y install]}",
		"-nE -u agent B=2 -- id":    "{nE agent   [B=2] [id]}",
		"-Euagent -- -x":            "{E agent   [] [-x]}",
		"-u #70 -g#71 A=1 -H id -u": "{H 70 71  [A=1] [id -u]}",
		"--user=agent --login":      "{i agent   [] []}",
		"--user db --chdir /x id":   "{ db  /x [] [id]}",
		"--preserve-env=PATH make":  "{E    [] [make]}",
		"-S -p Password: /a=b":      "{S    [] [/a=b]}",
		"-v":                        "{v    [] []}",
		"-u":                        "error",
		"-e file":                   "error",
		"--chroot=/ id":             "error",
		"":                          "error",
	} {
		got := "error"
		if o, err := parse(strings.Fields(line)); err == nil {
			got = fmt.Sprint(o)
		}
		if got != want {
			t.Errorf("sudo %s: got %q, want %q", line, got, want)
		}
	}
}

// checkTail checks that a command is always the end of what was typed, unchanged.
func checkTail(t *testing.T, line string) {
	args := strings.Split(line, " ")
	if o, err := parse(args); err == nil && !slices.Equal(o.args, args[len(args)-len(o.args):]) {
		t.Errorf("sudo %s would run %q", line, o.args)
	}
}

func TestParseNeverAltersTheCommand(t *testing.T) {
	r, words := rand.New(rand.NewPCG(1, 2)), strings.Fields("-u -E -i -g -- - --user A=1 = id root -x")
	for range 2000 {
		r.Shuffle(len(words), func(i, j int) { words[i], words[j] = words[j], words[i] })
		checkTail(t, strings.Join(words[:r.IntN(6)], " "))
	}
}

func FuzzParse(f *testing.F) {
	f.Add("-u root A=1 id")
	f.Fuzz(checkTail)
}

func TestAShellGetsTheWordsAsTheyWere(t *testing.T) {
	words := []string{"", "a  b", `"'\`, "`id`", "$(id)", "${A}", "*", "a;b", "line\nbreak"}
	out, err := exec.Command("sh", "-c", shellLine(append([]string{"printf", "%s|"}, words...))).Output()
	if want := strings.Join(words, "|") + "|"; err != nil || string(out) != want {
		t.Errorf("got %q, %v, want %q", out, err, want)
	}
}
