package checkpoint

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// keptRefs is where an undo keeps the commits that it takes off a branch.
const keptRefs = "refs/agentbox/undone/"

// A repoPlan is what an undo does to one repository. Each part goes from one value to another,
// so it can be reversed.
type repoPlan struct {
	Repo  loggedRepo `json:"repo"`
	Refs  []refMove  `json:"refs,omitempty"`
	Index *indexMove `json:"index,omitempty"`
	// Folder is the one whose store has the indexes.
	Folder int `json:"folder"`
}

type refMove struct {
	Name text `json:"name"`
	move
}

type indexMove struct {
	From storedIndex `json:"from"`
	To   storedIndex `json:"to"`
}

// A storedIndex is an index of the store, with changes to make to it.
type storedIndex struct {
	Size   int64 `json:"size"`
	Sum    hash  `json:"sum,omitzero"`
	Pieces hash  `json:"pieces,omitzero"`
	Edits  text  `json:"edits,omitempty"` // for git update-index -z --index-info
	// Listing is the hash of what git ls-files -z --stage then prints.
	Listing hash `json:"listing"`
}

func (p *Plan) planRepo(ctx context.Context, v *view, f *folderStore, i int, logged loggedRepo, byUser []stretch) error {
	repo := logged.repo()
	if slices.ContainsFunc(p.repos, func(other repoPlan) bool { return other.Repo == logged }) {
		return nil
	}
	var states [3]repoState
	for n, s := range []state{v.from.States[i], v.to[i], v.now[i].State} {
		var err error
		if states[n], err = f.repoState(s, repo); err != nil || states[n].refs == nil {
			return err
		}
	}
	target, end, now := states[0], states[1], states[2]
	movedByUser, err := f.refsMovedIn(byUser, repo)
	if err != nil {
		return err
	}
	plan := repoPlan{Repo: logged, Folder: i}
	if keepIndex, err := p.planRefs(&plan, target.refs, end.refs, now.refs, movedByUser); err != nil {
		return err
	} else if !keepIndex {
		if err := p.planIndex(ctx, f, &plan, target.index, end.index, now.index); err != nil {
			return err
		}
	}
	p.repos = append(p.repos, plan)
	return nil
}

func (o *objects) refsMovedIn(stretches []stretch, repo gitrepo.Repo) (moved []string, err error) {
	for _, s := range stretches {
		before, err := o.repoState(s.before, repo)
		if err != nil {
			return nil, err
		}
		after, err := o.repoState(s.after, repo)
		if err != nil {
			return nil, err
		}
		moved = append(moved, movedRefs(before.refs, after.refs)...)
	}
	return moved, nil
}

// planRefs moves back what the session moved and the user has not. It reports whether the index
// must stay, since HEAD will not be at the commit that it was at.
func (p *Plan) planRefs(plan *repoPlan, target, end, now gitrepo.Refs, movedByUser []string) (keepIndex bool, err error) {
	repo := plan.Repo.repo()
	all, err := gitrepo.ReadRefs(repo)
	if err != nil {
		return false, err
	}
	names := slices.DeleteFunc(movedRefs(target, end), func(name string) bool { return now[name] == target[name] })
	headStays := slices.Contains(movedByUser, "HEAD") && now["HEAD"] != target["HEAD"]
	elsewhere := checkedOutElsewhere(repo)
	result := maps.Clone(now)
	var keeps, deletions, rest []refMove
	for _, name := range slices.Backward(names) { // HEAD last
		short := strings.TrimPrefix(name, "refs/heads/")
		var why string
		switch {
		case slices.ContainsFunc(p.repos, func(other repoPlan) bool { return other.moves(plan.Repo.Common, name) }):
			result[name] = target[name]
			continue
		case slices.Contains(movedByUser, name):
			why = "you have moved it since the session ended"
		case headStays && now["HEAD"] == "ref: "+name:
			why = "you have switched to it since the session ended"
		case elsewhere[name] || name == "HEAD" && elsewhere[strings.TrimPrefix(target[name], "ref: ")]:
			why = "another worktree has the branch checked out"
		case name == "HEAD" && result.Resolve(strings.TrimPrefix(target[name], "ref: ")) == "" && target.Resolve("HEAD") != "" && !gitrepo.IsHash(target[name]):
			why = "you have deleted the branch that it was on"
		case name != "HEAD" && strings.Contains(now[name]+target[name], "ref: "), name == "HEAD" && target[name] == "":
			continue
		}
		if why != "" {
			p.Notes = append(p.Notes, fmt.Sprintf("In %s, %s stays where it is, with its commits: %s.", repo.Top, short, why))
			continue
		}
		result[name] = target[name]
		if m := (refMove{text(name), move{text(now[name]), text(target[name])}}); target[name] == "" {
			deletions = append(deletions, m)
		} else {
			rest = append(rest, m)
		}
		p.Refs = append(p.Refs, RefChange{repo.Top, name, now[name], target[name]})
		if tip := now[name]; gitrepo.IsHash(tip) {
			kept := fmt.Sprintf("%s%s-%.8s", keptRefs, short, tip)
			p.Notes = append(p.Notes, fmt.Sprintf("In %s, the commits of %s stay reachable as %s.", repo.Top, short, kept))
			if all[kept] != tip {
				keeps = append(keeps, refMove{text(kept), move{text(all[kept]), text(tip)}})
			}
		}
	}
	plan.Refs = slices.Concat(keeps, deletions, rest) // a deleted branch may be in the way of another
	return result.Resolve("HEAD") != target.Resolve("HEAD"), nil
}

