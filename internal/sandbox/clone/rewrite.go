package clone

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sandbox/gitfilter"
)

// A LeftOut is a change of the sandbox's that a branch does not hold.
type LeftOut struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// The reasons for leaving a change out.
const (
	isNested   = "is in a submodule or a nested repository, which a branch cannot carry"
	isIgnored  = "is ignored by git"
	isHidden   = "is hidden from the sandbox"
	isMixed    = "has edits of the sandbox's within your own uncommitted ones"
	isFiltered = "is under a filter that cannot run in a sandbox"
)

// A rewriter makes commits that hold the agent's work alone. The clone began with the user's
// uncommitted work, which `git add -A` takes along. A commit that has none of it, after
// parents that have none, stays as it is.
type rewriter struct {
	c    *Clone
	git  git
	repo repository
	// With source set, files are also brought into the form that its filters store.
	source *source
	// With mixed set, the entries in which both sides' edits are mixed stay, and are noted there.
	mixed map[entry]bool
	// uncommitted is the commit that was made of the working files, if there is one.
	uncommitted string
	// With keepSubmodules set, that commit moves no submodule, since it might point to a commit that only the clone has.
	keepSubmodules bool

	committed map[string]entry         // what the user's commit has
	clean     map[string]bool          // the files that the user had not changed
	starts    map[string]filetree.Side // the others, as the clone got them
	untouched map[string]bool          // by "BLOB NAME": whether that is just what the clone got
	drivers   gitfilter.Drivers
	filters   map[string]string
	done      map[string]rewritten
}

// rewritten is what has become of a commit.
type rewritten struct {
	id       string                 // "" if nothing is left of it and its parents
	replaced map[string]replacement // where its tree differs from the original's
}

// A replacement stands in for an entry. With a reason, it lacks some of the agent's work.
type replacement struct {
	entry
	reason string
}

// rewrite returns what stands for tip.
func (w *rewriter) rewrite(ctx context.Context, tip string) (rewritten, error) {
	// What the sandbox has fetched is neither the user's nor the agent's.
	fetched, err := w.git.hashes(ctx, "", `[ -z "$(git for-each-ref --count=1 refs/remotes)" ] ||
		git log --walk-reflogs --remotes --format='%H %gs' -- | sed -En 's/^([0-9a-f]+) (fetch|pull).*/\1/p'`)
	if err != nil {
		return rewritten{}, err
	}
	commits, err := w.git.commits(ctx, tip, union(w.c.state.Origin, fetched))
	if err != nil || len(commits) == 0 {
		return rewritten{id: tip}, err
	}
	deltas, err := w.deltas(ctx, commits)
	if err != nil {
		return rewritten{}, err
	}
	if err := w.prepare(ctx, deltas); err != nil {
		return rewritten{}, err
	}
	w.done = map[string]rewritten{}
	for _, commit := range commits {
		n := max(1, len(commit.parents))
		if w.done[commit.id], err = w.rewriteOne(ctx, commit, deltas[:n]); err != nil {
			return rewritten{}, fmt.Errorf("commit %.12s: %w", commit.id, err)
		}
		deltas = deltas[n:]
	}
	return w.of(tip), nil
}

func (w *rewriter) of(commit string) rewritten {
	if done, ok := w.done[commit]; ok {
		return done
	}
	return rewritten{id: commit}
}

// deltas returns how each commit differs from each of its parents, or from nothing if it has none.
func (w *rewriter) deltas(ctx context.Context, commits []commit) ([]delta, error) {
	var pairs []string
	for _, commit := range commits {
		if len(commit.parents) == 0 {
			pairs = append(pairs, commit.id)
		}
		for _, parent := range commit.parents {
			pairs = append(pairs, commit.id+" "+parent)
		}
	}
	records, err := w.git.records(ctx, terminated(pairs, "\n"), `git diff-tree --stdin --always --root `+rawDiff)
	if err != nil {
		return nil, err
	}
	deltas, err := parseDeltas(records)
	if err == nil && len(deltas) != len(pairs) {
		err = unexpected(strings.Join(records, " "))
	}
	return deltas, err
}

