package hide

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/fspath"
	"github.com/agentbox/agentbox/internal/sys/plural"
)

const namesShown = 3

// hiding is the sentence for paths that have just been hidden.
func (s *Set) hiding(paths []string, found *listing) string {
	return fmt.Sprintf("Hiding %s: %s. To show one, use --include GLOB.", plural.Count(len(paths), "path"), s.someNames(paths, found))
}

func (s *Set) summarize(found *listing) string {
	var parts []string
	if hidden := slices.Collect(maps.Keys(found.hidden)); len(hidden) > 0 {
		parts = append(parts, s.hiding(hidden, found))
	}
	own := slices.DeleteFunc(slices.Collect(maps.Keys(found.own)), found.hides)
	if len(own) > 0 {
		parts = append(parts, "Showing what git ignores but a session made: "+s.someNames(own, found)+".")
	}
	for _, r := range s.rules.globs {
		if r.source == flag && !found.matched[r] && !s.mayMatchUnseen(r, found) {
			parts = append(parts, fmt.Sprintf("Nothing matches %s %q.", map[bool]string{true: "--include", false: "--hide"}[r.include], r.text))
		}
	}
	return strings.Join(parts, " ")
}

// mayMatchUnseen reports whether a rule names a path in a hidden folder, where the walk did not look for it.
func (s *Set) mayMatchUnseen(r *rule, found *listing) bool {
	for path, why := range found.hidden {
		if !r.include && why.isDir && r.glob.Anchored() && r.mayMatchBelow(path) {
			return true
		}
	}
	return false
}

// someNames lists the first few paths, those nearest to the top first.
func (s *Set) someNames(paths []string, found *listing) string {
	paths = slices.SortedFunc(slices.Values(paths), func(a, b string) int {
		return cmp.Or(strings.Count(a, "/")-strings.Count(b, "/"), strings.Compare(a, b))
	})
	for i, path := range paths[:min(len(paths), namesShown)] {
		if paths[i] = fspath.Relative(s.folder, path); found.hidden[path].isDir {
			paths[i] += "/"
		}
	}
	return firstFew(paths)
}

func firstFew(names []string) string {
	var shown []string
	for _, name := range names[:min(len(names), namesShown)] {
		shown = append(shown, printableName(name))
	}
	if len(names) > namesShown {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), len(names)-namesShown)
	}
	return strings.Join(shown, ", ")
}

// printableName returns a name that a sandbox may have chosen, fit for one line of a terminal.
func printableName(name string) string {
	const longest = 200
	if len(name) > longest {
		name = "..." + name[len(name)-longest:]
	}
	if fault.Printable(name) != name || strings.ContainsAny(name, "\n\r\t") {
		return strconv.Quote(name)
	}
	return name
}