func (r repoPlan) moves(common text, branch string) bool {
	return r.Repo.Common == common && branch != "HEAD" && slices.ContainsFunc(r.Refs, func(m refMove) bool { return string(m.Name) == branch })
}

// checkedOutElsewhere returns the branches that the repository's other worktrees are on.
func checkedOutElsewhere(repo gitrepo.Repo) map[string]bool {
	dirs := []string{}
	if filepath.Base(repo.Common) == ".git" || repo.GitDir == repo.Common { // not a bare repository
		dirs = append(dirs, repo.Common)
	}
	entries, _ := os.ReadDir(filepath.Join(repo.Common, "worktrees"))
	for _, entry := range entries {
		dirs = append(dirs, filepath.Join(repo.Common, "worktrees", entry.Name()))
	}
	branches := map[string]bool{}
	for _, dir := range dirs {
		head, _ := os.ReadFile(filepath.Join(dir, "HEAD"))
		if branch, attached := strings.CutPrefix(strings.TrimSpace(string(head)), "ref: "); attached && dir != repo.GitDir {
			branches[branch] = true
		}
	}
	return branches
}

// planIndex goes back to the target's index, with what the user has staged since for the
// paths whose entries the session did not change.
func (p *Plan) planIndex(ctx context.Context, f *folderStore, plan *repoPlan, target, end, now entry) error {
	if target.sum == end.sum {
		return nil
	}
	repo := plan.Repo.repo()
	var listings [3]listing
	for n, index := range []entry{target, end, now} {
		var err error
		if listings[n], err = f.listIndex(ctx, repo, index); errors.Is(err, errOldIndex) {
			p.Notes = append(p.Notes, fmt.Sprintf("In %s, what is staged stays as it is: %v.", repo.Top, err))
			return nil
		} else if err != nil {
			return err
		}
	}
	was, then, is := listings[0], listings[1], listings[2]
	result := maps.Clone(was)
	var edits strings.Builder
	var replaced []string
	for _, name := range differing(then, is) {
		if was[name] != then[name] {
			if is[name] != was[name] {
				replaced = append(replaced, name)
			}
			continue
		}
		// Mode 0 removes all the stages of a path.
		_, sample, _ := strings.Cut(cmp.Or(was[name], is[name]), " ")
		fmt.Fprintf(&edits, "0 %s 0\t%s\x00%s", strings.Repeat("0", strings.IndexByte(sample, ' ')), name, is[name])
		result[name] = is[name]
	}
	if result.sum() == is.sum() {
		return nil
	}
	if len(replaced) > 0 {
		p.Notes = append(p.Notes, fmt.Sprintf("In %s, what you have staged of these since the session ended is replaced: %s.", repo.Top, nameSome(replaced, len(replaced))))
	}
	plan.Index = &indexMove{
		From: storedIndex{now.size, now.sum, now.pieces, "", is.sum()},
		To:   storedIndex{target.size, target.sum, target.pieces, text(edits.String()), result.sum()},
	}
	p.Indexes = append(p.Indexes, repo.Top)
	return nil
}

// A listing maps the paths of an index to their records, as git ls-files -z --stage prints them.
type listing map[string]string

func (l listing) sum() hash {
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(l)) {
		sum.Write([]byte(l[name]))
	}
	return hash(sum.Sum(nil))
}

var errOldIndex = errors.New("git cannot read the checkpoint's index")

// listIndex reads a stored index. The caller holds the lock.
func (f *folderStore) listIndex(ctx context.Context, repo gitrepo.Repo, index entry) (listing, error) {
	if index.kind == absent {
		return listing{}, nil
	}
	copied, err := os.Create(filepath.Join(f.dir, "index"))
	if err != nil {
		return nil, err
	}
	defer os.Remove(copied.Name())
	if err := errors.Join(f.writeContent(copied, index), copied.Close()); err != nil {
		return nil, err
	}
	git := gitrepo.Query(ctx, repo, "ls-files", "-z", "--stage")
	git.Env = append(git.Env, "GIT_INDEX_FILE="+copied.Name())
	out, err := gitrepo.Output(git)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", errOldIndex, err)
	}
	l := listing{}
	for record := range strings.SplitAfterSeq(string(out), "\x00") {
		if _, name, found := strings.Cut(strings.TrimSuffix(record, "\x00"), "\t"); found {
			l[name] += record
		}
	}
	return l, nil
}

// changedIndexes returns the repositories in which what is staged differs.
func (v *view) changedIndexes(ctx context.Context) (tops []string, err error) {
	for i, f := range v.stores {
		for _, logged := range v.log.Folders[i].Repos {
			changed, err := f.indexDiffers(ctx, logged.repo(), v.from.States[i], v.to[i])
			if err != nil {
				return nil, err
			}
			if changed && !slices.Contains(tops, string(logged.Top)) {
				tops = append(tops, string(logged.Top))
			}
		}
	}
	return tops, nil
}

func (f *folderStore) indexDiffers(ctx context.Context, repo gitrepo.Repo, before, after state) (bool, error) {
	a, err := f.repoState(before, repo)
	if err != nil {
		return false, err
	}
	b, err := f.repoState(after, repo)
	if err != nil || a.refs == nil || b.refs == nil || a.index.sum == b.index.sum {
		return false, err
	}
	var listings [2]listing
	for n, index := range []entry{a.index, b.index} {
		if listings[n], err = f.listIndex(ctx, repo, index); errors.Is(err, errOldIndex) {
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
	return !maps.Equal(listings[0], listings[1]), nil
}
