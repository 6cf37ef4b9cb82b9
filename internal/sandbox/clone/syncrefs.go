package clone

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/sys/gitrepo"
	"github.com/agentbox/agentbox/internal/sys/sets"
)

func (s *syncer) setRef(name, hash string) error {
	if name != "ORIG_HEAD" && s.repo.Dir == "." {
		s.Refs = append(s.Refs, name)
	} else if name != "ORIG_HEAD" {
		s.Refs = append(s.Refs, s.repo.Dir+":"+name)
	}
	return s.writeGitFile(name, text([]byte(hash+"\n")))
}

// planRefs brings the user's branches and tags, except for those that are checked out in the
// clone or have commits of the agent's.
func (s *syncer) planRefs(ctx context.Context) error {
	records, err := s.git.records(ctx, "", `git for-each-ref --format='%(refname) %(if)%(symref)%(worktreepath)%(then)%(else)%(objectname)%(end)' | tr '\n' '\0'`)
	if err != nil {
		return err
	}
	// A ref that must not be moved has no hash.
	own, folders := map[string]string{s.branch: ""}, map[string]bool{}
	for _, record := range records {
		name, hash, _ := strings.Cut(record, " ")
		for own[name] = hash; gitrepo.IsRefName(name); name = path.Dir(name) {
			folders[path.Dir(name)] = true
		}
	}
	var tips []string
	for _, name := range slices.Sorted(maps.Keys(s.usersRefs)) {
		theirs := s.usersRefs[name]
		if kind, _, _ := strings.Cut(strings.TrimPrefix(name, "refs/"), "/"); !gitrepo.IsHash(theirs) || !slices.Contains([]string{"heads", "tags", "remotes"}, kind) {
			continue
		}
		tips = append(tips, theirs)
		ours, exists := own[name]
		fromSandbox := slices.Contains(s.c.state.Branches[strings.TrimPrefix(name, "refs/heads/")], theirs)
		if ours == theirs || exists && ours == "" || fromSandbox {
			continue
		}
		free := !folders[name]
		for above := path.Dir(name); above != "."; above = path.Dir(above) {
			_, taken := own[above]
			free = free && !taken
		}
		if _, fromUser := slices.BinarySearch(s.c.state.Origin, ours); exists && !fromUser {
			if free, err = s.git.isAncestor(ctx, ours, theirs); err != nil {
				return err
			}
		}
		if free {
			if err := s.setRef(name, theirs); err != nil {
				return err
			}
		} else if _, old := slices.BinarySearch(s.c.state.Origin, theirs); !old && !strings.HasPrefix(name, "refs/remotes/") {
			s.notef("%s stays as it is, since the sandbox has its own.", name)
		}
	}
	return s.addTips(ctx, sets.Without(union(tips), s.c.state.Origin))
}

// addTips records commits that the user has. Those that hold the agent's, from a branch that was
// applied, do not go in Origin, or that work would count as the user's.
func (s *syncer) addTips(ctx context.Context, tips []string) error {
	agents, err := s.git.hashes(ctx, terminated(tips, "\n"), `while read -r tip; do for applied; do
			if git merge-base --is-ancestor "$applied" "$tip" 2>/dev/null; then echo "$tip"; break; fi
		done; done`, sets.Without(union(slices.Collect(maps.Values(s.c.state.Branches))...), s.c.state.Origin)...)
	s.next.Origin, s.next.Taken = union(s.next.Origin, sets.Without(tips, agents)), union(s.next.Taken, agents)
	return err
}
