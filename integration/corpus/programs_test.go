//go:build integration

package corpus

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/agentbox/agentbox/internal/testenv"
)

// A program is a folder with script.jsonl and some builds: app, changed, which
// has a regression, and perhaps the rebuilds harmless and threaded.
type program struct {
	name, kind string
	// step is the first whose screen shows the regression.
	step int
	// sample is set for a program that lies outside the repository. A folder of
	// its name in testdata adds to it, and may replace its app and its script.
	sample bool
	// short is set for those that run without -long. Their images are quick to build.
	short bool
}

var programs = []program{
	{name: "calculator", kind: "GTK 4", step: 5, sample: true},
	{name: "mousepad", kind: "GTK 3", step: 0, sample: true},
	{name: "featherpad", kind: "Qt", step: 0, sample: true},
	{name: "libreoffice", kind: "Its own toolkit", step: 2, sample: true},
	{name: "swing", kind: "Java", step: 2, sample: true},
	{name: "web", kind: "Chromium and a server", step: 3, sample: true},
	{name: "mines", kind: "GTK 3, random", step: 0, sample: true, short: true},
	{name: "doom", kind: "SDL 2", step: 4, sample: true},
	{name: "aliens", kind: "pygame, random", step: 2, sample: true},

	{name: "gears", kind: "OpenGL, never blocks", step: 0},
	{name: "ltris", kind: "SDL 2, random", step: 5},
	{name: "godot", kind: "Godot, random", step: 3},
	{name: "firefox", kind: "Firefox, random", step: 4},
	{name: "xterm", kind: "A terminal game, random", step: 5, short: true},
	{name: "dice", kind: "Static Go, random", step: 4, short: true},
}

// goFlags are the compiler's for each build of a program that has Go source.
var goFlags = map[string][]string{
	"app":      nil,
	"changed":  {"-tags=changed"},
	"harmless": {"-tags=harmless", "-gcflags=-N -l", "-ldflags=-s"},
	"threaded": {"-tags=harmless,threaded", "-gcflags=-N -l", "-ldflags=-s"},
}

// copyTo puts the program's script and builds into a project's folder.
func (p program) copyTo(t *testing.T, dir string) {
	if p.sample {
		must(t, os.CopyFS(dir, os.DirFS(testenv.Samples(t, "programs/"+p.name))))
	}
	own := filepath.Join("testdata", p.name)
	for _, name := range []string{"app", "script.jsonl"} {
		if exists(filepath.Join(own, name)) {
			must(t, os.RemoveAll(filepath.Join(dir, name)))
		}
	}
	if exists(own) {
		must(t, os.CopyFS(dir, os.DirFS(own)))
	}
	if source := filepath.Join(own, "source"); exists(source) {
		for build, flags := range goFlags {
			args := append([]string{"build", "-buildvcs=false", "-o", filepath.Join(dir, build, p.name)}, flags...)
			folder{source, []string{"CGO_ENABLED=0"}}.mustRun(t, "go", args...)
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
