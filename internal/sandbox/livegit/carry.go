package livegit

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// lockList is a file of the private folder that names the locks which a pass may hold there.
const lockList = "agentbox.locks"

// carry brings the user's changes to the private folder.
func (p *pass) carry(ctx context.Context) error {
	if stamp := p.common.stamp("shallow"); stamp != p.Stamps["shallow"] {
		if err := p.common.copyTo(p.private, "shallow"); err != nil {
			return err
		}
		p.Stamps["shallow"] = stamp
	}
	// The user has put the files of their version in the working tree.
	if target := p.user.branch(); p.Held[target].Kept && p.user.refs["HEAD"] != p.Refs["HEAD"] {
		p.yield(target)
	}
	changes := p.usersChanges()
	after := side{refs: maps.Clone(p.inside.refs)}
	for name, value := range changes {
		setRef(after.refs, name, value)
	}

	// HEAD, its branch and the index move together, and only to where the user's are.
	_, headMoves := changes["HEAD"]
	_, branchMoves := changes[p.inside.branch()]
	indexStamp := p.own.stamp("index")
	checkout := headMoves || branchMoves || indexStamp != p.Stamps["index"] || p.user.operation != p.Operation || !p.private.has("index")
	var wait error
	switch {
	case after.refs["HEAD"] != p.user.refs["HEAD"] || after.commit() != p.user.commit():
		checkout = false
	case p.inside.operation != "" && p.inside.operation != p.Operation, headMoves && p.inside.taken[after.branch()] && !p.inside.rebasing:
		checkout = false
	case checkout && (p.own.has("index.lock") || p.private.has("index.lock")):
		checkout, wait = false, errLocked
	}
	if !checkout {
		delete(changes, "HEAD")
		delete(changes, p.inside.branch())
	}
	var merged *mergedIndex
	if checkout {
		var err error
		// If the sandbox has been elsewhere meanwhile, what it has staged is relative to that commit.
		whole := p.inside.commit() != p.Commit && p.inside.commit() != p.user.commit()
		if merged, err = p.mergeIndex(ctx, whole); err != nil {
			return err
		}
	}
	// A lock on the index fails any command of the sandbox's that needs it, so none is taken in vain.
	toWrite := merged
	if checkout && !headMoves && !branchMoves && merged.inside == nil && p.user.operation == p.Operation {
		toWrite = nil
	}
	if len(changes) > 0 || toWrite != nil {
		if err := p.writeInside(changes, toWrite); err != nil {
			return err
		}
	}
	for name, value := range changes {
		p.agree(name, value)
	}
	if !checkout {
		return wait
	}
	if merged.inside != nil {
		if err := p.book.writeIndex(merged.user, p.HashSize); err != nil {
			return err
		}
		p.FiltersSet = false
	}
	p.Commit, p.Operation, p.Stamps["index"] = p.user.commit(), p.user.operation, indexStamp
	return nil
}

// usersChanges returns the refs that the sandbox is to get from the user; "" removes one.
func (p *pass) usersChanges() gitrepo.Refs {
	changes := gitrepo.Refs{}
	mirrored := p.inside.rebasing && p.inside.operation == p.Operation // the rebase is the user's
	for _, name := range keysOf(p.Refs, p.user.refs) {
		switch value := p.user.refs[name]; {
		case value == p.Refs[name] || value == p.inside.refs[name]:
		case p.inside.taken[name] && !mirrored:
		case p.inside.refs[name] == p.Refs[name] || hasAnyPrefix(name, "refs/remotes/", keptRefs):
			changes[name] = value
		}
	}
	return changes
}

type mergedIndex struct {
	user   *index
	inside *index // nil if it needs no change
	stamp  string // of the private index that went into it
}

