package livegit

import (
	"path"
	"strings"

	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// A side is the user's git folder or the private one, at one moment.
type side struct {
	refs gitrepo.Refs
	// operation is a digest of the merge, pick or rebase that is under way, or "".
	operation string
	rebasing  bool
	rebased   string // the branch, if any, that is being rebased here
	// taken are the branches that another worktree has checked out, or that are being rebased.
	taken map[string]bool
}

// readSide reads the git folder own, whose other worktrees are the folders others of common.
func readSide(refs gitrepo.Refs, own, common folder, others []string) side {
	s := side{refs: refs, operation: readOperation(own, "."), rebasing: isRebasing(own, "."), taken: map[string]bool{}}
	s.rebased = rebasedBranch(own, ".")
	s.taken[s.rebased] = true
	for _, dir := range others {
		s.taken[rebasedBranch(common, dir)] = true
		s.taken[branchOf(readHead(common, dir))] = true
	}
	delete(s.taken, "")
	return s
}

func readHead(f folder, dir string) string { return strings.TrimSpace(f.text(path.Join(dir, "HEAD"))) }

// worktrees returns the git folders of a repository's linked worktrees.
func (f folder) worktrees() (dirs []string) {
	for _, entry := range f.list("worktrees") {
		dirs = append(dirs, "worktrees/"+entry.Name())
	}
	return dirs
}

func isRebasing(f folder, dir string) bool {
	return f.has(path.Join(dir, "rebase-merge")) || f.has(path.Join(dir, "rebase-apply/rebasing"))
}

func rebasedBranch(f folder, dir string) string {
	return strings.TrimSpace(f.text(path.Join(dir, "rebase-merge/head-name")) + f.text(path.Join(dir, "rebase-apply/head-name")))
}

func readOperation(f folder, dir string) string {
	var parts []string
	for _, name := range operationFiles {
		if name = path.Join(dir, name); f.has(name) {
			parts = append(parts, name, digest(f.text(name)))
			for _, progress := range []string{"orig-head", "done", "next", "todo"} {
				parts = append(parts, digest(f.text(path.Join(name, progress))))
			}
		}
	}
	if parts == nil {
		return ""
	}
	return digest(parts...)
}

// branchOf returns the ref that a value of HEAD names, or "" if it is detached.
func branchOf(head string) string {
	if name, symbolic := strings.CutPrefix(head, "ref: "); symbolic {
		return name
	}
	return ""
}

func (s side) branch() string { return branchOf(s.refs["HEAD"]) }
func (s side) commit() string { return s.refs.Resolve("HEAD") }

func isBranch(name string) bool { return strings.HasPrefix(name, "refs/heads/") }
func isTag(name string) bool    { return strings.HasPrefix(name, "refs/tags/") }

// setRef sets a ref, or removes it if value is "".
func setRef(refs gitrepo.Refs, name, value string) {
	if refs[name] = value; value == "" {
		delete(refs, name)
	}
}