// prepare finds out which of the files that the commits change had uncommitted work of the user's.
func (w *rewriter) prepare(ctx context.Context, deltas []delta) (err error) {
	if w.committed, err = w.git.tree(ctx, w.repo.Head); err != nil {
		return err
	}
	touched := map[string]entry{}
	for _, d := range deltas {
		for name := range d {
			touched[name] = w.committed[name]
		}
	}
	w.clean = map[string]bool{}
	for name, e := range touched {
		w.clean[name] = w.start(name) == asCommitted || !e.isBlob() && w.start(name) == ""
	}
	if err := w.git.blobs(ctx, touched, func(name string, blob filetree.Side) {
		start := w.start(name)
		w.clean[name] = w.clean[name] || holds(blob, start) && blob.Version[0] == start[0]
	}); err != nil {
		return err
	}
	if err := w.findFilters(ctx, touched, deltas[len(deltas)-1]); err != nil {
		return err
	}
	candidates := map[string]entry{}
	for _, d := range deltas {
		for name, change := range d {
			if !w.isPlain(name) && w.start(name) != asCommitted {
				candidates[change.new.id+" "+name] = change.new
			}
		}
	}
	w.starts, w.untouched = map[string]filetree.Side{}, map[string]bool{}
	return w.git.blobs(ctx, candidates, func(key string, blob filetree.Side) {
		_, name, _ := strings.Cut(key, " ")
		w.untouched[key] = holds(blob, w.start(name))
	})
}

// isPlain reports whether all that a commit does to a file is the agent's, and can stay as it is.
func (w *rewriter) isPlain(name string) bool {
	_, wasStaged := w.c.state.Staged[path.Join(w.repo.Dir, name)]
	return w.clean[name] && !wasStaged && w.filters[name] == ""
}

func (w *rewriter) findFilters(ctx context.Context, touched map[string]entry, last delta) (err error) {
	if w.source == nil {
		return nil
	}
	if w.drivers = gitfilter.DriversIn(w.source.config); len(w.drivers) == 0 {
		return nil
	}
	names := slices.DeleteFunc(slices.Collect(maps.Keys(touched)), func(name string) bool { return !filetree.IsWorkingFile(name) })
	if w.filters, err = w.drivers.UsersFilters(ctx, w.source.Repo, names); err != nil {
		return err
	}
	// The agent may have put more files under a filter. Its own commits went through that.
	if len(last) > 0 {
		out, err := w.git.runUpTo(ctx, maxListing, terminated(slices.Collect(maps.Keys(last)), "\x00"), `git check-attr -z --stdin filter`)
		own := map[string]string{}
		w.drivers.ReadAttributes(out, own)
		maps.Copy(own, w.filters)
		w.filters = own
		return err
	}
	return nil
}

func (w *rewriter) start(name string) filetree.Version {
	return w.c.state.start(path.Join(w.repo.Dir, name))
}

func (w *rewriter) rewriteOne(ctx context.Context, c commit, deltas []delta) (result rewritten, err error) {
	var parents []string
	for _, parent := range c.parents {
		if id := w.of(parent).id; id != "" && !slices.Contains(parents, id) {
			parents = append(parents, id)
		}
	}
	inherited := map[string]replacement{}
	if len(c.parents) > 0 {
		inherited = w.of(c.parents[0]).replaced
	}
	result.replaced = copied(inherited)
	changes := false
	for name, d := range deltas[0] {
		before, now := replacement{entry: d.old}, replacement{entry: d.new}
		if r, ok := inherited[name]; ok {
			before = r
		}
		// A merge may take the file from another parent.
		if from := slices.IndexFunc(deltas, func(other delta) bool { _, differs := other[name]; return !differs }); from >= 0 {
			if r, ok := w.of(c.parents[from]).replaced[name]; ok {
				now = r
			}
		} else if now, err = w.agentsPart(ctx, name, d.new, before.entry, c.id == w.uncommitted); err != nil {
			return result, fmt.Errorf("%s: %w", filetree.Quote(name), err)
		}
		if now.reason == isMixed && w.mixed != nil {
			now, w.mixed[d.new] = replacement{entry: d.new}, true
		}
		if result.replaced[name] = now; now.entry == d.new {
			delete(result.replaced, name)
		}
		changes = changes || now.entry != before.entry
	}
	meantToBeEmpty := len(deltas[0]) == 0 && c.id != w.uncommitted
	switch {
	case !changes && !meantToBeEmpty && len(parents) <= 1:
		result.id = cmp.Or(parents...)
	case len(result.replaced) == 0 && slices.Equal(parents, c.parents):
		result.id = c.id
	default:
		entries := map[string]entry{}
		for name, r := range result.replaced {
			entries[name] = r.entry
		}
		tree, err := w.git.writeTree(ctx, c.id, entries)
		if err != nil {
			return result, err
		}
		result.id, err = w.git.copyCommit(ctx, c.id, tree, parents)
		return result, err
	}
	return result, nil
}
