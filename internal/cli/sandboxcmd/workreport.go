package sandboxcmd

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/checkpoint"
	"github.com/agentbox/agentbox/internal/sandbox/clone"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
	"github.com/agentbox/agentbox/internal/sys/plural"
)

// A workReport is the work in all of a sandbox's clones.
type workReport struct {
	Branch        string      `json:"branch,omitempty"`
	Changes       []changeIn  `json:"changes"`
	LeftOut       []leftOutIn `json:"left_out,omitempty"`
	Commits       int         `json:"commits"`
	OtherCommits  int         `json:"other_commits"`
	NestedCommits int         `json:"nested_commits"`
	Worktrees     int         `json:"worktrees"`
	StagedOnly    []pathIn    `json:"staged_only,omitempty"`
	Ignored       []pathIn    `json:"ignored,omitempty"`
	Closed        []pathIn    `json:"closed,omitempty"`
	StoredForms   []pathIn    `json:"stored_forms,omitempty"`
	// Live is the last session that changed the sandbox's live folders.
	Live *checkpoint.Diff `json:"live,omitempty"`

	several bool
}

// These add the working tree that a path is in.
type (
	changeIn struct {
		workspace.Change
		Folder string `json:"folder"`
	}
	leftOutIn struct {
		clone.LeftOut
		Folder string `json:"folder"`
	}
	pathIn struct {
		Path   string `json:"path"`
		Folder string `json:"folder"`
	}
)

func changesIn(folder string, changes []workspace.Change) (in []changeIn) {
	for _, change := range changes {
		in = append(in, changeIn{change, folder})
	}
	return in
}

func reportOn(works []sandbox.Work) workReport {
	report := workReport{Changes: []changeIn{}, several: len(works) > 1}
	for _, work := range works {
		r, top := work.Review, work.Clone.Top()
		report.Changes = append(report.Changes, changesIn(top, r.Changes)...)
		report.Commits += r.Commits
		report.OtherCommits += r.OtherCommits
		report.NestedCommits += r.NestedCommits
		report.Worktrees += r.Worktrees
		for _, name := range r.StagedOnly {
			report.StagedOnly = append(report.StagedOnly, pathIn{name, top})
		}
		for _, change := range r.StoredForms {
			report.StoredForms = append(report.StoredForms, pathIn{change.Path, top})
		}
		for _, name := range r.Closed {
			report.Closed = append(report.Closed, pathIn{name, top})
		}
		for _, name := range r.Ignored {
			report.Ignored = append(report.Ignored, pathIn{name, top})
		}
	}
	return report
}

// name returns a path for the user to read: in full, if there are several clones.
func (r workReport) name(folder, path string) string {
	if r.several && !filepath.IsAbs(path) {
		return filepath.Join(folder, path)
	}
	return path
}

func (r workReport) names(paths []pathIn) string {
	var names []string
	for _, p := range paths {
		names = append(names, r.name(p.Folder, p.Path))
	}
	return clone.NameSome(names)
}

func (r workReport) print(con *console.Console, asJSON bool) error {
	if asJSON {
		return con.JSON(r)
	}
	defer r.warn(con)
	return r.list(con)
}

func (r workReport) list(con *console.Console) error {
	var rows [][]string
	for _, change := range r.Changes {
		rows = append(rows, []string{change.Status, r.name(change.Folder, change.Path)})
	}
	return con.Table(rows)
}

// warn points out what deserves a second look, and the work that is not among the changes.
func (r workReport) warn(con *console.Console) {
	for _, change := range r.Changes {
		name := r.name(change.Folder, change.Path)
		if change.RunBy != "" {
			con.Warn(errors.New(workspace.Change{Path: name, RunBy: change.RunBy}.Warning()))
		}
		if change.Conflict {
			con.Warn(fmt.Errorf("you have changed %q too, and the changes conflict", name))
		}
		if change.Reverted {
			con.Warn(fmt.Errorf("%q was applied before, and you have reverted it", name))
		}
	}
	leftOut := func(is bool, what, hint string) {
		if is {
			con.Warn(fault.Hint(errors.New("left out: "+what), hint))
		}
	}
	leftOut(r.OtherCommits > 0, plural.Count(r.OtherCommits, "commit")+" on the clone's other branches or tags, in its stash, or on a detached HEAD that it has left",
		"check them out in the sandbox, and apply again")
	leftOut(r.NestedCommits > 0, plural.Count(r.NestedCommits, "commit")+" in submodules or nested repositories", "push them from the sandbox")
	leftOut(len(r.StagedOnly) > 0, "content that is only staged, of "+r.names(r.StagedOnly), "commit it in the sandbox, or unstage it")
	leftOut(len(r.StoredForms) > 0, "what the clone has only encrypted or as an LFS pointer: "+r.names(r.StoredForms),
		"take it with `agentbox apply --branch`, and check it out from that branch")
	leftOut(r.Worktrees > 0, "what is not committed in "+plural.Count(r.Worktrees, "worktree")+" outside the clone",
		"commit it in the sandbox, and run `git worktree remove` there")
	leftOut(len(r.Closed) > 0, "what is in folders that you may not read: "+r.names(r.Closed),
		"stop the sandbox, which makes its other users' files yours, or open the folders there with chmod")
	if len(r.Ignored) > 0 {
		con.Notef("Left out, since git ignores them: %s. `agentbox cp` copies them out.", r.names(r.Ignored))
	}
}