// mergeIndex applies what the user has staged since the base to the private index. With whole,
// it makes that a copy of the user's.
func (p *pass) mergeIndex(ctx context.Context, whole bool) (*mergedIndex, error) {
	base, err := p.book.readIndex("index", p.HashSize)
	if err != nil {
		whole, base = true, &index{} // the base is not synced to the disk
	}
	m := &mergedIndex{stamp: p.private.stamp("index")}
	if m.user, err = p.userIndex(ctx); err != nil {
		return nil, err
	}
	changes := m.user.changedSince(base)
	commitMoves := p.inside.commit() != p.user.commit()
	if len(changes) == 0 && !commitMoves && m.stamp != "" {
		return m, nil
	}
	m.inside = p.insideIndex(base)
	if whole {
		changes = m.user.changedSince(m.inside)
	}
	m.inside.set(changes)
	if own := m.user.changedSince(m.inside); len(own) == 0 {
		m.inside.tree = m.user.tree
	} else if commitMoves {
		if err := p.onlyCommitted(ctx, own); err != nil {
			return nil, err
		}
		m.inside.set(own)
	}
	// With the earlier time, git goes on doubting each entry that it doubted in either.
	if m.inside.modified.IsZero() || !m.user.modified.IsZero() && m.user.modified.Before(m.inside.modified) {
		m.inside.modified = m.user.modified
	}
	p.view().mask(m.inside)
	return m, nil
}

// onlyCommitted leaves those of the paths that differ between the sandbox's commit and the user's.
// The sandbox may have unstaged what the user then committed, and its next commit would revert that.
func (p *pass) onlyCommitted(ctx context.Context, paths map[string]stages) error {
	return p.withBox(ctx, func(b *box) error {
		if from := p.inside.commit(); from != "" {
			// The user's gc may have dropped it, and then any path may differ.
			if has, err := b.run(ctx, nil, `git rev-parse -q --verify "$1^{tree}" || true`, from); err != nil || has == "" {
				return err
			}
		}
		changes, err := b.diff(ctx, p.inside.commit(), p.user.commit())
		committed := pathSet{}
		for _, c := range changes {
			committed[string(c.Path)] = true
		}
		maps.DeleteFunc(paths, func(name string, _ stages) bool { return !committed[name] })
		return err
	})
}

// writeInside changes refs of the private folder, and with merged its index and operation too,
// under git's locks. It fails with errLocked if the sandbox has changed them meanwhile.
func (p *pass) writeInside(changes gitrepo.Refs, merged *mergedIndex) error {
	read := slices.Sorted(maps.Keys(changes))
	locks := []string{"packed-refs"}
	if merged != nil {
		read = append(read, "HEAD", p.inside.branch())
		locks = append(locks, "index")
	}
	locks = slices.DeleteFunc(append(locks, read...), func(name string) bool { return name == "" })
	slices.Sort(locks)
	locks = slices.Compact(locks)
	if err := p.private.write(lockList, strings.Join(locks, "\n")); err != nil {
		return err
	}
	defer func() { _ = p.private.Remove(lockList) }()
	for _, name := range locks {
		unlock, err := p.private.lock(name, p.owner())
		if err != nil {
			return err
		}
		defer unlock()
	}
	now, err := p.readInsideRefs()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(read, func(name string) bool { return now[name] != p.inside.refs[name] }) {
		return errLocked
	}
	if merged != nil {
		if p.private.stamp("index") != merged.stamp || readOperation(p.private, ".") != p.inside.operation {
			return errLocked
		}
		if merged.inside != nil {
			if err := p.private.writeIndex(merged.inside, p.HashSize); err != nil {
				return err
			}
		}
	}
	if err := p.private.writeRefs(changes); err != nil {
		return err
	}
	if merged != nil && p.user.operation != p.Operation {
		return p.copyOperation()
	}
	return nil
}

// writeRefs changes refs whose locks the caller holds. It packs them, which takes one file for
// any number, and lets a/b replace a.
func (f folder) writeRefs(changes gitrepo.Refs) error {
	if len(changes) == 0 {
		return nil
	}
	data, _, err := f.read("packed-refs", maxIndex)
	if err != nil {
		return err
	}
	packed := gitrepo.Refs{}
	for line := range strings.SplitSeq(string(data), "\n") {
		if hash, name, _ := strings.Cut(line, " "); gitrepo.IsHash(hash) {
			packed[name] = hash
		}
	}
	maps.Copy(packed, changes)
	if err := f.write("packed-refs", formatPacked(packed)); err != nil {
		return err
	}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(changes))) { // HEAD last
		value := changes[name]
		if name == "HEAD" || branchOf(value) != "" {
			err = f.write(name, value+"\n")
		} else if info, missing := f.Lstat(name); missing == nil && !info.IsDir() {
			err = f.Remove(name)
		}
		if err != nil {
			return err
		}
		if value == "" {
			_ = f.Remove("logs/" + name)
		}
	}
	return nil
}
