package sandboxcmd

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/fault"
)

func checkpointCommand(con *console.Console) *cobra.Command {
	var asJSON, remove bool
	cmd := &cobra.Command{
		Use: "checkpoint NAME [LABEL]", Short: "Save a sandbox's files, to return to or to fork from",
		Long: `Saves a sandbox's own files, its clones and its live folders, and prints the
checkpoint's ID. A running sandbox is paused meanwhile. "agentbox history" lists
checkpoints, and "agentbox undo --to" returns to one.`,
		Example: "  agentbox checkpoint dev ready\n  agentbox checkpoint dev ready --rm",
		Args:    cobra.RangeArgs(1, 2), ValidArgsFunction: completeNames(con),
		RunE: func(cmd *cobra.Command, args []string) error {
			kept, err := options.Kept(cmd.Context(), con, args[0])
			if err != nil {
				return err
			}
			do, label := kept.Checkpoint, append(args, "")[1]
			if remove {
				if do = kept.RemoveCheckpoint; label == "" {
					return fault.Inputf("--rm needs a checkpoint's label or ID")
				}
			}
			c, err := do(cmd.Context(), label)
			if err != nil {
				return err
			} else if asJSON {
				return con.JSON(c)
			}
			_, err = fmt.Fprintln(con.Out, c.ID)
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&remove, "rm", false, "delete the checkpoint with that label or ID instead")
	return cmd
}
