package clone

import (
	"cmp"
	"context"
	"io/fs"
	"maps"
	"path"

	"github.com/agentbox/agentbox/internal/sandbox/filetree"
)

// planFiles merges the files that the user's commits change into the clone's. own is the agent's
// last commit. It returns those that the clone will lack although target has them.
func (s *syncer) planFiles(ctx context.Context, own, target string) (absent []string, _ error) {
	changes, err := s.git.compare(ctx, s.repo.Head, target)
	if err != nil {
		return nil, err
	}
	shown := map[string]bool{}
	for _, name := range s.survey.files {
		shown[name] = true
	}
	var names, wanted []string
	committed := map[string]entry{}
	for name, d := range changes {
		full := path.Join(s.repo.Dir, name)
		if !filetree.IsWorkingFile(name) {
			continue
		}
		if d.new.mode == gitlinkMode && !s.c.isOwnFolder(full) {
			absent = append(absent, name)
		}
		if !d.old.isBlob() && !d.new.isBlob() {
			continue
		}
		delete(s.next.Staged, full)
		if mark := s.survey.marks[full]; mark == hidden && s.c.state.Base[full] == "" {
			s.next.Marks[full], absent = hidden, append(absent, name)
			continue
		} else if delete(s.next.Marks, full); mark == included {
			s.next.Marks[full] = included
		}
		if names, committed[full] = append(names, full), d.new; shown[full] || s.survey.marks[full] == hidden {
			wanted = append(wanted, full)
		}
	}
	users, err := scanIn(ctx, s.c.Top(), wanted)
	if err != nil {
		return nil, err
	}
	agents, err := scanIn(ctx, s.c.path("tree"), names)
	if err != nil {
		return nil, err
	}
	bases, err := s.commonVersions(ctx, own, target, names, users, agents)
	if err != nil {
		return nil, err
	}
	asInTarget := map[string]bool{}
	if err := s.git.blobs(ctx, committed, func(name string, blob filetree.Side) {
		_, asInTarget[name] = checkedOutAs(blob, users[name])
	}); err != nil {
		return nil, err
	}
	for _, name := range names {
		f := &file{base: bases[name], users: users[name], agents: agents[name]}
		if err := s.planFile(ctx, name, f); err != nil {
			return nil, err
		}
		if err := s.recordFile(ctx, name, f.users, asInTarget[name]); err != nil {
			return nil, err
		}
		if _, rest := s.c.state.repositoryOf(name); f.users == "" && committed[name].isBlob() && (f.agents == "" || s.copied[name]) {
			absent = append(absent, rest)
		}
	}
	return absent, nil
}

// commonVersions returns the newest version of each file that both sides have had, with its
// content where a merge needs that.
func (s *syncer) commonVersions(ctx context.Context, own, target string, names []string, users, agents filetree.Versions) (map[string]filetree.Side, error) {
	hasBranch, err := s.hasMergedBranch(ctx, target)
	if err != nil {
		return nil, err
	}
	// Both may have later commits than the clone began with, through a branch or a remote.
	fork, err := s.git.hash(ctx, "", `fork=$(git merge-base "$1" "$2" 2>/dev/null) || exit 0
		git merge-base --is-ancestor "$fork" "$3" 2>/dev/null || echo "$fork"`, own, target, s.repo.Head)
	if err != nil {
		return nil, err
	}
	shared, err := s.git.compare(ctx, s.repo.Head, cmp.Or(fork, s.repo.Head))
	if err != nil {
		return nil, err
	}
	bases, fromFork, needed := map[string]filetree.Side{}, map[string]entry{}, filetree.Versions{}
	for _, name := range names {
		v := s.c.state.Base[name]
		_, rest := s.c.state.repositoryOf(name)
		_, applied := s.c.state.Start[name]
		if branched, ok := s.c.state.Branched[name]; ok && hasBranch {
			v = branched
		} else if d, ok := shared[rest]; ok && !applied {
			fromFork[name] = d.new
			continue
		} else if f := s.review.files[name]; f != nil {
			v = f.base.Version
		}
		if bases[name] = (filetree.Side{Version: v}); v != users[name] && v != agents[name] && users[name] != agents[name] {
			needed[name] = v
		}
	}
	if err := s.git.blobs(ctx, fromFork, func(name string, blob filetree.Side) {
		for _, v := range []filetree.Version{agents[name], users[name]} {
			if holds(blob, v) {
				blob = filetree.Side{Version: v}
				break
			}
		}
		bases[name] = blob
	}); err != nil {
		return nil, err
	}
	recalled, err := s.c.recall(ctx, needed, func(repo repository) git { return s.c.history(s.git.box, repo) })
	maps.Copy(bases, recalled)
	return bases, err
}

// hasMergedBranch reports whether target has gained the commit that Branched describes.
func (s *syncer) hasMergedBranch(ctx context.Context, target string) (bool, error) {
	out, err := s.git.run(ctx, "", `if git merge-base --is-ancestor "$1" "$2" && ! git merge-base --is-ancestor "$1" "$3"; then echo yes; fi 2>/dev/null`,
		s.c.state.BranchedAt, target, s.repo.Head)
	return out != "", err
}

func (s *syncer) planFile(ctx context.Context, name string, f *file) error {
	result := f.users
	switch {
	case !f.diverged():
		return nil
	case f.agents == f.base.Version:
		s.from[name], s.to[name], s.copied[name] = f.agents, f.users, true
	default:
		merged, ok, err := s.c.mergeFile(ctx, s.git.box, name, f.base, f.users, f.agents)
		if err != nil || !ok {
			s.conflicts = append(s.conflicts, name)
			return err
		}
		if result = merged.Version; result == f.agents {
			return nil
		}
		perm := fs.FileMode(0o644)
		if result[0] == filetree.Executable {
			perm = 0o755
		}
		if err := s.write(name, f.agents, perm, text(merged.Text)); err != nil {
			return err
		}
		f.merged = &merged
	}
	change := changeOf(name, f.agents != "", result != "")
	change.RunBy, change.Merged = "", f.merged != nil
	s.Changes = append(s.Changes, change)
	if branched, ok := s.next.Branched[name]; ok && branched == f.agents && f.merged != nil {
		s.next.Branched[name] = result
		return s.c.keep(*f.merged)
	}
	return nil
}

// recordFile makes the user's version of a file what both sides have in common. isCommitted
// says that their new commit has just that.
func (s *syncer) recordFile(ctx context.Context, name string, users filetree.Version, isCommitted bool) error {
	for _, apply := range s.next.Applies {
		delete(apply.Base, name)
		delete(apply.From, name)
		delete(apply.To, name)
	}
	s.next.setBase(name, users, users)
	if isCommitted || users == "" {
		return nil
	}
	theirs, err := loadAs(s.c.Top(), name, users)
	if err != nil {
		return err
	}
	if err := s.c.keep(theirs); err != nil {
		return err
	}
	// The file may have the agent's work from an apply, which did not come from the user.
	old, applied := s.c.state.Start[name]
	if !applied || old == asCommitted {
		return nil
	}
	open := func(repo repository) git { return s.c.history(s.git.box, repo) }
	start, err := s.c.recall(ctx, filetree.Versions{name: old}, open)
	if err != nil {
		return err
	}
	base, _ := s.c.kept(s.c.state.Base[name])
	without, ok, err := merge(ctx, s.git.box, base, start[name], theirs)
	if err != nil || !ok || base.Version != s.c.state.Base[name] {
		return err
	}
	s.next.setBase(name, users, without.Version)
	return s.c.keep(without)
}
