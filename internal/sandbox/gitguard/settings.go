package gitguard

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/sys/fspath"
)

// config leaves only harmless settings, and the user's own, in a config file.
func (e *exam) config(name string) error {
	text, err := e.content(e.dir, name, maxConfig)
	if errors.Is(err, fs.ErrNotExist) && name == "config" && len(e.Overrides) > 0 && !e.trusting && e.has("HEAD") && !e.has("commondir") {
		// A repository needs no config file to obey the global one.
		if err = e.create(name, ""); errors.Is(err, fs.ErrExist) {
			text, err = e.content(e.dir, name, maxConfig)
		}
	}
	if err != nil {
		return err
	}
	_, dropped, armed := e.sift(name, text)
	if len(dropped) == 0 || e.trust(e.path(name), text) {
		return nil
	}
	clean := func(current string, displaced []string) string {
		kept, _, _ := e.sift(name, current)
		for _, version := range slices.Backward(displaced) {
			lost, _, _ := e.sift(name, version)
			kept = append(slices.DeleteFunc(lost, func(s setting) bool {
				return slices.ContainsFunc(kept, func(k setting) bool { return k.Key == s.Key })
			}), kept...)
		}
		return formatConfig(kept)
	}
	if e.rewrite(name, text, clean) != nil {
		return e.reject(e.dir, name, text) // on a full disk, a file can still be renamed
	}
	e.record(e.Name(), armed, dropped...)
	return nil
}

// sift returns the settings that a config file should have, and names for how that differs from
// what it has. armed says that git would have run something.
func (e *exam) sift(name, text string) (kept []setting, dropped []string, armed bool) {
	settings, understood := parseConfig(text)
	if !understood {
		dropped, armed = append(dropped, "lines of "+name+" in an unusual form"), true
		e.mayLeadIntoTree()
	}
	for _, s := range settings {
		overridden := slices.ContainsFunc(e.Overrides, func(o setting) bool { return o.Key == s.Key && o != s })
		if e.old && s.Key == "core.worktree" && !e.allows(s, settings) {
			e.trusting = false // it was harmless where an earlier sandbox left it, but has been moved
		}
		switch {
		case slices.Contains(e.Overrides, s) || !overridden && e.allows(s, settings):
			kept = append(kept, s)
		case e.trust(e.path(name), "\x00"+s.Key+"\x00"+s.Value):
			if kept = append(kept, s); s.arms() {
				e.mayLeadIntoTree()
			}
		default:
			section, _, last := s.parts() // a subsection may be a URL with a token
			dropped = append(dropped, section+"."+last)
			armed = armed || s.arms()
		}
	}
	for _, o := range e.Overrides {
		if name == "config" && !slices.ContainsFunc(kept, func(s setting) bool { return s.Key == o.Key }) {
			kept, dropped = append(kept, o), append(dropped, "your global "+o.Key)
			e.mayLeadIntoTree()
		}
	}
	return kept, dropped, armed
}

// allows reports whether a setting is harmless in this repository, which has all.
func (e *exam) allows(s setting, all []setting) bool {
	section, subsection, name := s.parts()
	switch {
	case s.harmless():
		return true
	case s.isURL():
		return networkURL.MatchString(s.Value) || e.isPlainPath(s.Value)
	case section == "remote" && name == "promisor":
		// Any command may fetch from such a remote, and a local one's own settings would count.
		isURL := func(s setting) bool { return s.Key == "remote"+subsection+".url" }
		return slices.ContainsFunc(all, isURL) &&
			!slices.ContainsFunc(all, func(s setting) bool { return isURL(s) && !networkURL.MatchString(s.Value) })
	case s.Key == "core.worktree":
		// A submodule's working tree points back at it. Git would check files out into any other folder too.
		tree, direct := e.directWay(e.Name(), e.Name(), s.Value)
		e.dependsOn(e.Name(), tree+"/.git")
		target, isPointer := pointerTarget(readSmall(tree+"/.git", maxPath))
		return direct && fspath.Within(e.Folder, tree) && (tree+"/.git" == e.Name() || isPointer && filepath.Clean(from(tree, target)) == e.Name())
	}
	return false
}

// isPlainPath reports whether a URL is a path that leads to no repository that a sandbox can write unwatched.
func (e *exam) isPlainPath(url string) bool {
	path, ok := localPath(url)
	if !ok {
		return false
	}
	for _, suffix := range []string{"", ".git"} {
		for _, step := range follow(from(strings.TrimSuffix(e.Name(), "/.git"), path+suffix)).steps {
			if e.dependsOn(e.Name(), step.path); fspath.WithinAny(e.offside, step.path) {
				return false
			}
		}
	}
	return true
}
