package sandboxcmd

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/checkpoint"
	"github.com/agentbox/agentbox/internal/sandbox/filetree"
)

func diffCommand(con *console.Console) *cobra.Command {
	var asJSON, names bool
	cmd := &cobra.Command{
		Use: "diff [NAME]", Short: "Show what the last session changed, or what apply would change",
		Long: `Shows what the last session that changed anything did to the current folder, or to
the live folders of the sandbox NAME. For a sandbox with a clone, it shows what apply
would change in your working tree, and then the same of its live folders.`,
		Example: "  agentbox diff\n  agentbox diff claude-api --name-status",
		Args:    cobra.MaximumNArgs(1), ValidArgsFunction: completeNames(con),
		RunE: func(cmd *cobra.Command, args []string) error {
			store, scope, err := openScope(con, args)
			if err != nil {
				return err
			}
			return showDiff(cmd.Context(), con, store, scope, asJSON, names)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "list the changes as JSON")
	cmd.Flags().BoolVar(&names, "name-status", false, "list the changed files only")
	return cmd
}

// showDiff shows the work in a sandbox's clones, and the last session in scope that changed a live folder.
func showDiff(ctx context.Context, con *console.Console, store *sandbox.Store, scope checkpoint.Scope, asJSON, names bool) error {
	kept, err := store.Cloning(ctx, scope.Sandbox)
	if err != nil {
		return err
	}
	if kept != nil {
		return diffClones(ctx, con, kept, asJSON, names)
	}
	live, err := store.Diff(ctx, scope)
	if err != nil {
		return err
	}
	defer live.Close()
	switch {
	case asJSON:
		return con.JSON(live)
	case live.Checkpoint == nil:
		con.Notef("No session has changed anything.")
		return nil
	}
	return diffSession(con, live, names, false)
}

// diffSession shows what a session did to its live folders. With several, other folders are shown too.
func diffSession(con *console.Console, d *checkpoint.Diff, names, several bool) (err error) {
	report := workReport{Changes: changesIn(d.Checkpoint.Folders[0], d.Changes), several: several}
	var out io.Writer = printable{con.Out}
	if !console.IsTerminal(con.Out) {
		out = con.Out
	}
	if names {
		err = report.list(con)
	} else {
		if several && len(d.Changes) > 0 {
			fmt.Fprintf(out, "# In %s, which is live\n", filetree.Quote(d.Checkpoint.Folders[0]))
		}
		err = d.WritePatch(out)
	}
	con.Notef("These are the changes since %s.", describeCheckpoint(*d.Checkpoint))
	for _, ref := range d.Refs {
		con.Notef("The session %s %s.", refVerb(ref, "made", "deleted", "moved"), describeRef(ref, d.Checkpoint.Folders[0]))
	}
	for _, top := range d.Indexes {
		con.Notef("The session changed what is staged%s.", inRepository(top, d.Checkpoint.Folders[0]))
	}
	for _, note := range d.Notes {
		con.Notef("%s", note)
	}
	noteLeftOut(con, *d.Checkpoint)
	report.warn(con)
	return err
}

// printable keeps a patch from steering the terminal.
type printable struct{ to io.Writer }

func (p printable) Write(text []byte) (int, error) {
	_, err := io.WriteString(p.to, fault.Printable(string(text)))
	return len(text), err
}
