package livegit

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/sys/fspath"
)

// A view says which paths of the working tree the sandbox shares with the user.
type view struct {
	folders pathSet // the parts that are mounted; none for all
	hidden  pathSet
	// guarded are the hidden and the protected paths, and above are the folders that hold
	// them. Both are in lower case, as a file system may ignore case.
	guarded, above pathSet
}

func (s *state) view() view {
	v := view{folders: pathSet{}, hidden: pathSet{}, guarded: pathSet{}, above: pathSet{}}
	if !s.isMounted(s.Top) {
		for _, folder := range s.Folders {
			v.folders[fspath.Relative(s.Top, folder)] = true
		}
	}
	for i, name := range slices.Concat(s.Hidden, s.Protected) {
		if name == rawPath(s.Top) || !fspath.Within(s.Top, string(name)) {
			continue
		}
		name := fspath.Relative(s.Top, string(name))
		if i < len(s.Hidden) {
			v.hidden[name] = true
		}
		v.guarded[strings.ToLower(name)] = true
		v.above.addParents(strings.ToLower(name))
	}
	return v
}

func (v view) isOutside(name string) bool {
	return len(v.folders) > 0 && !v.folders.holds(path.Dir(name))
}

func (v view) isGuarded(name string) bool {
	name = strings.ToLower(name)
	return v.guarded.holds(name) || v.above[name]
}

// mask tells git not to look at the files that the sandbox does not have, or has only as a
// stand-in. It reports whether that changed the index.
func (v view) mask(x *index) (changed bool) {
	for i, e := range x.entries {
		if e.more&skipWorktree == 0 && e.flags&flagStage == 0 && (v.isOutside(e.path) || v.hidden.holds(e.path)) {
			x.entries[i].more |= skipWorktree
			changed = true
		}
	}
	return changed
}

// hiddenPatterns returns a line for each hidden path, which starts with prefix.
func (v view) hiddenPatterns(prefix string) string {
	var lines strings.Builder
	for _, name := range slices.Sorted(maps.Keys(v.hidden)) {
		lines.WriteString(prefix + pattern(name) + "\n")
	}
	return lines.String()
}

// sparsePatterns returns the user's patterns, if any, narrowed to the view. Git sets the
// flags of [view.mask] from them whenever it changes the working tree.
func (v view) sparsePatterns(users string) string {
	patterns := users + "\n"
	for _, dir := range v.parents() {
		patterns += "!" + pattern(dir) + "*\n"
	}
	for _, folder := range keysOf(v.folders) {
		patterns += pattern(folder) + "/\n"
	}
	return patterns + v.hiddenPatterns("!")
}

// parents returns the folders above the mounted ones, from "" for the top. The others end with a slash.
func (v view) parents() (dirs []string) {
	for folder := range v.folders {
		for i, c := range "/" + folder {
			if c == '/' {
				dirs = append(dirs, folder[:i])
			}
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// rebasePatterns returns the lines of the .gitignore in dir as they would be written at the top.
func rebasePatterns(dir, lines string) string {
	var rebased strings.Builder
	for line := range strings.SplitSeq(lines, "\n") {
		line = strings.TrimSuffix(line, "\r")
		rule, negated := strings.CutPrefix(line, "!")
		bare := strings.TrimRight(rule, "/ ")
		if bare == "" || line[0] == '#' {
			continue
		}
		if negated {
			rebased.WriteByte('!')
		}
		if !strings.Contains(bare, "/") {
			rule = "**/" + rule
		}
		rebased.WriteString(pattern(dir) + strings.TrimPrefix(rule, "/") + "\n")
	}
	return rebased.String()
}

// pattern returns a pattern for one path. No pattern can have a line break, so any character matches that.
func pattern(name string) string { return "/" + patternEscapes.Replace(name) }

var patternEscapes = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, ` `, `\ `, "\n", "?", "\r", "?")
