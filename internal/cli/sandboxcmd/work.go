package sandboxcmd

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
	"github.com/agentbox/agentbox/internal/sys/plural"
)

type reviewer func(*agentbox.Pool, *workspace.Clone, workspace.Review) error

// review gives use the work in a sandbox's clone.
func review(ctx context.Context, con *console.Console, b sandbox.Box, use reviewer) error {
	record, err := b.Load()
	if err != nil {
		return err
	}
	if record.Cloned == "" {
		return fault.Hint(fault.Inputf("sandbox %s was made without --clone", b.Name), "what it changes is in your folder at once")
	}
	clone, err := workspace.OpenClone(ctx, b.CloneDir())
	if err != nil {
		return err
	}
	defer clone.Close()
	return withPool(ctx, con, record.Provider, func(pool *agentbox.Pool) error {
		done := con.Busy("Reading the work in " + b.Name)
		r, err := clone.Review(ctx, pool)
		if done(); err != nil {
			return err
		}
		return use(pool, clone, r)
	})
}

func diffCommand(con *console.Console) *cobra.Command {
	var asJSON, names bool
	cmd := &cobra.Command{
		Use: "diff NAME", Short: "Show what apply would change in your working tree",
		Example: "  agentbox diff claude-api\n  agentbox diff claude-api --name-status",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: completeNames,
		RunE: func(cmd *cobra.Command, args []string) error {
			b, err := sandbox.Named(args[0])
			if err != nil {
				return err
			}
			return review(cmd.Context(), con, b, func(_ *agentbox.Pool, clone *workspace.Clone, r workspace.Review) error {
				if asJSON {
					return con.JSON(r)
				}
				defer flag(con, r)
				if names {
					return listChanges(con, r.Changes)
				}
				if console.IsTerminal(con.Out) {
					return clone.Diff(printable{con.Out}, r.Changes)
				}
				return clone.Diff(con.Out, r.Changes)
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "list the changes as JSON")
	cmd.Flags().BoolVar(&names, "name-status", false, "list the changed files only")
	return cmd
}

// printable keeps a patch from steering the terminal.
type printable struct{ to io.Writer }

func (p printable) Write(text []byte) (int, error) {
	_, err := io.WriteString(p.to, fault.Printable(string(text)))
	return len(text), err
}

func applyCommand(con *console.Console) *cobra.Command {
	var (
		asJSON bool
		branch string
	)
	cmd := &cobra.Command{
		Use: "apply NAME", Short: "Bring a clone's changes into your working tree, all or none",
		Example: "  agentbox apply claude-api\n  agentbox apply claude-api --branch fix-login",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: completeNames,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			b, err := sandbox.Named(args[0])
			if err != nil {
				return err
			}
			if branch == "" && cmd.Flags().Changed("branch") {
				return fault.Inputf("--branch needs a name")
			}
			return review(ctx, con, b, func(pool *agentbox.Pool, clone *workspace.Clone, r workspace.Review) error {
				if branch != "" {
					left, err := clone.Branch(ctx, pool, r, branch, "Uncommitted work from sandbox "+b.Name)
					if err != nil {
						return err
					}
					con.Notef("The work is on the branch %s.", branch)
					for _, change := range left {
						con.Warn(fmt.Errorf("%q is in a submodule or a nested repository, which a branch cannot carry", change.Path))
					}
				} else if err := clone.Apply(ctx, r); err != nil {
					return fault.Hint(err, fmt.Sprintf("`agentbox apply %s --branch BRANCH` puts the work on a branch, for you to merge", b.Name))
				} else {
					con.Notef("Applied %s to %s.", plural.Count(len(r.Changes), "change"), clone.Top())
					if r.Commits > 0 {
						con.Notef("To keep its %s too: agentbox apply %s --branch BRANCH", plural.Count(r.Commits, "commit"), b.Name)
					}
				}
				if asJSON {
					return con.JSON(r)
				}
				defer flag(con, r)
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

// flag points out what deserves a second look.
func flag(con *console.Console, r workspace.Review) {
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
