package sandboxcmd

import (
	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox"
)

func forkCommand(con *console.Console) *cobra.Command {
	var (
		order  sandbox.ForkOrder
		asJSON bool
	)
	cmd := &cobra.Command{
		Use: "fork NAME NEW", Short: "Copy a sandbox, leave the copy running, and print its name",
		Long: `Makes a sandbox with the settings of another, and with copies of its own files and
its clones. Nothing is installed again. Live folders are shared.

The fork has its own host name, placeholders and ports. To join a mesh it needs a
token of its own, in --kit-args-file.`,
		Example: "  agentbox fork dev try-1\n  agentbox fork dev try-2 --from ready",
		Args:    cobra.ExactArgs(2), ValidArgsFunction: completeNames(con),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			if order.From == "" && cmd.Flags().Changed("from") {
				return fault.Inputf("--from needs a checkpoint's label or ID")
			}
			kept, err := options.Kept(ctx, con, args[0])
			if err != nil {
				return err
			}
			order.Name = args[1]
			session, err := kept.Fork(ctx, order)
			if err != nil {
				return err
			}
			defer session.Close()
			options.ShowPorts(ctx, con, session.Lease)
			return printNew(ctx, con, session.Name, asJSON)
		},
	}
	cmd.Flags().StringVar(&order.From, "from", "", "copy the `CHECKPOINT` with this label or ID, and not the files as they are")
	options.AddKitArgFlags(cmd.Flags(), &order.Args)
	cmd.Flags().BoolVarP(&order.Args.Yes, "yes", "y", false, "grant what the kits ask for with the new args, without asking")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print its name and its lease as JSON")
	return cmd
}
