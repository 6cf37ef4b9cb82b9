package clone

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sandbox/gitfilter"
	"github.com/agentbox/agentbox/internal/sys/capture"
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
	// uncommitted is the commit that was made of the working files, if there is one.
	uncommitted string

	committed map[string]entry         // what the user's commit has
	clean     map[string]bool          // the files that the user had not changed
	starts    map[string]filetree.Side // the others, as the clone got them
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
	w.starts = map[string]filetree.Side{}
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
	if last := deltas[len(deltas)-1]; w.uncommitted != "" && len(last) > 0 {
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

// agentsPart returns what stands for the entry that a commit gives a file. Its parent has before.
func (w *rewriter) agentsPart(ctx context.Context, name string, e, before entry, uncommitted bool) (replacement, error) {
	full, users := path.Join(w.repo.Dir, name), replacement{entry: w.committed[name]}
	start, mark := w.start(name), w.c.state.Marks[full]
	staged, wasStaged := w.c.state.Staged[full]
	nested, isRepository := w.c.state.repositoryAt(full)
	filter := w.filters[name]
	switch {
	case e == users.entry:
		return users, nil
	case mark == hidden && e == entry{}:
		return replacement{entry: before}, nil
	case mark == hidden:
		return replacement{before, isHidden}, nil
	case mark == included:
		return replacement{before, isIgnored}, nil
	case mark == underWay && !uncommitted: // the agent has finished what the user began
		return replacement{entry: e}, nil
	case e.mode == gitlinkMode && (isRepository && e.id == nested.Head || wasStaged && e.id == staged):
		return users, nil
	case e == entry{} && (start == "" && users.isBlob() || wasStaged && staged == "" && !uncommitted):
		return users, nil
	case !e.isBlob() || w.clean[name] && !wasStaged && filter == "":
		return replacement{entry: e}, nil
	}
	blob, err := w.git.blob(ctx, e)
	if err != nil {
		return replacement{}, err
	}
	if w.clean[name] && e.id == users.id {
		return replacement{entry: e}, nil
	}
	if start != asCommitted && holds(blob, start) || wasStaged && e.id == staged && mark != underWay {
		switch {
		case mark == underWay:
			return replacement{entry: before}, nil
		case start == "" || start == asCommitted || e.kind() == start[0] || !holds(blob, start):
			return users, nil
		case users.isBlob() && users.mode != linkMode && e.mode != linkMode:
			return replacement{entry: entry{e.mode, users.id}}, nil
		}
		return replacement{before, isMixed}, nil
	}
	if filter != "" && e.mode != linkMode && w.drivers[filter] != gitfilter.LFS {
		return w.storedForm(filter, e, before, blob), nil
	}
	if !w.clean[name] && start != "" && mark != underWay && e.mode != linkMode && start[0] != filetree.Link {
		var ok bool
		if e, ok, err = w.withoutUsersEdits(ctx, name, e, blob); err != nil || !ok {
			return replacement{before, isMixed}, err
		}
	}
	if filter != "" && e.mode != linkMode && (blob.Large || w.drivers.Check(filter, blob.Text) != nil) {
		e, err = w.c.toLFS(ctx, w.git, e)
	}
	return replacement{entry: e}, err
}

// storedForm handles a file whose filter runs only on the user's side. It can be carried only
// as one of the blobs that the user has stored, as it is after a move.
func (w *rewriter) storedForm(filter string, e, before entry, blob filetree.Side) replacement {
	if !blob.Large && w.drivers.Check(filter, blob.Text) == nil {
		return replacement{entry: e}
	}
	for _, name := range slices.Sorted(maps.Keys(w.filters)) {
		if stored := w.committed[name]; w.filters[name] == filter && stored.isBlob() && (stored.id == e.id || contentOf(w.start(name)) == contentOf(blob.Version)) {
			return replacement{entry: entry{e.mode, stored.id}}
		}
	}
	return replacement{before, isFiltered}
}

// withoutUsersEdits handles a file that the user had changed, and the agent has changed further.
func (w *rewriter) withoutUsersEdits(ctx context.Context, name string, e entry, agents filetree.Side) (_ entry, ok bool, err error) {
	users, version := w.committed[name], w.start(name)
	committed, err := w.git.blob(ctx, users)
	if err != nil {
		return e, false, err
	}
	if users.isBlob() && users.mode != linkMode && e.kind() == version[0] {
		e.mode = users.mode
	}
	if holds(committed, version) { // the user changed only its mode
		return e, true, nil
	}
	start, known := w.starts[name]
	if !known {
		if start, known = w.c.kept(version); !known {
			start, _ = loadAs(w.c.Top(), path.Join(w.repo.Dir, name), version)
		}
		w.starts[name] = start
	}
	_, isPointer := pointedAt(agents)
	if start.Version != version || !isText(start) || !isText(agents) || isPointer || w.filters[name] != "" || users.isBlob() && !isText(committed) {
		unchanged, err := w.checksOutAs(ctx, name, version)
		return e, unchanged, err
	}
	if !bytes.Contains(agents.Text, []byte("\r\n")) { // git has changed the ends of its lines
		start.Text = bytes.ReplaceAll(start.Text, []byte("\r\n"), []byte("\n"))
	}
	text, ok := separate(committed.Text, start.Text, agents.Text)
	// Of a file that git did not have, the agent's lines alone would make no sense.
	if !ok || !users.isBlob() && !bytes.Equal(text, agents.Text) {
		return e, false, nil
	}
	e.id, err = w.git.writeBlob(ctx, text)
	return e, true, err
}

// checksOutAs reports whether git, with a conversion such as that of an encoding, makes that version of the user's blob.
func (w *rewriter) checksOutAs(ctx context.Context, name string, v filetree.Version) (bool, error) {
	if !w.committed[name].isBlob() {
		return false, nil
	}
	hash := sha256.New()
	err := w.git.stream(ctx, nil, capture.AtMost(hash, filetree.MaxFile), `git cat-file --filters --path="$1" "$2"`, name, w.committed[name].id)
	return filetree.NewVersion(v[0], hash.Sum(nil)) == v, err
}
