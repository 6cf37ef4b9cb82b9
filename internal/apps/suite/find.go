package suite

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox"
)

// maxTests bounds a suite, all of whose runs are held in memory.
const maxTests = 10_000

// A Test is a kept run.
type Test struct {
	// Name is the path of the run's folder, starting with the folder that the user named.
	Name string

	run  *trace.Trace
	kits *sandbox.LoadedKits
	err  error // why the run cannot be read
}

// Find returns the tests in and below the folders, each once, sorted by name. Each folder must
// have one. A run that is damaged is returned too, and will be Broken. warn is called for
// folders that cannot be searched.
func Find(dirs []string, warn func(error)) ([]Test, error) {
	f := finder{seen: map[string]bool{}, warn: warn}
	for _, dir := range dirs {
		if info, err := os.Stat(dir); err != nil {
			return nil, fault.Inputf("find tests: %w", err)
		} else if !info.IsDir() {
			return nil, fault.Hint(fault.Inputf("find tests: %s is not a folder", dir), "name a kept run's folder, or one above it")
		}
		switch found := f.search(filepath.Clean(dir)); {
		case len(f.tests) > maxTests:
			return nil, fault.Hint(fault.Inputf("find tests: more than the limit of %d", maxTests), "name fewer folders")
		case !found:
			err := fault.Inputf("find tests: there is no kept run below %s", dir)
			return nil, fault.Hint(err, "keep one with `agentbox runs keep latest tests/NAME`")
		}
	}
	slices.SortFunc(f.tests, func(a, b Test) int { return strings.Compare(a.Name, b.Name) })
	return f.tests, nil
}

type finder struct {
	tests []Test
	seen  map[string]bool // by real path
	warn  func(error)
}

// search reports whether there is a test in or below dir.
func (f *finder) search(dir string) (found bool) {
	if looksLikeRun(dir) {
		return f.add(dir)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		f.warn(fault.Inputf("find tests: %w", err))
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		// A link may be a run, but is not searched, since it could lead in a circle.
		linkToRun := entry.Type() == fs.ModeSymlink && looksLikeRun(path)
		if (entry.IsDir() || linkToRun) && !skipped(entry.Name()) && len(f.tests) <= maxTests && f.search(path) {
			found = true
		}
	}
	return found
}

// add reports whether the run in dir is a test.
func (f *finder) add(dir string) bool {
	run, err := trace.Open(dir)
	if err == nil && run.Agent == "replay" {
		return false // the record of a replay, left by --out
	}
	place, _ := filepath.Abs(dir)
	if resolved, err := filepath.EvalSymlinks(place); err == nil {
		place = resolved
	}
	if !f.seen[place] {
		f.seen[place], f.tests = true, append(f.tests, Test{Name: dir, run: run, err: err})
	}
	return true
}

// looksLikeRun reports whether dir has at least two of a run's files. So a run that has lost
// one is still found, and another program's run.json is not.
func looksLikeRun(dir string) bool {
	present := 0
	for _, name := range []string{trace.RunFile, trace.StepsFile, trace.ActionsFile} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			present++
		}
	}
	return present >= 2
}

// skipped reports whether a folder holds none of the project's own tests: it is git's, other
// people's code, the runs that were not kept, or a run that is still being copied by `runs
// keep`.
func skipped(name string) bool {
	draft := strings.HasPrefix(name, ".") && strings.HasSuffix(name, ".tmp")
	return draft || name == ".git" || name == "node_modules" || name == ".agentbox"
}
