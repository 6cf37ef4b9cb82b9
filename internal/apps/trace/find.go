package trace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
)

// ErrNotFound is returned by Find when nothing has the name.
var ErrNotFound = errors.New("no such run")

// List returns the runs under root, newest first and without their steps. The
// error names the folders that could not be read; the others are returned too.
func List(root string) ([]*Trace, error) {
	names, err := runNames(root)
	problems := []error{err}
	traces := []*Trace{}
	for _, name := range names {
		t, err := openRun(filepath.Join(root, name))
		if err == nil && t.Status == Running {
			t, err = Open(t.Dir)
		}
		if err != nil {
			problems = append(problems, err)
			continue
		}
		t.Steps = nil
		traces = append(traces, t)
	}
	slices.SortStableFunc(traces, func(a, b *Trace) int { return b.StartedAt.Compare(a.StartedAt) })
	return traces, errors.Join(problems...)
}

// Find opens the run that ref names: "latest", an id under root or a unique
// prefix of one, or a run's folder.
func Find(root, ref string) (*Trace, error) {
	if ref == "latest" {
		return latest(root)
	}
	if IsRun(ref) {
		return Open(ref)
	}
	names, err := runNames(root)
	if err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return ref == "" || !strings.HasPrefix(name, ref) })
	switch {
	case len(names) == 0:
		err := fault.Inputf("%w: %q is neither an id in %s nor a folder with a %s", ErrNotFound, ref, root, RunFile)
		return nil, fault.Hint(err, "`agentbox runs` lists the runs made in this folder")
	case len(names) > 1 && names[0] != ref:
		return nil, fault.Inputf("%q matches %d runs, such as %s and %s", ref, len(names), names[0], names[1])
	}
	return Open(filepath.Join(root, names[0]))
}

func latest(root string) (*Trace, error) {
	traces, err := List(root)
	switch {
	case len(traces) > 0:
		return Open(traces[0].Dir)
	case err != nil:
		return nil, err
	}
	return nil, fault.Hint(fault.Inputf("%w: %s is empty", ErrNotFound, root), "make one with `agentbox run PATH --task TEXT`")
}

// runNames returns the sorted names of the runs' folders under root.
func runNames(root string) ([]string, error) {
	entries, err := os.ReadDir(root)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list runs: %w", err)
	}
	var names []string
	for _, entry := range entries {
		if entry.Name() != draftDir && IsRun(filepath.Join(root, entry.Name())) {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

// IsRun reports whether dir is a run's folder.
func IsRun(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, RunFile))
	return dir != "" && err == nil
}
