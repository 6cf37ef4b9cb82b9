package clone

import (
	"cmp"
	"context"
	"path"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// replay returns a commit that has the user's commit target, and the agent's commits up to own.
// Those are put on top of it, unless they have been pushed: then the two are merged.
func (s *syncer) replay(ctx context.Context, own, target string) (string, error) {
	known := []string{s.repo.Head, target}
	line, err := s.git.commits(ctx, own, known, "--first-parent")
	if err != nil || len(line) == 0 {
		return target, err
	}
	advanced, err := s.git.isAncestor(ctx, s.repo.Head, target)
	if err != nil {
		return "", err
	}
	if has, err := s.git.isAncestor(ctx, target, own); err != nil || has && advanced {
		return own, err
	}
	head := target
	for _, c := range line {
		if head, err = s.pick(ctx, c, head); err != nil {
			return "", err
		}
	}
	unpushed, err := s.git.commits(ctx, own, known, "--first-parent", "--not", "--remotes")
	if err != nil || len(unpushed) == len(line) || !advanced {
		return head, err
	}
	message := "Merge " + cmp.Or(strings.TrimPrefix(branchOf(s.usersRefs), "refs/heads/"), target)
	return s.git.writeCommit(ctx, identityIn(s.user.config), time.Now(), message, head+"^{tree}", own, target)
}

// pickScript merges the change from $1 to $2 into $3. It prints the tree, and the files with conflicts.
const pickScript = `
	commit() { git -c user.name=sync -c user.email=sync commit-tree --no-gpg-sign -m sync "$@"; }
	base=$(commit "${1:-` + emptyTree + `}^{tree}")
	git -c merge.directoryRenames=false merge-tree --write-tree -z --name-only --no-messages "$(commit -p "$base" "$3^{tree}")" "$(commit -p "$base" "$2^{tree}")" || [ $? = 1 ]`

// pick returns a commit like c on top of onto, or onto if that has the change already.
func (s *syncer) pick(ctx context.Context, c commit, onto string) (string, error) {
	parent := cmp.Or(c.parents...)
	if parent == onto {
		return c.id, nil
	}
	records, err := s.git.records(ctx, "", pickScript, parent, c.id, onto)
	if err != nil {
		return "", err
	}
	if len(records) == 0 || !gitrepo.IsHash(records[0]) {
		return "", unexpected(strings.Join(records, " "))
	}
	tree := records[0]
	if len(records) > 1 {
		has, err := s.git.tree(ctx, onto)
		if err != nil {
			return "", err
		}
		changes, err := s.git.compare(ctx, parent, c.id)
		if err != nil {
			return "", err
		}
		entries := map[string]entry{}
		for _, name := range union(records[1:]) {
			if entries[name], err = s.resolve(ctx, name, has[name], changes[name].new); err != nil {
				return "", err
			}
		}
		if tree, err = s.git.writeTree(ctx, tree, entries); err != nil {
			return "", err
		}
	}
	if before, err := s.git.hash(ctx, "", `git rev-parse "$1^{tree}"`, onto); err != nil || before == tree && len(c.parents) <= 1 {
		return onto, err
	}
	return s.git.copyCommit(ctx, c.id, tree, append([]string{onto}, c.parents[min(1, len(c.parents)):]...))
}

// resolve returns the entry for a file with a conflict in a pick. An edit of the agent's to the
// user's uncommitted work is merged from that work.
//
// Otherwise the user's entry stays. The working files have merged by then, so this is a step that
// a later one overtook, or that the user has committed in another form. What it had beyond that
// is still in the working file.
func (s *syncer) resolve(ctx context.Context, name string, users, agents entry) (entry, error) {
	start, ok := s.c.kept(s.c.state.start(path.Join(s.repo.Dir, name)))
	if !ok || !s.mixed[agents] {
		return users, nil
	}
	sides := map[string]filetree.Side{}
	if err := s.git.blobs(ctx, map[string]entry{"users": users, "agents": agents}, func(key string, blob filetree.Side) { sides[key] = blob }); err != nil {
		return users, err
	}
	merged, ok, err := merge(ctx, s.git.box, start, sides["users"], sides["agents"])
	if err != nil || !ok {
		return users, err
	}
	if users.mode = plainMode; merged.Version[0] == filetree.Executable {
		users.mode = executableMode
	}
	users.id, err = s.git.writeBlob(ctx, merged.Text)
	return users, err
}
