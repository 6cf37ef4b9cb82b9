package clone

import (
	"bytes"
	"context"
	"crypto/sha256"
	"maps"
	"path"
	"slices"

	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sandbox/gitfilter"
	"github.com/agentbox/agentbox/internal/sys/capture"
)

// agentsPart returns what stands for the entry that a commit gives a file. Its parent has before.
func (w *rewriter) agentsPart(ctx context.Context, name string, e, before entry, uncommitted bool) (replacement, error) {
	full, users := path.Join(w.repo.Dir, name), replacement{entry: w.committed[name]}
	start, mark := w.start(name), w.c.state.Marks[full]
	staged, wasStaged := w.c.state.Staged[full]
	nested, isRepository := w.c.state.repositoryAt(full)
	untouched := w.untouched[e.id+" "+name]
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
	case e.mode == gitlinkMode && before.mode == gitlinkMode && uncommitted && w.keepSubmodules:
		return replacement{entry: before}, nil
	case e == entry{} && (start == "" && users.isBlob() || wasStaged && staged == "" && !uncommitted):
		return users, nil
	case !e.isBlob() || w.isPlain(name) || w.clean[name] && e.id == users.id:
		return replacement{entry: e}, nil
	case untouched && mark == underWay:
		return replacement{entry: before}, nil
	case untouched && e.kind() == start[0] || !untouched && wasStaged && e.id == staged && mark != underWay:
		return users, nil
	case untouched && users.isBlob() && users.mode != linkMode && e.mode != linkMode: // only its mode is the agent's
		return replacement{entry: entry{e.mode, users.id}}, nil
	case untouched:
		return replacement{before, isMixed}, nil
	}
	return w.editedPart(ctx, name, e, before)
}

// editedPart is agentsPart for a blob that the agent has written.
func (w *rewriter) editedPart(ctx context.Context, name string, e, before entry) (replacement, error) {
	start, mark, filter := w.start(name), w.c.state.Marks[path.Join(w.repo.Dir, name)], w.filters[name]
	blob, err := w.git.blob(ctx, e)
	if err != nil {
		return replacement{}, err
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
