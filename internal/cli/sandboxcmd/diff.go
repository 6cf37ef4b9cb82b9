package sandboxcmd

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/checkpoint"
)

func diffCommand(con *console.Console) *cobra.Command {
	var asJSON, names bool
	cmd := &cobra.Command{
		Use: "diff [NAME]", Short: "Show what the last session changed, or what apply would change",
		Long: `Shows what the last session that changed anything did to the current folder, or to
the live folders of the sandbox NAME. For a sandbox with a clone, it shows what apply
would change in your working tree.`,
		Example: "  agentbox diff\n  agentbox diff claude-api --name-status",
		Args:    cobra.MaximumNArgs(1), ValidArgsFunction: completeNames(con),
		RunE: func(cmd *cobra.Command, args []string) error {
			store, scope, err := openScope(con, args)
			if err != nil {
				return err
			}
			kept, err := store.Cloning(cmd.Context(), scope.Sandbox)
			if err != nil {
				return err
			} else if kept == nil {
				return diffSession(cmd.Context(), con, store, scope, asJSON, names)
			}
			return diffClones(cmd.Context(), con, kept, asJSON, names)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "list the changes as JSON")
	cmd.Flags().BoolVar(&names, "name-status", false, "list the changed files only")
	return cmd
}

// diffSession shows what the last session in scope that changed a live folder did to it.
func diffSession(ctx context.Context, con *console.Console, store *sandbox.Store, scope checkpoint.Scope, asJSON, names bool) error {
	d, err := store.Diff(ctx, scope)
	if err != nil {
		return err
	}
	defer d.Close()
	if asJSON {
		return con.JSON(d)
	}
	if d.Checkpoint == nil {
		con.Notef("No session has changed anything.")
		return nil
	}
	var out io.Writer = printable{con.Out}
	if !console.IsTerminal(con.Out) {
		out = con.Out
	}
	if names {
		err = listChanges(con, d.Changes)
	} else {
		err = d.WritePatch(out)
	}
	con.Notef("These are the changes since %s.", describeCheckpoint(*d.Checkpoint))
	for _, ref := range d.Refs {
		con.Notef("The session moved %s.", describeRef(ref, d.Checkpoint.Folders[0]))
	}
	for _, top := range d.Indexes {
		con.Notef("The session changed what is staged%s.", inRepository(top, d.Checkpoint.Folders[0]))
	}
	for _, note := range d.Notes {
		con.Notef("%s", note)
	}
	noteLeftOut(con, *d.Checkpoint)
	workReport{Changes: changesIn(d.Checkpoint.Folders[0], d.Changes)}.warn(con)
	return err
}

// printable keeps a patch from steering the terminal.
type printable struct{ to io.Writer }

func (p printable) Write(text []byte) (int, error) {
	_, err := io.WriteString(p.to, fault.Printable(string(text)))
	return len(text), err
}
