package task

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestSettingsNameTheirMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"\ufeffmode: fix\r\nchecks:\r\n- make\r\n": "",
		"mode: fixx":                  `line 1: mode: "fixx" is none of`,
		"\nchecks: make":              "line 2: checks: expected a list",
		"checks:\n- ! grep -q X file": `.agentbox.yml line 2: YAML takes the "!"`,
		"mode: fix\nchecks:\n":        "line 2: checks: has no value",
		"checks:\n- echo a\n  false":  "checks[0]: YAML joins",
		"setup:\n- echo a\n  false":   "setup[0]: YAML joins",
		"workload: echo 'a #b'":       "workload: YAML takes",
		"check: [make]":               "check",
		"replays: [../run]":           "inside the repository",
		"allow: ['a b c d e']":        "allow[0]",
	} {
		if _, err := parseSettings([]byte(text)); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestTheCapRefusesWhatItDoesNotList(t *testing.T) {
	generous := Cap{Agents: []string{"claude"}, Kits: []string{"./k"}, Allow: []string{"*.example.com"}}
	for _, s := range []Settings{{Workload: "claude"}, {Kits: []string{"./k"}}, {Allow: []string{"a.example.com:443"}}} {
		if refused, err := new(Cap).Apply(&s), generous.Apply(&s); refused == nil || err != nil {
			t.Errorf("%+v: got %v and %v", s, refused, err)
		}
	}
}

func TestProtectedFiles(t *testing.T) {
	for file, want := range map[string]bool{
		".github/workflows/ci.yml": true, ".GitHub": true, "docs/CODEOWNERS": true, ".agentbox.yml": true, "tests/login/1.png": true, "tests": true,
		".gitlab/ci/test.yml": true, ".ci/run": true, ".woodpecker.yaml": true, "a/Jenkinsfile": true, ".gitmodules": true,
		"tests/login.go": false, "github/x": false, "main.go": false,
	} {
		if protected(file, []string{"./tests/login/"}) != want {
			t.Errorf("%s: want %v", file, want)
		}
	}
}

// staysText reads a comment as Markdown does, and finds nothing of text outside the code blocks.
func staysText(t *testing.T, text string) {
	comment := (&Result{Report: text, Error: text, Patch: text, Checks: []Check{{Command: text, Output: text}}}).Markdown()
	var fence string
	for _, line := range strings.FieldsFunc(comment, func(r rune) bool { return r == '\n' || r == '\r' }) {
		switch {
		case fence != "":
			if strings.Contains(line, fence) {
				fence = ""
			}
		case strings.HasPrefix(line, "```"):
			fence = strings.TrimSuffix(strings.TrimSuffix(line, "text"), "diff")
		case !strings.HasPrefix(line, "**") && line != "The rest is left out.":
			t.Fatalf("%q escaped from\n%s", line, comment)
		}
	}
	if fence != "" || len(comment) > maxComment+100 {
		t.Fatalf("%d bytes, ending within %q", len(comment), fence)
	}
}

func TestUntrustedTextStaysText(t *testing.T) {
	random, parts := rand.New(rand.NewPCG(1, 2)), []string{"```", "`", "\n", "\r", "@all", "/merge", "<img>", "\xff", strings.Repeat("`", 4000)}
	for range 200 {
		var text string
		for range random.IntN(12) {
			text += parts[random.IntN(len(parts))]
		}
		staysText(t, text)
	}
}

func FuzzUntrustedText(f *testing.F) {
	f.Add("```\n@all")
	f.Add("replays: [a b]")
	f.Fuzz(func(t *testing.T, text string) {
		staysText(t, text)
		if s, err := parseSettings([]byte(text)); err == nil && rank(s.Mode) < 0 {
			t.Errorf("took the mode %q", s.Mode)
		}
	})
}
