package sandboxcmd

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/clone"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
	"github.com/agentbox/agentbox/internal/sys/plural"
)

func applyCommand(con *console.Console) *cobra.Command {
	var (
		asJSON bool
		branch string
	)
	cmd := &cobra.Command{
		Use: "apply NAME", Short: "Bring a clone's changes into your working tree, all or none",
		Example: "  agentbox apply claude-api\n  agentbox apply claude-api --branch fix-login",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: completeNames(con),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			kept, err := options.Kept(cmd.Context(), con, args[0])
			if err != nil {
				return err
			}
			if branch == "" && cmd.Flags().Changed("branch") {
				return fault.Inputf("--branch needs a name")
			}
			return kept.Review(ctx, func(pool *agentbox.Pool, clone *clone.Clone, r clone.Review) error {
				if branch != "" {
					left, err := clone.Branch(ctx, pool, r, branch, "Uncommitted work from sandbox "+kept.Name)
					if err != nil {
						return err
					}
					con.Notef("The work is on the branch %s.", branch)
					for _, change := range left {
						con.Warn(fmt.Errorf("%q is in a submodule or a nested repository, which a branch cannot carry", change.Path))
					}
				} else if err := clone.Apply(ctx, r); err != nil {
					return fault.Hint(err, fmt.Sprintf("`agentbox apply %s --branch BRANCH` puts the work on a branch, for you to merge", kept.Name))
				} else {
					con.Notef("Applied %s to %s.", plural.Count(len(r.Changes), "change"), clone.Top())
					if r.Commits > 0 {
						con.Notef("To keep its %s too: agentbox apply %s --branch BRANCH", plural.Count(r.Commits, "commit"), kept.Name)
					}
				}
				if asJSON {
					return con.JSON(r)
				}
				defer warnRiskyChanges(con, r)
				return listChanges(con, r.Changes)
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "list the changes as JSON")
	cmd.Flags().StringVar(&branch, "branch", "", "keep the commits on `BRANCH` instead, and leave the working tree alone")
	return cmd
}

func listChanges(con *console.Console, changes []workspace.Change) error {
	var rows [][]string
	for _, change := range changes {
		rows = append(rows, []string{change.Status, change.Path})
	}
	return con.Table(rows)
}

// warnRiskyChanges points out what deserves a second look.
func warnRiskyChanges(con *console.Console, r clone.Review) {
	for _, change := range r.Changes {
		if change.RunBy != "" {
			con.Warn(fmt.Errorf("review %q: it is run or obeyed unasked, by %s", change.Path, change.RunBy))
		}
		if change.Conflict {
			con.Warn(fmt.Errorf("you have changed %q too", change.Path))
		}
	}
	if r.OtherCommits > 0 {
		con.Warn(fault.Hint(fmt.Errorf("left out: %s on the clone's other branches or tags, or in its stash", plural.Count(r.OtherCommits, "commit")),
			"check them out in the sandbox, and apply again"))
	}
	if r.Worktrees > 0 {
		con.Warn(fault.Hint(fmt.Errorf("left out: what is not committed in %s outside the clone", plural.Count(r.Worktrees, "worktree")),
			"commit it in the sandbox, and run `git worktree remove` there"))
	}
}
