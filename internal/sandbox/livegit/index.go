package livegit

import (
	"context"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// A version is what a tree or an index has at a path. The zero version is nothing.
type version struct {
	Mode uint32 `json:"mode,omitempty"`
	Hash string `json:"hash,omitempty"`
}

func parseVersion(mode, hash string) version {
	if n, _ := strconv.ParseUint(mode, 8, 32); n != 0 {
		return version{uint32(n), hash}
	}
	return version{}
}

// stages are the entries of one path: none, one, or the sides of a conflict.
type stages []entry

func (s stages) equal(other stages) bool {
	return slices.EqualFunc(s, other, func(a, b entry) bool {
		return a.hash == b.hash && a.mode() == b.mode() && a.flags&flagStage == b.flags&flagStage && a.more&intentToAdd == b.more&intentToAdd
	})
}

func (s stages) is(v version) bool { return s.equal(stagesOf("", v)) }

func stagesOf(path string, v version) stages {
	if v == (version{}) {
		return nil
	}
	return stages{newEntry(path, v)}
}

func (x *index) at(path string) stages {
	start, _ := slices.BinarySearchFunc(x.entries, entry{path: path}, compareEntries)
	rest := stages(x.entries[start:])
	return rest[:rest.leading(path)]
}

// leading counts the entries at the start that have this path.
func (s stages) leading(path string) (n int) {
	for n < len(s) && s[n].path == path {
		n++
	}
	return n
}

// changedSince returns what x has at each path where it differs from base.
func (x *index) changedSince(base *index) map[string]stages {
	changed := map[string]stages{}
	now, old := stages(x.entries), stages(base.entries)
	for len(now) > 0 || len(old) > 0 {
		var name string
		if len(old) == 0 || len(now) > 0 && now[0].path < old[0].path {
			name = now[0].path
		} else {
			name = old[0].path
		}
		n, o := now.leading(name), old.leading(name)
		if !now[:n].equal(old[:o]) {
			changed[name] = now[:n]
		}
		now, old = now[n:], old[o:]
	}
	return changed
}

// set replaces the entries of some paths, and drops the others that are in their way: a
// file where one of them needs a folder, or the reverse.
func (x *index) set(changes map[string]stages) {
	if len(changes) == 0 {
		return
	}
	files, folders := pathSet{}, pathSet{}
	for name, now := range changes {
		if len(now) > 0 {
			files[name] = true
			folders.addParents(name)
		}
	}
	entries := slices.DeleteFunc(slices.Clone(x.entries), func(e entry) bool {
		_, replaced := changes[e.path]
		return replaced || folders[e.path] || files.holds(e.path)
	})
	for now := range maps.Values(changes) {
		entries = append(entries, now...)
	}
	slices.SortFunc(entries, compareEntries)
	x.entries, x.tree = entries, ""
}

// A pathSet has paths as git writes them, relative to the top of the working tree.
type pathSet map[string]bool

// holds reports whether the set has name or a folder above it.
func (s pathSet) holds(name string) bool {
	for len(s) > 0 && !s[name] {
		slash := strings.LastIndexByte(name, '/')
		if slash < 0 {
			return false
		}
		name = name[:slash]
	}
	return len(s) > 0
}

func (s pathSet) addParents(name string) {
	for name = path.Dir(name); name != "." && name != "/"; name = path.Dir(name) {
		s[name] = true
	}
}

// expand replaces the folders that a sparse index of repo has with their files.
func (x *index) expand(ctx context.Context, repo gitrepo.Repo) error {
	if !x.isSparse() {
		return nil
	}
	out, err := gitrepo.Output(gitrepo.Query(ctx, repo, "ls-files", "-z", "--stage"))
	if err != nil {
		return err
	}
	folders := pathSet{}
	x.entries = slices.DeleteFunc(x.entries, func(e entry) bool {
		if e.mode() == modeFolder {
			folders[strings.TrimSuffix(e.path, "/")] = true
		}
		return e.mode() == modeFolder
	})
	for record := range strings.SplitSeq(string(out), "\x00") {
		about, name, _ := strings.Cut(record, "\t")
		if fields := strings.Fields(about); len(fields) == 3 && folders.holds(name) {
			e := newEntry(name, parseVersion(fields[0], fields[1]))
			e.more = skipWorktree
			x.entries = append(x.entries, e)
		}
	}
	slices.SortFunc(x.entries, compareEntries)
	x.tree = ""
	return nil
}

func (x *index) isSparse() bool {
	return slices.ContainsFunc(x.entries, func(e entry) bool { return e.mode() == modeFolder })
}
