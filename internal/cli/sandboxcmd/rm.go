package sandboxcmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/sandbox"
)

func rmCommand(con *console.Console) *cobra.Command {
	cmd := &cobra.Command{Use: "rm", Short: "Stop sandboxes and delete their files", Example: "  agentbox rm dev"}
	force := cmd.Flags().BoolP("force", "f", false, "drop a clone's unapplied work too")
	here := forEach(con, cmd, func(ctx context.Context, k *sandbox.Kept) error {
		if !k.Exists() {
			con.Notef("There is no sandbox named %s.", k.Name)
			return nil
		}
		return k.Remove(ctx, *force)
	}).RunE
	var where server
	where.addFlag(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if where != "" {
			return where.release(cmd.Context(), con, names)
		}
		return here(cmd, names)
	}
	return cmd
}
