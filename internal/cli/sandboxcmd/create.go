package sandboxcmd

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
)

func createCommand(con *console.Console) *cobra.Command {
	var (
		o      sandboxFlags
		common options.Flags
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "create WORKLOAD [DIR[:ro]...]",
		Short: "Make a sandbox, leave it running, and print its name",
		Example: `  agentbox create shell --name dev --memory 2g
  agentbox create claude . --clone`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			if o.server != "" {
				return o.createOnServer(ctx, con, &common, args, asJSON)
			}
			store, err := options.Store(con)
			if err != nil {
				return err
			}
			order, err := o.order(con, store.Host.Dirs, &common, args, false)
			if err != nil {
				return err
			}
			session, err := store.Create(ctx, order)
			if err != nil {
				return err
			}
			defer session.Close()
			showNetwork(ctx, con, session, order.Request.Network)
			if !asJSON {
				_, err = fmt.Fprintln(con.Out, session.Name)
				return err
			}
			kept, err := store.Named(ctx, session.Name)
			if err != nil {
				return err
			}
			status, err := kept.Status(ctx)
			if err != nil {
				return err
			}
			return con.JSON(status)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print its name and its lease as JSON")
	o.addFlags(cmd.Flags())
	common.Add(cmd.Flags())
	return cmd
}
