package session

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentbox/agentbox/internal/fault"
)

// folder makes a folder with the given files, all executable, beside a script named run.
func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir, all := t.TempDir(), map[string]string{"run": "#!/bin/sh\n"}
	maps.Copy(all, files)
	for name, content := range all {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestManifestAsPeopleSaveIt(t *testing.T) {
	const manifest = "\uFEFF{\r\n // ours\r\n" + `"command": " ./run ", "args": ["-ü",], "env": {"A": "b"}, "window_title": "ゲーム",
		"packages": ["tk "], "screen": "1024 X 768", "gl": false, "files": {"~/.game/save": "run"}, "collect": ["~/*.log"],` + "\r\n}"
	a, err := Load(filepath.Join(folder(t, map[string]string{ManifestFile: manifest}), ManifestFile))
	if err != nil {
		t.Fatal(err)
	}
	want := Manifest{
		Command: "./run", Args: []string{"-ü"}, Env: map[string]string{"A": "b"}, WindowTitle: "ゲーム", Packages: []string{"tk"},
		Screen: Screen{1024, 768}, Files: Files{".game/save": "run"}, Collect: []string{"~/*.log"},
	}
	if diff := cmp.Diff(want, a.Manifest); diff != "" {
		t.Error(diff)
	}
}

func TestBadManifestNamesTheCause(t *testing.T) {
	for manifest, want := range map[string]string{
		``:                                         "agentbox.json is empty",
		`[]`:                                       "not a JSON object",
		`{}`:                                       `"command" is missing`,
		"{\n\"comand\": \"run\"}":                  `line 2: "comand" is not a field (the fields are args, collect, command,`,
		`{"command": "run", "command": "run"}`:     `"command" is given twice`,
		`{"command": ["run"]}`:                     `"command" must be a string`,
		`{"command": "../run"}`:                    "leads out of its folder",
		`{"command": "./gone"}`:                    `"command" names "./gone": no such file`,
		`{"command": "run --fast"}`:                `"command" names "run --fast"`,
		`{"command": "run", "env": {"A": 1}}`:      `"env" must be an object of strings`,
		`{"command": "run", "env": {"A=": ""}}`:    "cannot be an environment variable",
		`{"command": "run", "screen": "big"}`:      `"screen" must be a size`,
		`{"command": "run", "packages": ["a b"]}`:  "one Debian package",
		`{"command": "run", "files": ["../x"]}`:    "leads out of its folder",
		`{"command": "run", "files": ["gone"]}`:    `"files" names "gone"`,
		`{"command": "run", "collect": ["../x"]}`:  "leads out of its folder",
		strings.Repeat("[", maxManifest):           "limit of 10000 opening brackets",
		strings.Repeat(" ", maxManifest) + `{   }`: "larger than the limit",
	} {
		_, err := Load(folder(t, map[string]string{ManifestFile: manifest}))
		if fault.Status(err) != fault.StatusInput || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: error is %.200v, want %s", manifest, err, want)
		}
	}
}

func TestFileThatCannotRunIsRefusedBeforeASandboxIsMade(t *testing.T) {
	elf := func(machine string) string { return "\x7fELF\x02\x01\x01" + strings.Repeat("\x00", 11) + machine }
	for content, want := range map[string]string{
		elf("\xf3\x00"):       "wrong architecture: it is riscv64, and the sandbox is " + runtime.GOARCH,
		elf("\x00\x00"):       "damaged or incomplete",
		"MZ\x90\x00":          "a Windows program",
		"\xcf\xfa\xed\xfe":    "a macOS program",
		"#!/bin/sh\r\ntrue\r": "Windows line ends",
		"\uFEFF#!/bin/sh\n":   "byte order mark",
		"":                    "neither a Linux executable nor a script",
	} {
		_, err := Load(filepath.Join(folder(t, map[string]string{"game": content}), "game"))
		if fault.Status(err) != fault.StatusInput || !strings.Contains(err.Error(), want) || len(fault.Hints(err)) == 0 {
			t.Errorf("%q: error is %v, want %s with a hint", content, err, want)
		}
	}
}

func TestDigestFollowsDataButNotKeptRuns(t *testing.T) {
	digest := func(files map[string]string) string {
		files[ManifestFile] = `{"command": "run"}`
		a, err := Load(folder(t, files))
		if err != nil {
			t.Fatal(err)
		}
		return a.Digest(nil)
	}
	plain := digest(map[string]string{"data/level": "1"})
	if digest(map[string]string{"data/level": "2"}) == plain {
		t.Error("a changed data file went unnoticed")
	}
	if digest(map[string]string{"data/level": "1", ".git/HEAD": "x", "tests/a/run.json": "{}"}) != plain {
		t.Error("a hidden folder or a kept run changed the digest")
	}
}

func FuzzManifest(f *testing.F) {
	f.Add(`{"command": "a", "screen": "640x480", "files": ["b"], "env": {"c": "d"}, /**/}`)
	f.Fuzz(func(t *testing.T, text string) {
		m, err := parseManifest("f", []byte(text))
		if err != nil {
			return
		}
		stored, _ := json.Marshal(m)
		if again, err := parseManifest("f", stored); err != nil || again.Command != m.Command || again.Screen != m.Screen {
			t.Errorf("%s was read back as %+v: %v", stored, again, err)
		}
	})
}
